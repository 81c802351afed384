package reconcile

import (
	"context"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
)

// Status is what the loop has not done. Package client documents it, as Unfinished.
type Status struct {
	Blocks, Facts, Held int
	Waiting, Left       []LeftBehind
	Former              []string
}

// LeftBehind is package client's, which documents it.
type LeftBehind struct {
	ID       string
	Code     string
	Deletion bool
	Server   string
	TextKept bool
}

// Done reports whether nothing is left that the loop could still do.
func (s Status) Done() bool { return s.Blocks+s.Facts+s.Held+len(s.Waiting) == 0 }

// Status reads the store alone.
func (l *Loop) Status(ctx context.Context) (all Status, err error) {
	err = l.DB.View(ctx, func(tx *history.Tx) {
		for _, url := range tx.Listed() {
			one := statusOf(tx, url)
			all.Blocks, all.Facts = all.Blocks+one.Blocks, all.Facts+one.Facts
			all.Waiting, all.Left = append(all.Waiting, one.Waiting...), append(all.Left, one.Left...)
		}
		all.Former = tx.Former()
		for _, url := range all.Former {
			all.Held += tx.Server(url).Leaving.Held
		}
		for _, fact := range tx.UnwrittenFacts(maxFactsPerNote) {
			if fact.Kind != history.FactKey { // The user has not asked for those.
				all.Facts++
			}
		}
	})
	return all, err
}

// statusOf returns what one listed server is owed.
func statusOf(tx *history.Tx, url string) (s Status) {
	if tx.Server(url).FactsTurn == 0 {
		s.Facts = len(tx.Facts(history.FactBlocked)) + len(tx.Facts(history.FactClosed))
	}
	for _, owed := range tx.LoudDebts(url) {
		s.count(url, owed)
	}
	return s
}

func (s *Status) count(url string, owed history.Owed) {
	b := owed.Block
	if owed.Code == "" || b.Type.IsReceipt() {
		s.Blocks++
		return
	}
	left := LeftBehind{ID: b.BaseKey(), Code: owed.Code, Deletion: !b.Type.IsMessage(), Server: url, TextKept: owed.TextKept}
	if owed.Final {
		s.Left = append(s.Left, left)
	} else {
		s.Waiting = append(s.Waiting, left)
	}
}

// Reopen owes every listed server the whole history, for a person who knows that one has lost data.
func (l *Loop) Reopen(ctx context.Context) error {
	return l.DB.Update(ctx, func(tx *history.Tx) {
		for _, url := range tx.Listed() {
			tx.ReopenDebts(url)
			tx.OweAll(url, history.Debt{Reason: history.Check})
		}
	})
}
