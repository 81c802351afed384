package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Rows keeps the small facts that are not worth a table each, such as invitations, blocks and
// counters. Each kind has a function in this package that names its rows.
type Rows interface {
	// Rows returns a row for each key, in order: the zero Row where there is none. A change by
	// another process may take 2 seconds to show, and so may what Add does.
	Rows(ctx context.Context, keys ...RowKey) ([]Row, error)
	// ListRows returns the rows of a list whose names come after the given one, in order of
	// their names. It returns fewer than limit only when there are no more.
	ListRows(ctx context.Context, list, after string, limit int) ([]Row, error)
	// PutRow adds or replaces a row, and returns what was there before.
	PutRow(ctx context.Context, row Row) (old Row, err error)
	// AddRow stores a row unless there is one, and returns the row that is there afterwards.
	AddRow(ctx context.Context, row Row) (stored Row, err error)
	// RemoveRow returns what it removed.
	RemoveRow(ctx context.Context, key RowKey) (old Row, err error)
	// Add adds delta.Count to the Count of delta's row, which it makes if need be, sets that
	// row's ExpiresMs, and returns the sum. After a lost answer, a delta may count twice.
	Add(ctx context.Context, delta Row) (sum int64, err error)
}

// RowKey names a row. Neither part is empty. A list's name is its kind, and then maybe a space and its owner.
type RowKey struct{ List, Name string }

// Row is a value, a count, or both.
type Row struct {
	RowKey
	Value string
	Count int64
	// ExpiresMs, unless it is 0, is when the store may drop the row. It may do so days later.
	ExpiresMs int64
}

// Exists reports whether r was stored.
func (r Row) Exists() bool { return r.List != "" }

// RowLister is the part of Rows that EachRowIn needs.
type RowLister interface {
	ListRows(ctx context.Context, list, after string, limit int) ([]Row, error)
}

// EachRowIn walks a list. visit may call the store; its first error ends the walk.
func EachRowIn(ctx context.Context, from RowLister, list string, visit func(Row) error) error {
	const pageSize = 200
	for after := ""; ; {
		page, err := from.ListRows(ctx, list, after, pageSize)
		for i := 0; err == nil && i < len(page); i++ {
			after, err = page[i].Name, visit(page[i])
		}
		if err != nil || len(page) < pageSize {
			return err
		}
	}
}

// RowRemover is the part of Rows that RemoveList needs.
type RowRemover interface {
	RowLister
	RemoveRow(ctx context.Context, key RowKey) (old Row, err error)
}

// RemoveList removes every row of a list.
func RemoveList(ctx context.Context, from RowRemover, list string) error {
	err := EachRowIn(ctx, from, list, func(row Row) error {
		_, err := from.RemoveRow(ctx, row.RowKey)
		return err
	})
	if err != nil {
		return fmt.Errorf("removing the list %q: %w", list, err)
	}
	return nil
}

// RemoveListsOf removes the lists that go with a user's copies: whom they block, whom they have
// answered, and what was not delivered.
func RemoveListsOf(ctx context.Context, from RowRemover, login string) error {
	return errors.Join(
		RemoveList(ctx, from, BlockList(login)),
		RemoveList(ctx, from, AnsweredList(login)),
		RemoveList(ctx, from, UndeliveredList(login)),
	)
}

// DailyCounter returns the row that adds delta to a count which starts again each day, in UTC.
func DailyCounter(name string, now time.Time, delta int64) Row {
	return Row{RowKey: RowKey{"daily " + name, now.UTC().Format(time.DateOnly)}, Count: delta, ExpiresMs: EndOfDay(now).UnixMilli()}
}

// EndOfDay returns when the daily counters next start again.
func EndOfDay(now time.Time) time.Time { return now.UTC().Truncate(24 * time.Hour).Add(24 * time.Hour) }

// ServerRow names a fact about the server itself.
func ServerRow(name string) RowKey { return RowKey{"server", name} }

// LastSweepRow holds how far the stack has come in applying its limits to all that is stored, and which they were.
var LastSweepRow = ServerRow("lastSweep")

// RecountList has, while a sweep runs, a row for each payer whose usage it may have to correct.
const RecountList = "recount"

// ReplanRow exists while a round of planning the forwards again is unfinished. It holds when that began, and the last job reached.
var ReplanRow = RowKey{"replan", "-"}

// RecheckRow holds when the latest round of looking this server's users up began, and the last login that it has reached.
var RecheckRow = ServerRow("recheck")

func jsonValue(v any) string {
	encoded, _ := json.Marshal(v) // The store's own plain types cannot fail.
	return string(encoded)
}

func (r Row) decode(into any) error {
	if err := json.Unmarshal([]byte(r.Value), into); err != nil {
		return fmt.Errorf("row %q of %q is damaged: %w", r.Name, r.List, err)
	}
	return nil
}
