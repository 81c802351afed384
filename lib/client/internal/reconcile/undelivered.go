package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// forwardsPoll is how often AwaitForwards asks.
	forwardsPoll = 250 * time.Millisecond
	// maxUndeliveredPages ends a list that a server never ends.
	maxUndeliveredPages = 100
)

// AwaitForwards waits until a server has passed on all that the user sent, or has given up on it.
// If patience runs out first, it returns how many forwards are left.
func (l *Loop) AwaitForwards(ctx context.Context, route link.Route, patience time.Duration) (left int, err error) {
	giveUp := time.Now().Add(patience)
	route.Login = true
	err = l.Link.Reach(ctx, route, func(cn *link.Conn) error {
		if err := cn.NeedAdditions("say what it has passed on"); err != nil {
			return err
		}
		for {
			pending, err := l.checkUndelivered(ctx, cn)
			left = pending
			if err != nil || pending == 0 || time.Now().After(giveUp) {
				return err
			}
			if err := link.Sleep(ctx, forwardsPoll); err != nil {
				return err
			}
		}
	})
	return left, err
}

// checkUndeliveredAfterLogin asks only if the login did not say that there is nothing.
func (l *Loop) checkUndeliveredAfterLogin(ctx context.Context, cn *link.Conn) error {
	if cn.TakeAllDelivered() {
		return l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) { l.mark(tx, cn.Server, nil) })
	}
	_, err := l.checkUndelivered(ctx, cn)
	return err
}

// checkUndeliveredIfUnmarked is for a connection that stays open. Any other asks after its next login.
func (l *Loop) checkUndeliveredIfUnmarked(ctx context.Context, cn *link.Conn) error {
	var due bool
	err := l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.ChangeServer(cn.Server, func(s *history.Server) { due, s.Unmarked = s.Unmarked, false })
	})
	if err == nil && due {
		_, err = l.checkUndelivered(ctx, cn)
	}
	return err
}

// checkUndelivered brings the marks on the user's blocks up to date, and returns how many forwards are still being tried.
func (l *Loop) checkUndelivered(ctx context.Context, cn *link.Conn) (pending int, err error) {
	if cn.IsPlain() {
		return 0, nil
	}
	var list []wire.Undelivered
	// What waits under a replaced key is sure to be refused, so it need not fail first.
	request := wire.ListUndelivered{Waiting: len(l.Me.Keys) > 1}
	for range maxUndeliveredPages {
		var page wire.UndeliveredList
		if err := cn.CallPatiently(ctx, wire.OpListUndelivered, request, &page); err != nil {
			return 0, fmt.Errorf("asking what was not delivered: %w", err)
		}
		list, pending, request.After = append(list, page.Messages...), max(pending, page.Pending), page.Next
		if page.Next == "" {
			break
		}
	}
	var news []history.Unsent
	err = l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) { news = l.mark(tx, cn.Server, list) })
	for _, unsent := range news {
		peer, cause := l.Me.Peer(unsent.ID), Cause(unsent.Code)
		if isDeletion(unsent) { // It has no message to make an event of.
			l.Warn(fmt.Errorf("a deletion has not reached %s: %s", peer, cause))
		} else if l.Outbox.Running() {
			l.Warn(fmt.Errorf("the message %s has not reached %s: %s", history.ShortID(unsent.ID.BaseKey()), peer, cause))
		}
	}
	return pending, err
}

func isDeletion(unsent history.Unsent) bool {
	return unsent.Block != nil && !unsent.Block.Type.IsMessage()
}

