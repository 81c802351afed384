package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file deals with the account's state: it tells the user's other devices, and makes servers agree.

const (
	maxFactsPerNote = 50
	// maxFactBytes keeps a note well within a body's limit.
	maxFactBytes = 10_000
)

// ErrUnfinished is package client's, which documents it.
var ErrUnfinished = errors.New("not everything has reached your servers yet")

// SetBlocked tells each access server, and then the user's other devices. The loop tells the servers that could not be reached.
func (l *Loop) SetBlocked(ctx context.Context, typed string, blocked bool) error {
	var user string
	var told []string
	failures := l.AtEachListed(ctx, func(cn *link.Conn) (err error) {
		if err := cn.NeedAdditions("block users"); err != nil {
			return err
		}
		user, err = l.Me.Resolve(typed) // The server may just have told this device its own host.
		if err != nil {
			return err
		}
		if err := cn.Call(ctx, wire.OpSetBlocked, wire.SetBlocked{Login: user, Blocked: blocked}, nil); err != nil {
			return err
		}
		told = append(told, cn.Server)
		return nil
	})
	if len(told) == 0 {
		return failures
	}
	value := ""
	if blocked {
		value = history.Yes
	}
	return errors.Join(failures, l.makeLasting(ctx, func(tx *history.Tx) {
		tx.SetFact(history.FactBlocked, strings.ToLower(user), value)
		for _, url := range link.Without(tx.Listed(), told...) {
			tx.ChangeServer(url, func(s *history.Server) { s.FactsTurn = 0 })
		}
	}))
}

// Revoke closes one of the user's sessions, and makes a fact of it, which signs that device out at the other servers too.
func (l *Loop) Revoke(ctx context.Context, sessionID string) error {
	var isPlain, isOwn, maybeClosed bool
	err := l.Link.Reach(ctx, link.Route{Login: true}, func(cn *link.Conn) error {
		isPlain, isOwn = cn.IsPlain(), cn.Session.ID == sessionID
		err := cn.Call(ctx, wire.OpCloseActiveSession, wire.SessionRef{SessionID: sessionID}, nil)
		if maybeClosed && link.Code(err) == wire.CodeSessionNotFound {
			return nil
		}
		maybeClosed = maybeClosed || link.MayHaveRun(err)
		return err
	})
	if err != nil || isPlain {
		return err
	}
	err = l.makeLasting(ctx, func(tx *history.Tx) { tx.SetFact(history.FactClosed, sessionID, history.Yes) })
	if isOwn && errors.Is(err, ErrUnfinished) { // A device that is signed out writes nothing.
		return nil
	}
	return err
}

// makeLasting stores a fact that a server has just been told, and writes its note. Until that is
// written, a move, a rollback or another device can undo the change, so the command has not finished.
func (l *Loop) makeLasting(ctx context.Context, set func(*history.Tx)) error {
	if err := l.DB.Update(ctx, set); err != nil {
		return err
	}
	if err := l.writeNotes(ctx, link.Route{}); err != nil {
		return fmt.Errorf("the change is made, but %w: %w", ErrUnfinished, err)
	}
	return nil
}

// SetFact stores a fact that only the user's devices need to know, and tells them.
func (l *Loop) SetFact(ctx context.Context, kind, name, value string) error {
	return l.decide(ctx, func(tx *history.Tx) { tx.SetFact(kind, name, value) })
}

// decide stores facts and writes their note. If only the note fails, the loop writes it later.
func (l *Loop) decide(ctx context.Context, set func(*history.Tx)) error {
	if err := l.DB.Update(ctx, set); err != nil {
		return err
	}
	if err := l.writeNotes(ctx, link.Route{Once: true}); err != nil {
		l.Warn(fmt.Errorf("your other devices will be told later: %w", err))
	}
	return nil
}

// writeFacts sends the facts that no note carries, or whose note the server's retention will soon erase.
func (r *round) writeFacts(ctx context.Context, cn *link.Conn) error {
	err := r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		if r.SharesPins {
			tx.SharePins()
		}
		if halfMs, nowMs := uint64(max(0, cn.Info.RetentionMs/2)), r.Me.Clock.NowMs(); halfMs > 0 && halfMs < nowMs {
			tx.NotesErasedBefore(nowMs - halfMs)
		}
	})
	if err != nil {
		return err
	}
	return r.writeNotes(ctx, link.Route{Once: true})
}

