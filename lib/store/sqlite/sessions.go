package sqlite

import (
	"context"
	"database/sql"

	"github.com/shine-dm/shinedm/lib/store"
)

// Session implements store.Sessions.
func (s *Store) Session(ctx context.Context, id store.SessionID) (store.Session, error) {
	return fetch(ctx, s, func(c *conn) (store.Session, error) { return c.session(id) })
}

func (c *conn) session(id store.SessionID) (session store.Session, err error) {
	err = c.row("SELECT data FROM sessions WHERE login = ? AND slot = ? AND tag = ?", []any{id.Login, id.Slot, id.Tag}, fromJSON{&session})
	return session, err
}

// Sessions implements store.Sessions.
func (s *Store) Sessions(ctx context.Context, login string) ([]store.Session, error) {
	return fetch(ctx, s, func(c *conn) ([]store.Session, error) {
		return all(c, scanJSON[store.Session], "SELECT data FROM sessions WHERE login = ? ORDER BY slot", login)
	})
}

// AddSession implements store.Sessions.
func (s *Store) AddSession(ctx context.Context, session store.Session) error {
	return s.writeSession(ctx, func(w *writer) error {
		return w.conditional("INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, ?, ?)",
			session.ID.Login, session.ID.Slot, session.ID.Tag, session.Push != nil, toJSON(session))
	})
}

// UpdateSession implements store.Sessions.
func (s *Store) UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error {
	subscriptionChanged := false
	defer func() {
		if subscriptionChanged {
			s.subscribers.clear()
		}
	}()
	return s.write(ctx, func(w *writer) error {
		session, err := w.session(id)
		if err != nil {
			return err
		}
		wasSubscribed := session.Push != nil
		change(&session)
		subscriptionChanged = wasSubscribed != (session.Push != nil)
		return w.exec("UPDATE sessions SET subscribed = ?, data = ? WHERE login = ? AND slot = ?", session.Push != nil, toJSON(session), id.Login, id.Slot)
	})
}

// DeleteSession implements store.Sessions.
func (s *Store) DeleteSession(ctx context.Context, id store.SessionID) error {
	return s.writeSession(ctx, func(w *writer) error {
		return w.exec("DELETE FROM sessions WHERE login = ? AND slot = ? AND tag = ?", id.Login, id.Slot, id.Tag)
	})
}

// AddClosedSession implements store.Sessions.
func (s *Store) AddClosedSession(ctx context.Context, login string, closed store.ClosedSession) error {
	return s.write(ctx, func(w *writer) error {
		list, err := w.closedSessions(login)
		if err != nil {
			return err
		}
		return w.exec("REPLACE INTO closed_sessions VALUES (?, ?)", login, toJSON(store.WithClosed(list, closed)))
	})
}

// ClosedSessions implements store.Sessions.
func (s *Store) ClosedSessions(ctx context.Context, login string) ([]store.ClosedSession, error) {
	return fetch(ctx, s, func(c *conn) ([]store.ClosedSession, error) { return c.closedSessions(login) })
}

func (c *conn) closedSessions(login string) (list []store.ClosedSession, err error) {
	err = c.row("SELECT data FROM closed_sessions WHERE login = ?", []any{login}, fromJSON{&list})
	return list, absentIsZero(err)
}

func (s *Store) writeSession(ctx context.Context, run func(*writer) error) error {
	defer s.subscribers.clear()
	return s.write(ctx, run)
}

// Subscribers implements store.Sessions.
func (s *Store) Subscribers(ctx context.Context, login string) ([]store.SessionID, error) {
	return s.subscribers.get(login, func() ([]store.SessionID, error) {
		return fetch(ctx, s, func(c *conn) ([]store.SessionID, error) {
			scan := func(rows *sql.Rows, id *store.SessionID) error { return rows.Scan(&id.Login, &id.Slot, &id.Tag) }
			return all(c, scan, "SELECT login, slot, tag FROM sessions WHERE login = ? AND subscribed ORDER BY slot", login)
		})
	})
}
