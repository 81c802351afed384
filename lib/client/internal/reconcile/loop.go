// Package reconcile puts a device's servers right. The store holds what the user has signed and seen, and a server
// is a copy that may be new, behind, or put back from a backup. One loop compares the two on every connection, and
// sends what is missing. Its work is derived from the store, so it survives a kill, and may run twice at once.
//
// Its order is: the record (record.go, before each login), the backlog, what former servers still hold (former.go),
// sign-outs and blocks (facts.go), deletions and then messages (carry.go), and what needs the new key (undelivered.go).
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/inbox"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/outbox"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// visitEvery is how often a server is looked at beside the one in use, if it is owed nothing.
	visitEvery = time.Hour
	// visitDebtorEvery is how often if it is.
	visitDebtorEvery = time.Minute
)

// Loop is one device's reconcile loop. It is also its Link's Keeper. Its fields are set before its first use.
type Loop struct {
	Me     *self.User
	Link   *link.Link
	DB     *history.DB
	Keys   *trust.Keys
	Inbox  *inbox.Inbox
	Outbox *outbox.Outbox
	Warn   func(error)
	// Progress is told how many of its debts a server has been given.
	Progress func(server string, done, total int64)
	// SharesPins says that the store outlasts the process, so its pins are worth telling the user's other devices.
	SharesPins bool
	// Wallet, if set, pays for changes to a record on Solana.
	Wallet Wallet
}

// round is one run of the Loop.
type round struct {
	*Loop
	// thorough visits every server now, and waits for failures that may pass.
	thorough bool
	// asked are the former servers that it has tried, and emptied those that have nothing more for this user.
	asked, emptied []string
	// trouble is the first failure that held up some work, but not the round.
	trouble error
}

// Sync fetches the backlog from one of the user's servers, and then does all that can be done.
// It fails only if it could not fetch, or the device cannot go on. What else went wrong is trouble.
func (l *Loop) Sync(ctx context.Context, thorough bool) (trouble, err error) {
	r := &round{Loop: l, thorough: thorough}
	var used string
	err = l.receive(ctx, link.Route{}, true, func(cn *link.Conn, receiver *inbox.Receiver) error {
		used = cn.Server
		if err := r.askAboutRejected(ctx, cn, receiver); err != nil {
			return err
		}
		return r.afterBacklog(ctx, cn)
	})
	if used == "" {
		return nil, err
	}
	if err := r.tolerate(ctx, err); err != nil {
		return nil, err
	}
	err = r.visitOthers(ctx, used)
	if err == nil && thorough && r.trouble == nil {
		err = r.revisitIfOwed(ctx, used)
	}
	return r.trouble, err
}

// revisitIfOwed is for the server that a round began with, which may have been waiting for a later one's files.
func (r *round) revisitIfOwed(ctx context.Context, url string) error {
	owed, err := history.Read(ctx, r.DB, func(tx *history.Tx) int { return statusOf(tx, url).Blocks })
	if err != nil || owed == 0 {
		return err
	}
	return r.tolerate(ctx, r.visit(ctx, url, func(cn *link.Conn, _ *inbox.Receiver) error { return r.putRight(ctx, cn) }))
}

// Fetch stores the backlog, and does no more.
func (l *Loop) Fetch(ctx context.Context) error {
	return l.receive(ctx, link.Route{}, true, func(*link.Conn, *inbox.Receiver) error { return nil })
}

// receive logs in, stores the backlog, and then runs do while it goes on receiving.
func (l *Loop) receive(ctx context.Context, route link.Route, newestFirst bool, do func(*link.Conn, *inbox.Receiver) error) error {
	backlog, err := l.Inbox.Plan(ctx, newestFirst)
	if err != nil {
		return err
	}
	route.Login, route.Backlog = true, &backlog
	return l.Link.Reach(ctx, route, func(cn *link.Conn) error {
		backlog.Skip = false // A later try must not end the session that has just been made.
		receiver := l.Inbox.Receive(ctx, cn)
		listed, err := history.Read(ctx, l.DB, (*history.Tx).Listed)
		if err == nil {
			err = receiver.CatchUp(ctx, !wire.Lists(listed, cn.Server))
		}
		if err == nil {
			err = do(cn, receiver)
		}
		// If the receiver ended first, it knows why the connection did.
		ended := receiver.Close()
		if ended != nil && (err == nil || errors.Is(err, link.ErrUnreachable) && !errors.Is(err, link.ErrStartOver)) {
			return ended
		}
		return err
	})
}

