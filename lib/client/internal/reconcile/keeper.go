package reconcile

import (
	"context"
	"errors"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file keeps the device's sessions, and tells from each login whether the server has gone back in time.

// maxLostSessions bounds how many of its lost sessions a device remembers at one server.
const maxLostSessions = 8

// rolledBack is what a server that has gone back in time is owed for each block.
var rolledBack = history.Debt{Reason: history.Rollback}

// Servers implements [link.Keeper]. A device whose key was replaced has none, even if one of them is put
// back to that key. It may be the stolen one, with a thief's messages in its outbox.
func (l *Loop) Servers(ctx context.Context) (listed []string, holder string, err error) {
	var replaced bool
	err = l.DB.View(ctx, func(tx *history.Tx) { listed, holder, replaced = tx.Listed(), tx.Account().Holder, tx.KeyReplaced() })
	if replaced {
		return nil, "", link.ErrKeyReplaced
	}
	return listed, holder, err
}

// Met implements [link.Keeper]. It stores the server's time, and what the user's first server says about their address.
func (l *Loop) Met(ctx context.Context, cn *link.Conn) error {
	if err := l.DB.UpdateIfNeeded(ctx, (*history.Tx).RememberSkew); err != nil {
		return err
	}
	host := self.Host{Name: strings.ToLower(cn.Info.AddressHost), WebURL: cn.HTTPURL()}
	if host == l.Me.Host() || !envelope.ValidHost(host.Name) {
		return nil
	}
	var stored self.Host
	err := l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		stored = tx.Host()
		if stored.Name == "" || wire.SameServer(tx.Listed()[0], cn.Server) {
			stored = tx.SetHost(host)
		}
	})
	if err == nil {
		l.Me.SetHost(stored)
	}
	return err
}

// Session implements [link.Keeper].
func (l *Loop) Session(ctx context.Context, url string) (session link.Session, err error) {
	var revoked bool
	err = l.DB.View(ctx, func(tx *history.Tx) { session, revoked = l.sessionIn(tx.Server(url)), tx.Revoked() })
	if revoked {
		return session, link.ErrRevoked
	}
	return session, err
}

// sessionIn leaves out a session that ended with the key that made it.
func (l *Loop) sessionIn(s history.Server) link.Session {
	if !l.Me.PublicKey().Equal(s.SessionOwner) {
		s.EndSession()
	}
	return s.Session
}

// Created implements [link.Keeper]. A new session is sent all that its server has, and
// each block that arrives pays its debt. So what stays owed is what the server lacks.
func (l *Loop) Created(ctx context.Context, cn *link.Conn) error {
	var raced bool
	err := l.DB.Update(ctx, func(tx *history.Tx) {
		before := tx.Server(cn.Server)
		raced = l.sessionIn(before).ID != ""
		if raced {
			return
		}
		tx.ChangeServer(cn.Server, func(s *history.Server) {
			if !l.Me.PublicKey().Equal(s.SessionOwner) {
				s.LostSessions = nil
			}
			s.Session = link.Session{ID: cn.Session.ID, Salt: cn.Session.Salt, Checkpoint: s.Session.Checkpoint}
			s.SessionOwner, s.Resend, s.Skipped = l.Me.PublicKey(), false, cn.Backlog.Skip
		})
		tx.Reached(cn.Server)
		if cn.Backlog.Skip {
			tx.BeginFetching(false)
		}
		debt := history.Debt{Reason: history.Check, Quiet: true}
		if before.SessionOwner == nil {
			debt.Reason = history.Move
		}
		if noteGeneration(tx, cn) {
			debt = rolledBack
		}
		tx.OweJournal(cn.Server, before.Session.Checkpoint)
		oweAll(tx, cn.Server, debt)
	})
	if raced {
		return link.ErrStartOver
	}
	return err
}

