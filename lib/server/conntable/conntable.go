// Package conntable keeps the state of one process's connections in memory.
package conntable

import (
	"context"
	"slices"
	"sync"

	"github.com/shine-dm/shinedm/lib/store"
)

// Table is a store.Connections.
type Table struct {
	mu        sync.RWMutex
	conns     map[string]*store.Conn
	listeners map[string][]store.Listener // by login
}

// New returns an empty table.
func New() *Table {
	return &Table{conns: map[string]*store.Conn{}, listeners: map[string][]store.Listener{}}
}

// Add records a connection that has just opened.
func (t *Table) Add(id, address, agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns[id] = &store.Conn{Address: address, Agent: agent}
}

// Conn implements store.Connections.
func (t *Table) Conn(_ context.Context, id string) (store.Conn, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if conn := t.conns[id]; conn != nil {
		return *conn, nil
	}
	return store.Conn{}, store.ErrGone
}

// SetChallenge implements store.Connections.
func (t *Table) SetChallenge(_ context.Context, id string, c store.Challenge) error {
	return t.update(id, func(conn *store.Conn) error {
		conn.Challenge = c
		return nil
	})
}

// LogIn implements store.Connections.
func (t *Table) LogIn(_ context.Context, id, nonce string, session store.SessionID, c store.CatchUp) error {
	return t.update(id, func(conn *store.Conn) error {
		if nonce == "" || conn.Challenge.Nonce != nonce {
			return store.ErrConflict
		}
		t.stopListening(id, conn.Session.Login)
		conn.Challenge, conn.Session, conn.CatchUp = store.Challenge{}, session, c
		t.listeners[session.Login] = append(t.listeners[session.Login], store.Listener{ConnID: id, Session: session})
		return nil
	})
}

// SwapCatchUp implements store.Connections.
func (t *Table) SwapCatchUp(_ context.Context, id string, session store.SessionID, old, next store.CatchUp) error {
	return t.update(id, func(conn *store.Conn) error {
		if conn.Session != session || conn.CatchUp != old && conn.CatchUp != next {
			return store.ErrConflict
		}
		conn.CatchUp = next
		return nil
	})
}

// Listeners implements store.Connections.
func (t *Table) Listeners(_ context.Context, logins ...string) (found []store.Listener, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, login := range logins {
		found = append(found, t.listeners[login]...)
	}
	return found, nil
}

// Remove implements store.Connections.
func (t *Table) Remove(_ context.Context, id string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if conn := t.conns[id]; conn != nil {
		t.stopListening(id, conn.Session.Login)
		delete(t.conns, id)
	}
	return nil
}

func (t *Table) update(id string, change func(*store.Conn) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if conn := t.conns[id]; conn != nil {
		return change(conn)
	}
	return store.ErrGone
}

func (t *Table) stopListening(id, login string) {
	t.listeners[login] = slices.DeleteFunc(t.listeners[login], func(l store.Listener) bool { return l.ConnID == id })
	if len(t.listeners[login]) == 0 {
		delete(t.listeners, login)
	}
}
