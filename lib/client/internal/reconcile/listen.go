package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/inbox"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// workPoll is how soon a listening device notices work that another process has stored.
	workPoll = 5 * time.Second
	// checkEvery is how often it looks at the account's record, since another device may move the account at any time.
	checkEvery = time.Minute
	// billedCheckEvery is how often it asks a server that bills requests.
	billedCheckEvery = 30 * time.Minute
	// longestRoundPause is the most time between two rounds while work is left.
	longestRoundPause = 4 * time.Minute
)

// Listen receives from one server after another, and runs a round whenever there may be work.
// It calls caughtUp after each backlog, and returns only an error that reconnecting would not mend.
func (l *Loop) Listen(ctx context.Context, caughtUp func()) error {
	pauses := link.NewPauses(link.UsualMaxPause)
	for failures := 0; ; failures++ {
		began := time.Now()
		err := l.receive(ctx, link.Route{Once: true}, false, func(cn *link.Conn, receiver *inbox.Receiver) error {
			if err := l.checkUndeliveredAfterLogin(ctx, cn); err != nil {
				return err
			}
			defer l.Link.SetLive(cn)()
			caughtUp()
			return l.keepRight(ctx, cn, receiver)
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if link.Classify(err) != link.Passing && !l.serverForgotUs(ctx, err) {
			return err
		}
		if time.Since(began) > link.SilenceLimit {
			failures = 0
			pauses.Reset()
		}
		// One reconnection is routine: API Gateway ends every connection after two hours.
		if failures == 1 && !errors.Is(err, link.ErrStartOver) {
			l.Warn(fmt.Errorf("%w; trying again", err))
		}
		if err := link.Sleep(ctx, pauses.After(err)); err != nil {
			return err
		}
	}
}

// serverForgotUs tells a server that waits for its backup from an account that was never there.
func (l *Loop) serverForgotUs(ctx context.Context, err error) bool {
	if !errors.Is(err, link.ErrUnknownAccount) {
		return false
	}
	account, _ := history.Read(ctx, l.DB, (*history.Tx).Account) // A store that fails ends Listen, as it should.
	return account.Key != nil || len(account.Servers) > 0
}

// keepRight runs rounds on a listening connection, until that ends or is no longer the right one.
func (l *Loop) keepRight(ctx context.Context, cn *link.Conn, receiver *inbox.Receiver) error {
	pauses := link.NewPauses(longestRoundPause)
	pauses.InitialInterval = workPoll
	poll := time.NewTicker(workPoll)
	defer poll.Stop()
	var doneWork uint64
	var nextRound time.Time
	lastCheck := time.Now()
	for {
		worked := l.DB.Worked.Next()
		if time.Since(lastCheck) >= billedCheckEvery || time.Since(lastCheck) >= checkEvery && !cn.BillsRequests() {
			lastCheck = time.Now()
			if err := l.Check(ctx, cn); link.SignedOut(err) {
				return err
			}
		}
		work, err := history.Read(ctx, l.DB, (*history.Tx).Work)
		if err != nil {
			return err
		}
		if work != doneWork || !time.Now().Before(nextRound) {
			finished, err := l.roundWhileListening(ctx, cn, receiver)
			if err != nil {
				return err
			}
			doneWork, nextRound = work, time.Now().Add(pauses.NextBackOff())
			if finished {
				pauses.Reset()
				nextRound = time.Now().Add(checkEvery)
			}
		}
		select {
		case <-worked:
		case <-poll.C:
		case <-receiver.DeliveryFailed:
			if _, err := l.checkUndelivered(ctx, cn); err != nil {
				return err
			}
			nextRound = time.Time{}
		case <-receiver.Done():
			return cn.Err()
		}
	}
}

func (l *Loop) roundWhileListening(ctx context.Context, cn *link.Conn, receiver *inbox.Receiver) (finished bool, err error) {
	listed, err := history.Read(ctx, l.DB, (*history.Tx).Listed)
	if err != nil {
		return false, err
	}
	if !wire.Lists(listed, cn.Server) {
		return false, link.ErrStartOver
	}
	if err := l.checkUndeliveredIfUnmarked(ctx, cn); err != nil {
		return false, err
	}
	r := &round{Loop: l}
	if err := r.askAboutRejected(ctx, cn, receiver); err != nil {
		return false, err
	}
	if err := r.putRight(ctx, cn); err != nil {
		return false, err
	}
	if err := r.visitOthers(ctx, cn.Server); err != nil {
		return false, err
	}
	status, err := l.Status(ctx)
	return status.Done() && r.trouble == nil, err
}
