package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/inbox"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file finishes a move with the servers that the user has left. One that is gone fails nothing.

const (
	// A former server that is not done with is asked again after as long as the move has taken so far, within these bounds.
	soonestReturn, latestReturn = 10 * time.Second, 24 * time.Hour
	// formerKept is how long it is asked at all.
	formerKept = 30 * 24 * time.Hour
)

// fetchFromFormer stores what the former servers still hold. It runs after a listed
// server's backlog, so that nothing is shown which that one knows to be deleted.
func (r *round) fetchFromFormer(ctx context.Context, _ *link.Conn) error {
	due, err := history.Read(ctx, r.DB, func(tx *history.Tx) []string {
		return slices.DeleteFunc(tx.Former(), func(url string) bool {
			return slices.Contains(r.asked, url) || !r.thorough && tx.Server(url).Leaving.NextMs > r.Me.Clock.NowMs()
		})
	})
	if err != nil {
		return err
	}
	for _, url := range due {
		r.asked = append(r.asked, url)
		if err := r.empty(ctx, url); err != nil {
			return err
		}
		if err := r.handOver(ctx, url); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) handOver(ctx context.Context, url string) error {
	return r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		if !wire.Lists(tx.Listed(), url) {
			tx.HandOver(url)
		}
	})
}

// empty fetches from one former server, and adds it to the emptied ones if nothing more can come from it.
func (r *round) empty(ctx context.Context, url string) error {
	var held, forwards int
	err := r.visit(ctx, url, func(cn *link.Conn, receiver *inbox.Receiver) (err error) {
		held = receiver.Held()
		if cn.IsPlain() {
			return nil
		}
		if _, err := r.FetchBlocked(ctx, cn); err != nil {
			return err
		}
		forwards, err = r.checkUndelivered(ctx, cn)
		return err
	})
	if link.Code(err) == wire.CodeMovedAway { // Another process has completed the move.
		return r.changeLeaving(ctx, url, func(*history.Leaving) bool { return false })
	}
	if ctx.Err() != nil || errors.Is(err, link.ErrStore) {
		return err
	}
	if err != nil {
		if !link.SignedOut(err) {
			r.Warn(fmt.Errorf("what a former server may still hold could not be fetched, and will be asked for again: %w", err))
		}
		return r.postpone(ctx, url)
	}
	err = r.DB.Update(ctx, func(tx *history.Tx) {
		for _, listed := range tx.Listed() {
			tx.ReopenDebts(listed) // Its files can be had now.
			tx.ChangeServer(listed, func(s *history.Server) { s.FactsTurn = 0 })
		}
		tx.ChangeServer(url, func(s *history.Server) {
			if s.Leaving != nil {
				s.Leaving.Held, s.Leaving.NextMs = held, 0
			}
		})
	})
	if err != nil {
		return err
	}
	if held > 0 { // It stays due, so that trusting the key takes effect at once.
		return r.changeLeaving(ctx, url, func(leaving *history.Leaving) bool { return r.age(leaving) < formerKept })
	}
	if forwards > 0 { // If one of them fails, only this server can say so.
		return r.postpone(ctx, url)
	}
	r.emptied = append(r.emptied, url)
	return nil
}

// changeLeaving ends the move away from a server, unless keep returns true.
func (r *round) changeLeaving(ctx context.Context, url string, keep func(*history.Leaving) bool) error {
	return r.DB.Update(ctx, func(tx *history.Tx) {
		tx.ChangeServer(url, func(s *history.Server) {
			if s.Leaving != nil && !keep(s.Leaving) {
				s.Leaving = nil
			}
		})
	})
}

func (r *round) age(leaving *history.Leaving) time.Duration {
	return time.Duration(int64(r.Me.Clock.NowMs())-int64(leaving.SinceMs)) * time.Millisecond
}

func returnAfter(age time.Duration) time.Duration { return min(max(age, soonestReturn), latestReturn) }

func (r *round) postpone(ctx context.Context, url string) error {
	return r.changeLeaving(ctx, url, func(leaving *history.Leaving) bool {
		age := r.age(leaving)
		leaving.NextMs = r.Me.Clock.InMs(returnAfter(age))
		return age < formerKept
	})
}

// completeMoves lets the emptied servers erase the user's copies, if the listed ones have every block.
func (r *round) completeMoves(ctx context.Context) error {
	if len(r.emptied) == 0 {
		return nil
	}
	request := wire.CompleteMove{Identities: []string{}}
	allCarried := true
	err := r.DB.View(ctx, func(tx *history.Tx) {
		for _, url := range tx.Listed() {
			status, identity := statusOf(tx, url), tx.Server(url).Identity
			allCarried = allCarried && status.Done() && len(status.Left) == 0 && identity != ""
			request.Identities = append(request.Identities, identity)
		}
	})
	if err != nil {
		return err
	}
	for _, url := range r.emptied {
		if allCarried && r.completeMove(ctx, url, request) == nil {
			err = r.changeLeaving(ctx, url, func(*history.Leaving) bool { return false })
		} else {
			err = r.postpone(ctx, url)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) completeMove(ctx context.Context, url string, request wire.CompleteMove) error {
	err := r.Link.Reach(ctx, link.Route{Server: url, Login: true, Once: true}, func(cn *link.Conn) error {
		if cn.IsPlain() || slices.Contains(request.Identities, cn.Info.Identity) { // It is a listed server under another name.
			return nil
		}
		return cn.Call(ctx, wire.OpCompleteMove, request, nil)
	})
	if link.Code(err) == wire.CodeMovedAway {
		return nil
	}
	return err
}
