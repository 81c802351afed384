package sim

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	pingEvery = 35 * time.Second
	// An ack that names no version is only safe while the edit that it must not cover is under
	// 30 s old. The edit's stamp can be a slow step and a late write older than the event's cause.
	plainAckWithin = 30*time.Second - longestStep - lateBy - time.Second
)

// device is one session of a user on one of their access servers. It keeps every block that it is sent.
type device struct {
	*world
	name   string
	user   *user
	server *server
	// plainAcks makes it a client that knows nothing of versions in acks.
	plainAcks bool
	// ackDelay is the longest that it thinks before it acknowledges.
	ackDelay time.Duration
	// restless is the chance that it goes offline in place of a Ping.
	restless float64

	sessionID string
	conn      *conn
	pinged    time.Duration // when it sent the last Ping that was answered
	received  []*block
	acked     map[*block]moment
}

func (w *world) addDevice(u *user, s *server) *device {
	d := &device{
		world: w, name: fmt.Sprintf("%s@%s/%d", u.login, s.name, len(w.devices)), user: u, server: s, acked: map[*block]moment{},
		plainAcks: w.chance(0.2), ackDelay: pick(w, 0, time.Second, 40*time.Second), restless: pick(w, 0, 0, 0.5, 0.9),
	}
	w.devices = append(w.devices, d)
	w.after(pick(w, 0, w.upTo(time.Minute)), d.live)
	return d
}

// live keeps the device connected. It logs in again only when it must, so after healing a Ping has to bring what was lost.
func (d *device) live() {
	for !d.ending {
		if d.conn == nil || d.conn.closed {
			d.logIn()
			continue
		}
		if !d.healed && d.chance(d.restless) {
			d.sleep(d.upTo(5 * time.Second))
			d.server.close(d.conn)
			d.sleep(d.upTo(pick(d.world, time.Second, 10*time.Second, time.Minute)))
			continue
		}
		d.sleep(pingEvery - d.upTo(pingEvery/2))
		sent := d.elapsed
		if _, err := d.server.call(request{op: wire.OpPing, payload: wire.Empty{}, conn: d.conn}); err == nil {
			d.pinged = sent
		}
	}
}

func (d *device) logIn() {
	d.conn = d.server.accept(d)
	logIn := d.resume
	if d.sessionID == "" {
		logIn = d.createSession
	}
	if err := logIn(); err != nil {
		d.logf("%s could not log in: %v", d.name, err)
		d.server.close(d.conn)
		d.sleep(d.upTo(10 * time.Second))
		return
	}
	d.note("logins", d.conn.id)
}

func (d *device) ask(op string, payload, reply any) error {
	raw, err := d.server.call(request{op: op, payload: payload, conn: d.conn})
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, reply)
}

func (d *device) createSession() error {
	var challenge wire.AuthNonce
	if err := d.ask(wire.OpAuthChallenge, wire.Login{Login: d.user.login}, &challenge); err != nil {
		return err
	}
	key := wire.EncodeBase64(d.user.record.ClientKey)
	create := wire.CreateSession{Login: d.user.login, SessionKey: key, DeviceKey: key, StoragePwd: "pwd", TimeMs: d.now().UnixMilli(), AuthNonce: challenge.AuthNonce}
	create.SignatureB64 = wire.EncodeBase64(ed25519.Sign(d.user.key, create.SignedText()))
	var created wire.SessionRef
	err := d.ask(wire.OpCreateAuthSession, create, &created)
	if err == nil {
		d.sessionID = created.SessionID
	} else {
		clear(d.acked) // they were another session's
	}
	return err
}

func (d *device) resume() error {
	var challenge wire.Nonce
	if err := d.ask(wire.OpSessionChallenge, wire.SessionRef{SessionID: d.sessionID}, &challenge); err != nil {
		return err
	}
	login := wire.SessionLogin{SessionID: d.sessionID, SessionKey: wire.EncodeBase64(d.user.record.ClientKey), TimeMs: d.now().UnixMilli()}
	login.SignatureB64 = wire.EncodeBase64(ed25519.Sign(d.user.key, login.SignedText(challenge.Nonce)))
	return d.ask(wire.OpSessionLogin, login, &wire.StoragePwd{})
}

// receive keeps a block, and acknowledges it once, on the connection that brought it.
func (d *device) receive(c *conn, b *block, event wire.Arrived, cause moment) {
	d.note("events delivered", c.id, b.name)
	d.received = append(d.received, b)
	if d.chance(d.weather.lostAck) {
		return
	}
	d.sleep(d.upTo(d.ackDelay))
	ack := wire.Ack{MessageKey: event.MessageKey, RevisionTimeMs: &event.RevisionTimeMs, ReencryptedAtMs: &event.ReencryptedAtMs}
	var until time.Duration
	if d.plainAcks {
		ack, until = wire.Ack{MessageKey: event.MessageKey}, cause.at+plainAckWithin
	}
	d.logf("%s acknowledges %s", c.id, b.name)
	_, err := d.server.call(request{op: wire.OpAckSessionDelivery, payload: ack, conn: c, until: until})
	if _, known := d.acked[b]; err == nil && !d.plainAcks && !known {
		d.acked[b] = d.moment()
	}
}
