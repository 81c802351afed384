package check

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

type object = probe.Object

func op(name string, payload object) probe.Request { return probe.Request{Op: name, Payload: payload} }

// trial is one run of one case. Its methods end the case at the first failure,
// so only the case's own goroutine may call them.
type trial struct {
	*target
	ctx context.Context
	// step says what the case is doing, for its failure.
	step string
	// mark is the upper half of every nonce of this case, which tells its blocks from those of others.
	mark     uint32
	messages uint32
	anon     *probe.Conn
	cleanups []func()
}

type failure struct{ error }

func newTrial(ctx context.Context, s *target, index int) *trial {
	return &trial{target: s, ctx: ctx, mark: 0x8000 + uint32(index)}
}

func (t *trial) try(c Case) (err error) {
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
		switch caught := recover().(type) {
		case nil:
		case failure:
			err = caught.error
		default:
			panic(caught)
		}
	}()
	if c.Feature != "" && t.info.Text("httpUrl") == "" {
		return ErrNotOffered
	}
	c.run(t)
	return nil
}

func (t *trial) must(err error) {
	if err == nil {
		return
	}
	if t.step != "" {
		err = fmt.Errorf("%s: %w", t.step, err)
	}
	panic(failure{err})
}

// require fails the case unless ok. A server's text belongs under %q.
func (t *trial) require(ok bool, format string, args ...any) {
	if !ok {
		t.must(fmt.Errorf(format, args...))
	}
}

// expect requires got to have want's fields, with the same JSON values. Nil means absent.
func (t *trial) expect(got, want object) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		g, w := spell(got[name]), spell(want[name])
		t.require(g == w, "%s is %.200s, want %.200s, in %.400s", name, g, w, spell(got))
	}
}

// expectFields requires got to have these fields, each of type V.
func expectFields[V any](t *trial, got object, names ...string) {
	for _, name := range names {
		_, ok := got[name].(V)
		t.require(ok, "%s is missing or of the wrong type in %.400s", name, spell(got))
	}
}

// expectRecent requires a field to be a time within 5 minutes of now.
func (t *trial) expectRecent(got object, name string) {
	off := time.Since(time.UnixMilli(int64(got.Number(name)))).Abs()
	t.require(off < 5*time.Minute, "%s is %.40s, which is not about now in Unix milliseconds", name, spell(got[name]))
}

func spell(value any) string {
	text, _ := json.Marshal(value) // cases and servers give only JSON values
	return string(text)
}

// patiently returns the context for one reply or event.
func (t *trial) patiently() context.Context {
	ctx, cancel := context.WithTimeoutCause(t.ctx, patience, fmt.Errorf("nothing came in %v", patience))
	t.cleanups = append(t.cleanups, cancel)
	return ctx
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		t.must(t.ctx.Err())
	}
}

// eventually waits for what a server may do late. what completes the sentence "waited until".
func (t *trial) eventually(what string, done func() bool) {
	for deadline := time.Now().Add(longestLag); !done(); t.sleep(time.Second) {
		t.require(time.Now().Before(deadline), "waited %v until %s", longestLag, what)
	}
}

func (t *trial) dial() *probe.Conn {
	conn, err := probe.Dial(t.patiently(), t.url)
	t.must(err)
	t.cleanups = append(t.cleanups, conn.Close)
	return conn
}

// anonymous returns the case's connection that never logs in.
func (t *trial) anonymous() *probe.Conn {
	if t.anon == nil {
		t.anon = t.dial()
	}
	return t.anon
}

// caller is a connection, or /rpc.
type caller interface {
	Call(context.Context, probe.Request) (probe.Frame, error)
}

// call returns a reply, having checked what all replies have in common.
func (t *trial) call(c caller, r probe.Request) probe.Frame {
	if r.Op == "AddUser" && r.Payload["invite"] == nil && t.invite != "" {
		r = r.With(object{"invite": t.invite})
	}
	reply, err := c.Call(t.patiently(), r)
	if err != nil {
		t.must(fmt.Errorf("%s: %w", r.Op, err))
	}
	t.expect(reply.Whole, object{"op": r.Op})
	t.checkReply(reply)
	return reply
}

func (t *trial) checkReply(reply probe.Frame) {
	t.expect(reply.Whole, object{"ok": reply.Status == 200})
	expectFields[map[string]any](t, reply.Whole, "payload")
	if reply.Status != 200 {
		expectFields[string](t, reply.Whole, "error", "message")
	}
}

// ok returns the payload of a request that must succeed.
func (t *trial) ok(c caller, r probe.Request) object {
	reply := t.call(c, r)
	t.must(reply.Err())
	return reply.Payload
}

// refused requires this very refusal.
func (t *trial) refused(c caller, r probe.Request, status int, code string) probe.Frame {
	reply := t.call(c, r)
	t.expectRefusal(reply, status, code)
	return reply
}

func (t *trial) expectRefusal(reply probe.Frame, status int, code string) {
	t.require(reply.Status == status && reply.Code == code, "%.40q was answered %d %.40q (%.200q), want %d %q",
		reply.Op, reply.Status, reply.Code, reply.Whole.Text("message"), status, code)
}

// event waits for an event by its op.
func (t *trial) event(c *probe.Conn, name string) probe.Frame {
	event, err := c.Next(t.patiently(), func(f probe.Frame) bool { return f.Op == name })
	if err != nil {
		t.must(fmt.Errorf("%s: %w", name, err))
	}
	t.checkEvent(event)
	return event
}

func (t *trial) checkEvent(event probe.Frame) {
	t.expect(event.Whole, object{"status": 200, "ok": true, "event": true})
	t.require(event.Whole.Text("requestId") != "", "the event %.40q has no requestId", event.Op)
	expectFields[map[string]any](t, event.Whole, "payload")
}

// ended waits for the server to end a connection, and returns why it ended.
func (t *trial) ended(c *probe.Conn) error {
	select {
	case <-c.Done():
	case <-t.patiently().Done():
	}
	t.require(c.Err() != nil, "the server did not end the connection")
	return c.Err()
}

// atOnce sends requests without waiting between them, and returns the replies in the same order.
func (t *trial) atOnce(c caller, requests []probe.Request) []probe.Frame {
	ctx, replies := t.patiently(), make([]probe.Frame, len(requests))
	var calls errgroup.Group
	calls.SetLimit(8)
	for i, r := range requests {
		calls.Go(func() (err error) {
			replies[i], err = c.Call(ctx, r)
			return err
		})
	}
	t.must(calls.Wait())
	return replies
}

// allOK is atOnce for requests that must succeed.
func (t *trial) allOK(requests []probe.Request) {
	for _, reply := range t.atOnce(t.anonymous(), requests) {
		t.must(reply.Err())
	}
}
