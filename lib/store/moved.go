package store

import (
	"context"
	"fmt"
	"time"
)

// This file names the rows that say which users have left this server.

// MoveGrace is how long the copies of a user who has moved away are kept, so that a thief's move can be undone.
const MoveGrace = 7 * 24 * time.Hour

// RowsMoved is the kind of list that says how far a user's move away has come. Each Count is a time.
const RowsMoved = "moved"

// MovedList names the list of a user's LeftRow and MoveCompleteRow.
func MovedList(name string) string { return RowsMoved + " " + name }

// LeftRow exists from when this server learns that a user has dropped it, until they list it again.
func LeftRow(name string) RowKey { return RowKey{MovedList(name), "left"} }

// MoveCompleteRow exists once a device of that user has said that it has carried everything away.
func MoveCompleteRow(name string) RowKey { return RowKey{MovedList(name), "complete"} }

// Departure is what a user's MovedList holds. A time is 0 if its row is not there.
type Departure struct{ LeftMs, CompleteMs int64 }

// ReadDeparture reads a user's MovedList afresh.
func ReadDeparture(ctx context.Context, from RowLister, name string) (d Departure, err error) {
	err = EachRowIn(ctx, from, MovedList(name), func(row Row) error {
		switch row.RowKey {
		case LeftRow(name):
			d.LeftMs = row.Count
		case MoveCompleteRow(name):
			d.CompleteMs = row.Count
		}
		return nil
	})
	if err != nil {
		return d, fmt.Errorf("reading whether %s has moved away: %w", name, err)
	}
	return d, nil
}
