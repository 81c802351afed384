package dynamo

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/shine-dm/shinedm/lib/store"
)

const rowPrefix = "row#"

func rowKey(key store.RowKey) item { return keyOf(rowPrefix+key.List, key.Name) }

// parseRow returns the zero Row for no item.
func parseRow(it item) (store.Row, error) {
	key := store.RowKey{List: strings.TrimPrefix(it.text("pk"), rowPrefix), Name: it.text("sk")}
	return store.Row{RowKey: key, Value: it.text("value"), Count: it.number("count"), ExpiresMs: it.number("ms")}, nil
}

// rowExpiry rounds up, so that a row is never dropped early.
func rowExpiry(r store.Row) types.AttributeValue {
	return expiry(time.UnixMilli(r.ExpiresMs).Add(time.Second))
}

// Rows implements store.Rows.
func (s *Store) Rows(ctx context.Context, keys ...store.RowKey) ([]store.Row, error) {
	wanted := make([]item, len(keys))
	for i, key := range keys {
		wanted[i] = rowKey(key)
	}
	found, err := s.getAll(ctx, wanted)
	rows := make([]store.Row, len(keys))
	for i := 0; i < len(keys) && err == nil; i++ {
		rows[i], err = parseRow(found[wanted[i].address()])
	}
	return rows, err
}

// ListRows implements store.Rows.
func (s *Store) ListRows(ctx context.Context, list, after string, limit int) ([]store.Row, error) {
	rest := whole(rowPrefix + list)
	if after != "" {
		rest = where(rowPrefix+list, "#sk > :sk", after)
	}
	return query(ctx, s, rest, limit, parseRow)
}

func rowItem(r store.Row) item {
	it := rowKey(r.RowKey).with(item{"value": text(r.Value), "count": number(r.Count)})
	if r.ExpiresMs != 0 {
		it["ms"], it["expires"] = number(r.ExpiresMs), rowExpiry(r)
	}
	return it
}

// AddRow implements store.Rows.
func (s *Store) AddRow(ctx context.Context, r store.Row) (store.Row, error) {
	if err := s.apply(ctx, s.put(rowItem(r), absent)); !errors.Is(err, store.ErrConflict) {
		return r, err
	}
	found, err := s.get(ctx, rowKey(r.RowKey))
	if err != nil {
		return store.Row{}, err
	}
	return parseRow(found)
}

// PutRow implements store.Rows.
func (s *Store) PutRow(ctx context.Context, r store.Row) (store.Row, error) {
	it := rowItem(r)
	out, err := s.db.PutItem(ctx, &dynamodb.PutItemInput{TableName: s.table, Item: it, ReturnValues: types.ReturnValueAllOld})
	if err != nil {
		return store.Row{}, err
	}
	return parseRow(out.Attributes)
}

// RemoveRow implements store.Rows.
func (s *Store) RemoveRow(ctx context.Context, key store.RowKey) (store.Row, error) {
	out, err := s.db.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: s.table, Key: rowKey(key), ReturnValues: types.ReturnValueAllOld})
	if err != nil {
		return store.Row{}, err
	}
	return parseRow(out.Attributes)
}

func addToCount(delta int64) expression {
	return expression{update: "ADD #count :delta", values: item{":delta": number(delta)}}
}

// Add implements store.Rows.
func (s *Store) Add(ctx context.Context, delta store.Row) (int64, error) {
	e := addToCount(delta.Count)
	if delta.ExpiresMs != 0 {
		e.update = "SET #ms = :ms, #expires = :expires " + e.update
		e.values[":ms"], e.values[":expires"] = number(delta.ExpiresMs), rowExpiry(delta)
	}
	row, err := s.updated(ctx, rowKey(delta.RowKey), e)
	return row.number("count"), err
}

// refund gives the bytes of erased blocks back to those who were charged.
func (s *Store) refund(ctx context.Context, erased []store.Change) error {
	for payer, delta := range store.ChargesOf(erased...) {
		e := addToCount(delta)
		e.condition = present.condition
		if err := onConflict(s.apply(ctx, s.update(rowKey(store.UsageRow(payer)), e)), nil); err != nil {
			return err
		}
	}
	return nil
}

// EachRow implements store.Scanner.
func (s *Store) EachRow(ctx context.Context, visit func(store.Row) error) error {
	return scan(ctx, s, rowPrefix, parseRow, visit)
}