// writeNotes sends the unwritten facts. Storing each note is what marks its facts as written.
func (l *Loop) writeNotes(ctx context.Context, route link.Route) error {
	var last []history.Fact
	for {
		facts, err := history.Read(ctx, l.DB, func(tx *history.Tx) []history.Fact { return tx.UnwrittenFacts(maxFactsPerNote) })
		if err != nil || len(facts) == 0 {
			return err
		}
		if slices.Equal(facts, last) {
			return errors.New("a note with the account's state was sent, but not stored")
		}
		last = facts
		var note history.Note
		var size int
		var notBefore uint64
		for _, fact := range facts {
			encoded, _ := json.Marshal(fact) // It has only texts and a number.
			size += len(encoded)
			if size > maxFactBytes && len(note.Facts) > 0 {
				break
			}
			note.Facts, notBefore = append(note.Facts, fact), max(notBefore, fact.TimeMs)
		}
		err = link.WaitOutLimits(ctx, func() error {
			return l.Outbox.SendNote(ctx, route, l.Me.Login, note, notBefore)
		})
		if err != nil {
			return err
		}
	}
}

// enforceFacts makes a server's block list and sessions agree with the facts. It asks
// only if they have changed since it last did, or the server may have lost something.
func (r *round) enforceFacts(ctx context.Context, cn *link.Conn) error {
	var turn, agreedTurn uint64
	var blocked, closed []history.Fact
	err := r.DB.View(ctx, func(tx *history.Tx) {
		turn, agreedTurn = tx.FactsTurn(), tx.Server(cn.Server).FactsTurn
		if turn != agreedTurn {
			blocked, closed = tx.Facts(history.FactBlocked), tx.Facts(history.FactClosed)
		}
	})
	if err != nil || turn == agreedTurn {
		return err
	}
	if err := closeAgain(ctx, cn, closed); err != nil {
		return err
	}
	if err := r.blockAgain(ctx, cn, blocked, agreedTurn == 0); err != nil {
		return err
	}
	return r.DB.Update(ctx, func(tx *history.Tx) {
		tx.ChangeServer(cn.Server, func(s *history.Server) {
			if s.FactsTurn == agreedTurn {
				s.FactsTurn = turn
			}
		})
	})
}

func closeAgain(ctx context.Context, cn *link.Conn, facts []history.Fact) error {
	if len(facts) == 0 {
		return nil
	}
	var open wire.Sessions
	if err := cn.CallPatiently(ctx, wire.OpListSessions, wire.Empty{}, &open); err != nil {
		return fmt.Errorf("listing the sessions: %w", err)
	}
	for _, session := range open.Sessions {
		isClosed := func(f history.Fact) bool { return f.Name == session.SessionID && f.Value == history.Yes }
		if !slices.ContainsFunc(facts, isClosed) {
			continue
		}
		err := cn.CallPatiently(ctx, wire.OpCloseActiveSession, wire.SessionRef{SessionID: session.SessionID}, nil)
		if err != nil && link.Code(err) != wire.CodeSessionNotFound {
			return fmt.Errorf("signing a device out again: %w", err)
		}
	}
	return nil
}

// blockAgain believes a server that no longer lists a name which it alone had told of, unless it may have lost data.
func (r *round) blockAgain(ctx context.Context, cn *link.Conn, facts []history.Fact, mayHaveLost bool) error {
	if len(facts) == 0 {
		return nil
	}
	listed, err := r.FetchBlocked(ctx, cn)
	if err != nil {
		return err
	}
	for _, fact := range facts {
		blocked := fact.Value == history.Yes
		if blocked == slices.Contains(listed, fact.Name) {
			continue
		}
		if fact.OnlySeen() && !mayHaveLost {
			err = r.DB.Update(ctx, func(tx *history.Tx) { tx.ForgetFact(fact) })
		} else {
			err = cn.CallPatiently(ctx, wire.OpSetBlocked, wire.SetBlocked{Login: fact.Name, Blocked: blocked}, nil)
		}
		if link.Classify(err) == link.Final {
			r.Warn(fmt.Errorf("%s does not block %s: %w", cn.Server, fact.Name, err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// FetchBlocked returns a server's block list, in lower case. It remembers the names that
// no fact speaks of, since a client that writes no notes may have put them there.
func (l *Loop) FetchBlocked(ctx context.Context, cn *link.Conn) (logins []string, err error) {
	if err := cn.NeedAdditions("block users"); err != nil {
		return nil, err
	}
	var reply wire.Logins
	if err := cn.CallPatiently(ctx, wire.OpListBlocked, wire.Empty{}, &reply); err != nil {
		return nil, fmt.Errorf("fetching the block list: %w", err)
	}
	for _, login := range reply.Logins {
		if user, err := l.Me.Resolve(login); err == nil {
			logins = append(logins, strings.ToLower(user))
		}
	}
	return logins, l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		for _, login := range logins {
			tx.SawBlocked(login)
		}
	})
}