// afterBacklog asks a listed server what it could not pass on, and then puts it right.
func (r *round) afterBacklog(ctx context.Context, cn *link.Conn) error {
	if err := r.checkUndeliveredAfterLogin(ctx, cn); err != nil {
		return err
	}
	return r.putRight(ctx, cn)
}

// putRight gives a listed server, whose backlog has been stored, all that it lacks.
func (r *round) putRight(ctx context.Context, cn *link.Conn) error {
	if cn.IsPlain() { // It can be given nothing.
		return r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
			tx.ForgetDebts(cn.Server)
			tx.ChangeServer(cn.Server, func(s *history.Server) { s.FactsTurn = tx.FactsTurn() })
		})
	}
	// The facts come again after carrying, which may show that the server has lost them too.
	steps := []func(context.Context, *link.Conn) error{
		r.fetchFromFormer, r.enforceFacts, r.carry, r.enforceFacts, r.signAgain, r.writeTimers, r.writeFacts,
	}
	for _, step := range steps {
		err := step(ctx, cn)
		if err != nil && cn.Err() != nil {
			return cn.Err()
		}
		if err := r.tolerate(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// tolerate returns err if it stops all of the device's work. It keeps any other for the report, and lets the round go on.
func (r *round) tolerate(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if link.SignedOut(err) || errors.Is(err, link.ErrStore) || errors.Is(err, link.ErrClosed) {
		return err
	}
	r.trouble = cmp.Or(r.trouble, err)
	return nil
}

// visitOthers puts right the listed servers beside the one in use, and the one that holds the record. Then it completes a move.
func (r *round) visitOthers(ctx context.Context, used string) error {
	if err := r.visitHolder(ctx); err != nil { // It comes first, since it may have another list.
		return err
	}
	var due []string
	err := r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		due = slices.DeleteFunc(link.Without(tx.Listed(), used), func(url string) bool { return !r.takeTurn(tx, url) })
	})
	if err != nil {
		return err
	}
	for _, url := range due {
		err := r.visit(ctx, url, func(cn *link.Conn, _ *inbox.Receiver) error { return r.afterBacklog(ctx, cn) })
		if err := r.tolerate(ctx, err); err != nil {
			return err
		}
	}
	return r.completeMoves(ctx)
}

// visitHolder passes over a record that was never changed, which cannot be put back to an earlier one.
func (r *round) visitHolder(ctx context.Context) error {
	var holder string
	var due bool
	err := r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		account := tx.Account()
		holder = account.Holder
		due = holder != "" && account.Version > 0 && !wire.Lists(tx.Listed(), holder) && r.takeTurn(tx, holder)
	})
	if err != nil || !due {
		return err
	}
	return r.tolerate(ctx, r.Link.Glance(ctx, holder, r.Check))
}

// takeTurn reports whether a server is due for a visit, and if so records one.
func (r *round) takeTurn(tx *history.Tx, url string) bool {
	every := visitEvery
	if wire.Lists(tx.Listed(), url) && !statusOf(tx, url).Done() {
		every = visitDebtorEvery
	}
	visitedMs := tx.Server(url).VisitedMs
	if !r.thorough && visitedMs > r.Me.Clock.InMs(-every) && visitedMs <= r.Me.Clock.NowMs() {
		return false
	}
	tx.ChangeServer(url, func(s *history.Server) { s.VisitedMs = r.Me.Clock.NowMs() })
	return true
}

// visit is receive for a server that may be dead, which is not worth the retries.
func (r *round) visit(ctx context.Context, url string, do func(*link.Conn, *inbox.Receiver) error) error {
	err := r.Link.Glance(ctx, url, func(context.Context, *link.Conn) error { return nil })
	if err == nil {
		err = r.receive(ctx, link.Route{Server: url}, false, do)
	}
	if err != nil {
		return fmt.Errorf("at %s: %w", url, err)
	}
	return nil
}

// AtEachListed runs do, logged in, on each of the user's access servers, and joins their failures.
func (l *Loop) AtEachListed(ctx context.Context, do func(*link.Conn) error) error {
	var used string
	failures := l.Link.Reach(ctx, link.Route{Login: true}, func(cn *link.Conn) error {
		used = cn.Server
		return do(cn)
	})
	listed, err := history.Read(ctx, l.DB, (*history.Tx).Listed) // The login has brought the list up to date.
	if err != nil || used == "" {
		return cmp.Or(failures, err)
	}
	for _, url := range link.Without(listed, used) {
		if err := l.Link.Reach(ctx, link.Route{Server: url, Login: true}, do); err != nil {
			failures = errors.Join(failures, fmt.Errorf("at %s: %w", url, err))
		}
	}
	return failures
}
