package sqlitestore

import (
	"database/sql"
	"errors"
	"maps"
	"math"
	"slices"
)

// A transaction gathers its puts. A key that is put again and again is then written once,
// and many rows share a statement, whose cost is mostly not in the rows.
const (
	rowsPerPut       = 32
	maxGatheredRows  = 8 * rowsPerPut
	maxGatheredBytes = 1 << 20
)

type tx struct {
	store *Store

	gathered      map[string][]byte
	gatheredBytes int
}

func newTx(s *Store) *tx { return &tx{store: s, gathered: map[string][]byte{}} }

func (t *tx) statement(which int) *sql.Stmt { return t.store.prepared[which] }

func (t *tx) Get(key string) (value []byte, err error) {
	if value, ok := t.gathered[key]; ok {
		return value, nil
	}
	err = t.statement(getValue).QueryRow(key).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

func (t *tx) Put(key string, value []byte) error {
	t.gathered[key] = value
	t.gatheredBytes += len(value)
	if len(t.gathered) < maxGatheredRows && t.gatheredBytes < maxGatheredBytes {
		return nil
	}
	return t.flush()
}

func (t *tx) Delete(key string) error {
	delete(t.gathered, key)
	_, err := t.statement(deleteValue).Exec(key)
	return err
}

func (t *tx) Keys(from, to string) ([]string, error) { return t.FirstKeys(from, to, math.MaxInt) }

func (t *tx) FirstKeys(from, to string, limit int) ([]string, error) {
	return t.keys(firstKeys, from, to, limit)
}

func (t *tx) LastKeys(from, to string, limit int) ([]string, error) {
	keys, err := t.keys(lastKeys, from, to, limit)
	slices.Reverse(keys)
	return keys, err
}

func (t *tx) keys(query int, args ...any) (keys []string, err error) {
	if err := t.flush(); err != nil {
		return nil, err
	}
	rows, err := t.statement(query).Query(args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var key string
		if err := rows.Scan(&key); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, rows.Err()
}

// flush writes the puts that have gathered.
func (t *tx) flush() error {
	for keys := slices.Sorted(maps.Keys(t.gathered)); len(keys) > 0; {
		which, rows := putValue, 1
		if len(keys) >= rowsPerPut {
			which, rows = putValues, rowsPerPut
		}
		args := make([]any, 0, 2*rows)
		for _, key := range keys[:rows] {
			args = append(args, key, t.gathered[key])
		}
		if _, err := t.statement(which).Exec(args...); err != nil {
			return err
		}
		keys = keys[rows:]
	}
	clear(t.gathered)
	t.gatheredBytes = 0
	return nil
}
