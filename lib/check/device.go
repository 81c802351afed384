package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// device is a logged-in connection.
type device struct {
	*probe.Conn
	session probe.Session
}

// logIn makes a new session. It is closed with the case, so that shared users never reach their limit.
func (t *trial) logIn(u probe.User) *device { return t.logInWith(u, nil) }

// logInWith is logIn with more fields in CreateAuthSession.
func (t *trial) logInWith(u probe.User, fields object) *device {
	d := &device{Conn: t.dial()}
	var err error
	d.session, err = d.LogInWith(t.patiently(), u, fields)
	t.must(err)
	t.cleanups = append(t.cleanups, func() {
		ctx, cancel := context.WithTimeout(t.ctx, patience)
		defer cancel()
		_, _ = d.Call(ctx, op("CloseActiveSession", object{"sessionId": d.session.ID})) // the case may have ended it
		d.Close()
	})
	return d
}

// listen is logIn, and then waits out the backlog, so that what comes next is live.
func (t *trial) listen(u probe.User) *device {
	d := t.logIn(u)
	t.backlog(d)
	return d
}

// resume logs a session in on one more connection.
func (t *trial) resume(s probe.Session) *device {
	d := &device{Conn: t.dial(), session: s}
	t.must(d.Resume(t.patiently(), s))
	return d
}

// reconnect drops a device's connection and logs its session in again.
func (t *trial) reconnect(d *device) *device {
	d.Close()
	conn, err := probe.Dial(t.patiently(), t.url)
	t.must(err)
	d.Conn = conn
	t.must(d.Resume(t.patiently(), d.session))
	return d
}

// message returns a new message that carries the case's mark.
func (t *trial) message(from, to probe.User) probe.Message {
	t.messages++
	m := probe.NewMessage(from, to, "any bytes will do \x00\xff")
	m.Nonce = t.mark<<16 | t.messages
	return m
}

// oldMessage is message in format 1.0, which every SHiNE server reads.
func (t *trial) oldMessage(from, to probe.User) probe.Message {
	m := t.message(from, to)
	m.Format = envelope.Format10
	return m
}

// receipt returns a read receipt for m.
func (t *trial) receipt(m probe.Message) probe.Message {
	r := t.message(m.To, m.From)
	r.Receipt = true
	return r
}

// spelt returns m with both logins in another letter case.
func spelt(m probe.Message, change func(string) string) probe.Message {
	m.From.Login, m.To.Login = change(m.From.Login), change(m.To.Login)
	return m
}

// submit sends blocks with no login, and requires this outcome.
func (t *trial) submit(r probe.Request, outcome string) object {
	reply := t.ok(t.anonymous(), r)
	t.expect(reply, object{"outcome": outcome, "applied": outcome == "applied"})
	return reply
}

// apply submits requests in turn, and requires each to be applied.
func (t *trial) apply(requests ...probe.Request) {
	for _, r := range requests {
		t.submit(r, "applied")
	}
}

// arrives waits for a block, live or from the backlog.
func (t *trial) arrives(d *device, block []byte) probe.Frame {
	event, err := d.Arrival(t.patiently(), block)
	if err != nil {
		t.must(fmt.Errorf("%s did not reach %s: %w", describe(block), d.session.User.Login, err))
	}
	t.checkEvent(event)
	return event
}

// backlog waits for the end of a login's backlog, and returns its events that belong to this case.
func (t *trial) backlog(d *device) []probe.Frame {
	events, err := d.Backlog(t.patiently())
	if err != nil {
		t.must(fmt.Errorf("BacklogDrained: %w", err))
	}
	return slices.DeleteFunc(events, func(f probe.Frame) bool { return f.Payload.Number("nonce")>>16 != uint64(t.mark) })
}

// pending requires the backlog of a device that has just logged in to be these blocks, and no other of this case.
func (t *trial) pending(d *device, blocks ...[]byte) []probe.Frame {
	events := t.backlog(d)
	got, want := map[string]string{}, map[string]string{}
	for _, event := range events {
		block := event.Payload.Bytes("blobB64")
		got[string(block)] = describe(block)
	}
	for _, block := range blocks {
		want[string(block)] = describe(block)
	}
	t.require(maps.Equal(got, want), "the backlog of %s is [%.600s], want [%.600s]", d.session.User.Login, list(got), list(want))
	return events
}

// stored requires a new session of u to get these blocks, and no other of this case.
func (t *trial) stored(u probe.User, blocks ...[]byte) { t.pending(t.logIn(u), blocks...) }

func describe(block []byte) string {
	b, err := envelope.Parse(block)
	if err != nil {
		return fmt.Sprintf("a malformed block (%v)", err)
	}
	return fmt.Sprintf("type %d of message %d in version %d/%d with body %.20q", b.Type, b.Nonce&0xffff, b.RevisionTimeMs, b.ReencryptedAtMs, b.Body)
}

func list(descriptions map[string]string) string {
	return strings.Join(slices.Sorted(maps.Values(descriptions)), "; ")
}