// mark replaces what source listed before, and returns the marks that are news.
func (l *Loop) mark(tx *history.Tx, source string, list []wire.Undelivered) (news []history.Unsent) {
	isFormer := !wire.Lists(tx.Listed(), source)
	marked := map[string]bool{}
	for _, failed := range list {
		unsent, ok := tx.Unsent(history.Undelivered{Server: failed.Server, Code: failed.Error, Source: source, MessageKey: failed.MessageKey})
		if !ok || marked[unsent.ID.Lower().BaseKey()] {
			continue
		}
		if unsent.Code == wire.CodeExpired && (unsent.Block == nil || unsent.Block.ExpiresAtMs != 0) { // It is just gone.
			continue
		}
		if unsent.Code == wire.CodeWaiting || unsent.Code == wire.CodeBadSignature && isFormer {
			if !l.underOldKey(unsent) { // It may yet arrive, or has been signed again at a listed server.
				continue
			}
			unsent.Code = wire.CodeBadSignature
		}
		marked[unsent.ID.Lower().BaseKey()] = true
		if !tx.MarkUndelivered(unsent.ID, unsent.Undelivered) || l.maySignAgain(tx, unsent) {
			continue
		}
		news = append(news, unsent)
		if holder := tx.Account().Holder; unsent.Code == wire.CodeBadSignature && holder != "" { // It may have lost the key.
			tx.ChangeServer(holder, func(s *history.Server) { s.VisitedMs = 0 })
		}
		if !isDeletion(unsent) {
			tx.Announce(history.Event{Kind: history.EventUndelivered, ID: unsent.ID.BaseKey()})
		}
	}
	for _, unsent := range tx.AllUnsent() {
		if unsent.Source == source && !marked[unsent.ID.Lower().BaseKey()] {
			tx.UnmarkUndelivered(unsent.ID)
		}
	}
	return news
}

func (l *Loop) underOldKey(unsent history.Unsent) bool {
	b := unsent.Block
	return b != nil && l.Me.Is(b.Signer()) && !b.Verify(l.Me.PublicKey())
}

// maySignAgain is true only for what this device wrote itself, before a change of key that it
// made itself. Anything else may be a thief's, and a server cannot talk it into signing that.
func (l *Loop) maySignAgain(tx *history.Tx, unsent history.Unsent) bool {
	return unsent.Code == wire.CodeBadSignature && l.underOldKey(unsent) && tx.Wrote(unsent.Block)
}

// signAgain sends under the present key what was held up only by the old one.
func (r *round) signAgain(ctx context.Context, _ *link.Conn) error {
	var due []history.Unsent
	failure := r.DB.View(ctx, func(tx *history.Tx) {
		for _, unsent := range tx.AllUnsent() {
			if r.maySignAgain(tx, unsent) {
				due = append(due, unsent)
			}
		}
	})
	for _, unsent := range due {
		err := link.WaitOutLimits(ctx, func() error { return r.Outbox.SignAgain(ctx, link.Route{Once: true}, unsent.Block) })
		if err == nil || errors.Is(err, link.ErrNotFound) {
			continue
		}
		failure = fmt.Errorf("cannot sign %.160q again with the new key: %w", unsent.MessageKey, err)
		if link.Classify(err) == link.Stopping || errors.Is(err, link.ErrUnreachable) {
			break
		}
	}
	return failure
}

// Cause says in plain words why a block with that code did not reach the other user.
func Cause(code string) string {
	if cause, ok := causes[code]; ok {
		return cause
	}
	return fmt.Sprintf("the recipient's server refused it as %.40q", code)
}

var causes = map[string]string{
	wire.CodeTooLarge:       "a file is too large for the recipient's server",
	wire.CodeNotAccepted:    "the recipient does not accept your messages",
	wire.CodeUserDeleted:    "the recipient's account has been deleted",
	wire.CodeUserNotFound:   "the recipient's server does not know one of you",
	wire.CodeNotOurUser:     "the recipient's server does not know one of you",
	wire.CodeHostNotAllowed: "the recipient's server takes no messages from yours",
	wire.CodeUnreachable:    "the recipient's server could not be reached",
	wire.CodeExpired:        "it was too old by the time it could be passed on",
	wire.CodeBadBlock:       "the recipient's server cannot read it, and may be too old for messages that disappear",
	wire.CodeQuotaExceeded:  "you have no room left on the recipient's server",
	wire.CodeUserSuspended:  "the recipient's server has suspended you",
	wire.CodeStorageFull:    "the recipient's server is out of room",
	wire.CodeBadSignature:   "the recipient's server has another key for you",
	history.CodeLost:        "your server lost it, perhaps before it arrived",
}
