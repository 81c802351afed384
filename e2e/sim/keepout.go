package sim

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// checkBlocks wants the last block or unblock of each contact to hold.
func (w *world) checkBlocks(d *device) error {
	for _, last := range w.blockings {
		rival := func(b *blocking) bool {
			same := b.by == last.by && b.peer == last.peer
			return same && b.blocked != last.blocked && b.ended.After(last.began.Add(-clockError))
		}
		if last.by != d.user || !last.ok || w.forgotten(last.act) || slices.ContainsFunc(w.blockings, rival) {
			continue
		}
		var blocked []string
		err := d.do(func(ctx context.Context, c *client.Client) (err error) {
			blocked, err = c.Blocked(ctx)
			return err
		})
		if err != nil || slices.Contains(blocked, last.peer.nameFor(d.user)) != last.blocked {
			return fmt.Errorf("block undone: %s lists %v as blocked, although %s %s%s",
				d.name, blocked, last.device.name, last.what, because(err))
		}
	}
	return nil
}

// checkRevoked wants the devices that were signed out to stay out.
// An honest one signs itself out when it reads the note, so the list that witness is given must lack its session too.
func (w *world) checkRevoked(witness *device) error {
	for _, d := range witness.user.devices {
		if d.revocation == nil || !d.revocation.ok || w.forgotten(d.revocation) {
			continue
		}
		err := witness.do(func(ctx context.Context, c *client.Client) error {
			devices, err := c.Devices(ctx)
			if slices.ContainsFunc(devices, func(listed client.Device) bool { return slices.Contains(d.closedSessions, listed.ID) }) {
				return fmt.Errorf("revocation undone: %s has its session again", d.name)
			}
			return err
		})
		if err != nil {
			return err
		}
		if d.knowsClosedSession() && d.sync().ok {
			return fmt.Errorf("revocation undone: %s still syncs", d.name)
		}
	}
	return nil
}

// knowsClosedSession is false for a device that has the user's key and nothing of the session that was closed. It is
// then like any new one: its store was put back, or it has a later key than the one which made that session.
func (d *device) knowsClosedSession() bool {
	return d.rewound.IsZero() && d.account.Key.Equal(d.revokedUnder)
}

// checkThieves wants a replaced key to have no session, and to sign nothing that the user's servers take.
func (w *world) checkThieves(d *device) error {
	for _, t := range w.thefts {
		if t.victim != d.user || t.thief.account.Key.Equal(d.account.Key) {
			continue
		}
		var devices []client.Device
		var listed []string
		err := d.do(func(ctx context.Context, c *client.Client) (err error) {
			if devices, err = c.Devices(ctx); err != nil {
				return err
			}
			listed, err = c.AccessServers(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("locked out: %s: %w", d.name, err)
		}
		if slices.ContainsFunc(devices, func(other client.Device) bool { return other.Name == t.thief.name }) {
			return fmt.Errorf("thief let in: %s still has a session", t.thief.name)
		}
		for _, server := range listed {
			if slices.ContainsFunc(w.sites, func(s *site) bool { return s.closed && s.url == server }) {
				continue
			}
			if status := w.submitAs(d.user, t.thief.account.Key, server); status == http.StatusOK {
				return fmt.Errorf("thief let in: %s takes a block under a replaced key of %s's", server, d.user.login)
			}
		}
	}
	return nil
}

// submitAs sends a backdated block with no SDK, which would stop at the first sign of a new key. It returns the status.
func (w *world) submitAs(u *user, key ed25519.PrivateKey, server string) (status int) {
	id := envelope.ID{From: u.login, To: u.login, TimeMs: uint64(w.began.UnixMilli()), Nonce: uint32(time.Now().UnixMilli())}
	b, err := envelope.Sign(envelope.Block{ID: id, Type: envelope.ReceiptIncoming, Body: []byte("forged")}, key)
	if err != nil {
		w.must(err)
		return 0
	}
	request, err := json.Marshal(wire.Request{
		Op: wire.OpReceiveIncomingMessage, Payload: wire.Submit{IncomingBlobB64: wire.EncodeBase64(b.Raw)},
	})
	w.must(err)
	caller := w.httpClient(w.network.start("thief-of-"+u.login), false)
	w.meanwhile(func() {
		var response *http.Response
		if response, err = caller.Post(wire.HTTPURL(server)+"/rpc", "application/json", bytes.NewReader(request)); err == nil {
			status, err = response.StatusCode, response.Body.Close()
		}
	})
	w.must(err)
	return status
}
