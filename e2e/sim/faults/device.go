package faults

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	pingEvery = 35 * time.Second
	// An ack that names no version is only safe while the edit that it must not cover is under
	// 30 s old. The edit's stamp can be a slow step and a late write older than the event's cause.
	plainAckWithin = 30*time.Second - longestStep - lateBy - time.Second
	// restoreTakes outlasts any request that a device made before its store was put back.
	restoreTakes = 90 * time.Second
)

// device is a client of a user on one of their access servers. It keeps every block that it is sent.
type device struct {
	*world
	name   string
	user   *user
	server *server
	// plainAcks makes it a client that knows nothing of versions in acks.
	plainAcks bool
	// order is the order in which it asks for its backlog.
	order string
	// ackDelay is the longest that it thinks before it acknowledges.
	ackDelay time.Duration
	// restless is the chance that it goes offline in place of a Ping.
	restless float64

	session *session
	conn    *conn
	pinged  time.Duration // when it sent the last Ping that was answered

	deviceStore
	// backup, if set, will take the place of its store.
	backup *deviceStore
}

// deviceStore is what a device keeps on its disk.
type deviceStore struct {
	received   []*block
	checkpoint uint64
}

type session struct {
	id string
	// acked is nil once the session has asked for its history again.
	acked map[*block]moment
}

func (w *world) addDevice(u *user, s *server) {
	name := fmt.Sprintf("%s@%s/%d", u.login, s.name, w.moment().serial)
	d := &device{world: w, name: name, user: u, server: s, session: &session{}}
	d.plainAcks, d.order = w.chance(0.2) && !w.clocksJump, pick(w, "", "newest")
	d.ackDelay, d.restless = pick(w, 0, time.Second, 40*time.Second), pick(w, 0, 0, 0.5, 0.9)
	w.devices = append(w.devices, d)
	w.after(pick(w, 0, w.upTo(time.Minute)), d.live)
	if !d.plainAcks && !w.healed && w.chance(0.15) {
		w.after(w.upTo(time.Minute), func() { d.backup = &deviceStore{slices.Clone(d.received), d.checkpoint} })
	}
}

// live keeps the device connected. It logs in again only when it must, so after healing a Ping has to bring what was lost.
func (d *device) live() {
	for !d.ending {
		switch {
		case d.conn == nil || d.conn.closed:
			if d.logIn() != nil {
				d.sleep(d.upTo(10 * time.Second))
			}
		case d.backup != nil && (d.healed || d.chance(0.3)):
			d.note("devices restored from a backup", d.name)
			d.hangUp()
			d.sleep(restoreTakes)
			d.deviceStore, d.backup, d.pinged = *d.backup, nil, 0
		case !d.healed && d.chance(d.restless):
			d.sleep(d.upTo(5 * time.Second))
			d.hangUp()
			d.sleep(d.upTo(pick(d.world, time.Second, 10*time.Second, time.Minute)))
		default:
			d.sleep(pingEvery - d.upTo(pingEvery/2))
			sent := d.elapsed
			if _, err := d.server.call(request{op: wire.OpPing, payload: wire.Empty{}, conn: d.conn}); err == nil && d.backup == nil {
				d.pinged = sent
			}
		}
	}
}

func (d *device) hangUp() {
	if d.conn != nil {
		d.server.close(d.conn)
	}
}

func (d *device) logIn() error {
	logIn := d.resume
	if d.session.id == "" {
		logIn = d.createSession
		d.session = &session{acked: map[*block]moment{}}
	}
	d.conn = d.server.accept(d)
	if err := logIn(); err != nil {
		d.logf("%s could not log in: %v", d.name, err)
		d.hangUp()
		return err
	}
	d.note("logins", d.conn.id)
	d.conn.inStep = true
	return nil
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
	key := wire.EncodeBase64(public(d.user.key))
	create := wire.CreateSession{
		Login: d.user.login, SessionKey: key, DeviceKey: key, StoragePwd: "pwd", TimeMs: d.now().UnixMilli(), AuthNonce: challenge.AuthNonce, Order: d.order,
	}
	create.SignatureB64 = wire.EncodeBase64(ed25519.Sign(d.user.key, create.SignedText()))
	var created wire.SessionRef
	err := d.ask(wire.OpCreateAuthSession, create, &created)
	d.session.id = created.SessionID
	return err
}

// resume also notices if the session has acknowledged more than the device's store holds.
func (d *device) resume() error {
	var challenge wire.Nonce
	if err := d.ask(wire.OpSessionChallenge, wire.SessionRef{SessionID: d.session.id}, &challenge); err != nil {
		return err
	}
	login := wire.SessionLogin{SessionID: d.session.id, SessionKey: wire.EncodeBase64(public(d.user.key)), TimeMs: d.now().UnixMilli(), Order: d.order}
	login.SignatureB64 = wire.EncodeBase64(ed25519.Sign(d.user.key, login.SignedText(challenge.Nonce)))
	var reply wire.StoragePwd
	if err := d.ask(wire.OpSessionLogin, login, &reply); err != nil || reply.Checkpoint <= d.checkpoint {
		return err
	}
	d.note("histories asked for again", d.name)
	d.session.acked = nil
	err := d.ask(wire.OpResendHistory, wire.Empty{}, &wire.Empty{})
	if err == nil {
		d.checkpoint = reply.Checkpoint
	}
	return err
}

// receive keeps a block, and acknowledges it once, on the connection that brought it.
func (d *device) receive(c *conn, b *block, event wire.Arrived, cause moment) {
	d.note("events delivered", c.id, b.name)
	d.received = append(d.received, b)
	if d.chance(d.weather.lostAck) {
		return
	}
	for d.sleep(d.upTo(d.ackDelay)); !c.inStep && !c.closed && !d.ending; {
		d.sleep(time.Second)
	}
	if c.closed {
		return
	}
	ack, until := wire.Acks{Ack: wire.Ack{MessageKey: event.MessageKey}}, cause.at+plainAckWithin
	if !d.plainAcks {
		d.checkpoint++
		ack.RevisionTimeMs, ack.ReencryptedAtMs, ack.Checkpoint, until = &event.RevisionTimeMs, &event.ReencryptedAtMs, d.checkpoint, 0
	}
	d.logf("%s acknowledges %s", c.id, b.name)
	_, err := c.server.call(request{op: wire.OpAckSessionDelivery, payload: ack, conn: c, until: until})
	if _, known := c.session.acked[b]; err == nil && !d.plainAcks && !known && c.session.acked != nil {
		c.session.acked[b] = d.moment()
	}
}
