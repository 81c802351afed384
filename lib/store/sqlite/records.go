package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
)

const (
	keyColumns    = "from_login, to_login, time_ms, nonce, kind"
	recordColumns = "to_stamp, from_stamp, incoming, outgoing, deletion"

	// keysPerLookup is how many keys share a statement, which costs more than a key does.
	keysPerLookup = 16
)

// lookups[n] finds the indexed records of n keys, each with its key's position.
var lookups = func() (queries [keysPerLookup + 1]string) {
	var rows []string
	for n := range keysPerLookup {
		rows = append(rows, fmt.Sprintf("(%d, ?, ?, ?, ?, ?)", n))
		queries[n+1] = "SELECT column1, " + recordColumns + " FROM (VALUES " + strings.Join(rows, ", ") + ") CROSS JOIN records" +
			" ON indexed AND (" + keyColumns + ") = (column2, column3, column4, column5, column6)"
	}
	return queries
}()

var tailLookup = selectFromTail(recordColumns, "("+keyColumns+") = (?1, ?2, ?3, ?4, ?5)", "?6") + " LIMIT 1"

// Records implements store.Messages.
func (s *Store) Records(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	firstIDs, knownUpTo := s.writer.tail.find(keys)
	for i, key := range keys {
		if firstIDs[i] == 0 && key.Kind != store.KindBoundary {
			firstIDs[i] = knownUpTo + 1 // Another process may have written it.
		}
	}
	return fetch(ctx, s, func(c *conn) (records []store.Record, err error) {
		err = c.inTransaction("BEGIN", func() (err error) {
			records, err = c.findRecords(keys, firstIDs)
			return err
		})
		return records, err
	})
}

// records returns one for each key, even with an error.
func (w *writer) records(keys ...store.Key) ([]store.Record, error) {
	firstIDs, _ := w.tail.find(keys)
	return w.findRecords(keys, firstIDs)
}

// findRecords looks for each key in the index and then, unless its first id is 0, in the tail from that id on.
func (c *conn) findRecords(keys []store.Key, firstIDs []int64) ([]store.Record, error) {
	records, err := c.indexedRecords(keys)
	for i := 0; i < len(keys) && err == nil; i++ {
		if records[i].IsZero() && firstIDs[i] > 0 {
			var r recordRow
			if err = absentIsZero(c.row(tailLookup, append(appendKey(nil, keys[i]), firstIDs[i]), r.columns()...)); err == nil {
				records[i], err = r.parse()
			}
		}
	}
	return records, err
}

// appendKey adds a key's columns to args. A time that overflows, which only an ack can name, matches nothing.
func appendKey(args []any, k store.Key) []any {
	return append(args, k.From, k.To, int64(k.TimeMs), int64(k.Nonce), int64(k.Kind))
}

func (c *conn) indexedRecords(keys []store.Key) (records []store.Record, err error) {
	records = make([]store.Record, len(keys))
	args := make([]any, 0, 5*min(len(keys), keysPerLookup))
	for first := 0; first < len(keys) && err == nil; first += keysPerLookup {
		chunk := keys[first:min(first+keysPerLookup, len(keys))]
		args = args[:0]
		for _, k := range chunk {
			args = appendKey(args, k)
		}
		var position int64
		var r recordRow
		columns := append([]any{&position}, r.columns()...)
		err = c.each(lookups[len(chunk)], args, func(rows *sql.Rows) (err error) {
			if err = rows.Scan(columns...); err == nil {
				records[first+int(position)], err = r.parse()
			}
			return err
		})
	}
	return records, err
}

type recordRow struct {
	toStamp, fromStamp           int64
	incoming, outgoing, deletion []byte
}

func (r *recordRow) columns() []any {
	return []any{&r.toStamp, &r.fromStamp, &r.incoming, &r.outgoing, &r.deletion}
}

func (r *recordRow) parse() (store.Record, error) {
	return store.ParseRecord(r.incoming, r.outgoing, r.deletion, store.Stamp(r.toStamp), store.Stamp(r.fromStamp))
}

func scanKeyed(rows *sql.Rows, into *store.KeyedRecord) (err error) {
	var r recordRow
	if err := rows.Scan(append(keyFields(&into.Key), r.columns()...)...); err != nil {
		return err
	}
	into.Record, err = r.parse()
	return err
}

func keyFields(k *store.Key) []any { return []any{&k.From, &k.To, &k.TimeMs, &k.Nonce, &k.Kind} }
