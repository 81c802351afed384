package core_test

import (
	"context"
	"errors"
	"testing"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

var errAnswerLost = errors.New("written, but the answer was lost")

type unsureLogIn struct{ store.Connections }

func (u unsureLogIn) LogIn(ctx context.Context, id, nonce string, session store.SessionID, c store.CatchUp) error {
	return errors.Join(u.Connections.LogIn(ctx, id, nonce, session, c), errAnswerLost)
}

type unsureDeletion struct{ core.Store }

func (u unsureDeletion) DeleteSession(ctx context.Context, id store.SessionID) error {
	return errors.Join(u.Store.DeleteSession(ctx, id), errAnswerLost)
}

// Such a connection would go on getting events, and its acks would undo those of the slot's next session.
func TestNoConnectionOutlivesItsSession(t *testing.T) {
	var connections store.Connections
	logIn := func(t *testing.T, code string, fault func(*core.Deps)) *harness {
		h := newHarness(t, 0, fault, func(d *core.Deps) { connections = d.Connections })
		nonce := h.expect(t, probe.Request{Op: wire.OpAuthChallenge, Payload: probe.Object{"login": h.alice.Login}}, "").Text("authNonce")
		h.expect(t, probe.NewSession(h.alice).Create(nonce, nil), code)
		return h
	}
	check := func(t *testing.T, h *harness) {
		listeners, _ := connections.Listeners(t.Context(), h.alice.Login)
		for _, l := range listeners {
			if _, err := h.store.Session(t.Context(), l.Session); err != nil {
				t.Errorf("a connection listens as %v: %v", l.Session, err)
			}
		}
	}
	t.Run("a login that may have happened", func(t *testing.T) {
		check(t, logIn(t, "INTERNAL_ERROR", func(d *core.Deps) { d.Connections = unsureLogIn{d.Connections} }))
	})
	t.Run("a revocation that may have happened", func(t *testing.T) {
		h := logIn(t, "", func(d *core.Deps) { d.Store = unsureDeletion{d.Store} })
		h.expect(t, probe.Request{Op: wire.OpCloseActiveSession, Payload: probe.Object{}}, "INTERNAL_ERROR")
		check(t, h)
	})
}