// Resumed implements [link.Keeper]. It compares with cn.Session, which was read before the
// login, because another process may have had higher checkpoints confirmed since.
func (l *Loop) Resumed(ctx context.Context, cn *link.Conn, checkpoint uint64) error {
	return l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.Reached(cn.Server)
		imported := noteGeneration(tx, cn)
		if imported || checkpoint < cn.Session.Confirmed {
			tx.ChangeServer(cn.Server, func(s *history.Server) { s.Session.Confirmed = 0 })
			oweAll(tx, cn.Server, rolledBack)
		}
		tx.ChangeServer(cn.Server, func(s *history.Server) {
			// Here it is the store that was restored or cloned: its session has acknowledged blocks that it lacks.
			if checkpoint > s.Session.Offered {
				s.Session.Checkpoint, s.Session.Offered, s.Resend = max(s.Session.Checkpoint, checkpoint), checkpoint, true
			}
		})
		tx.Confirm(cn.Server, cn.Session.ID, checkpoint)
		tx.OweJournal(cn.Server, cn.Session.Checkpoint)
	})
}

// noteGeneration stores which data a server runs on, and reports whether it ran on other data before.
func noteGeneration(tx *history.Tx, cn *link.Conn) (changed bool) {
	tx.ChangeServer(cn.Server, func(s *history.Server) {
		changed = s.Identity != "" && (s.Identity != cn.Info.Identity || s.Generation != cn.Info.Generation)
		s.Identity, s.Generation = cn.Info.Identity, cn.Info.Generation
	})
	return changed
}

// oweAll passes over a server that the user does not list, unless it is a former one that has gone back in time.
// That is given nothing either, but [history.Tx.HandOver] acts on its debts.
func oweAll(tx *history.Tx, url string, debt history.Debt) {
	if wire.Lists(tx.Listed(), url) || debt == rolledBack && wire.Lists(tx.Former(), url) {
		tx.OweAll(url, debt)
	}
}

// Ended implements [link.Keeper].
func (l *Loop) Ended(ctx context.Context, cn *link.Conn, revoked bool) error {
	return l.DB.Update(ctx, func(tx *history.Tx) {
		if tx.Server(cn.Server).Session.ID != cn.Session.ID {
			return // Another process has dealt with it.
		}
		tx.ChangeServer(cn.Server, func(s *history.Server) {
			s.LostSessions = append(s.LostSessions[max(0, len(s.LostSessions)-maxLostSessions):], s.Session.ID)
			s.EndSession()
		})
		if !wire.Lists(tx.Listed(), cn.Server) {
			return // A server that the user has left cannot sign the device out.
		}
		if revoked {
			tx.Revoke()
		} else {
			tx.OweAll(cn.Server, rolledBack)
		}
	})
}

// Login signs the device in, even if it was signed out. It mends the account's list if its server has a new address.
func (l *Loop) Login(ctx context.Context) error {
	if err := l.followNewAddress(ctx); err != nil {
		return err
	}
	signIn := func() error {
		if err := l.DB.UpdateIfNeeded(ctx, (*history.Tx).Unrevoke); err != nil {
			return err
		}
		return l.Link.Reach(ctx, link.Route{Login: true}, func(*link.Conn) error { return nil })
	}
	err := signIn()
	if errors.Is(err, link.ErrRevoked) { // The first try found the old session gone, and forgot it.
		err = signIn()
	}
	if err != nil {
		return err
	}
	var lacksKeys bool
	err = l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.Unrevoke()
		for _, previous := range tx.Pin(l.Me.Login).Previous {
			lacksKeys = lacksKeys || previous.Leads && l.Me.SecretOf(previous.Key) == nil
		}
	})
	if lacksKeys {
		l.Warn(ErrOldKeysMissing)
	}
	return err
}

// Logout closes the device's sessions. A server that the user has left need not hear of it.
func (l *Loop) Logout(ctx context.Context) error {
	sessions := map[string]link.Session{}
	var listed []string
	failures := l.DB.Update(ctx, func(tx *history.Tx) {
		listed = tx.Listed()
		for _, url := range tx.KnownServers() {
			if session := l.sessionIn(tx.Server(url)); session.ID != "" {
				sessions[url] = session
				tx.ChangeServer(url, (*history.Server).EndSession)
			}
		}
	})
	for url, session := range sessions {
		if err := l.Link.CloseSession(ctx, url, session); wire.Lists(listed, url) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
