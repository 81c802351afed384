package rig

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Client is a connection whose failures end the test. The methods of its Conn return errors instead.
type Client struct {
	*probe.Conn
	t testing.TB
}

// Dial connects without logging in.
func Dial(t testing.TB, url string) Client { return DialFunc(t, url, nil) }

// DialFunc is Dial with a function that takes the events.
func DialFunc(t testing.TB, url string, onEvent func(probe.Frame)) Client {
	t.Helper()
	conn, err := probe.DialFunc(Soon(t), url, onEvent)
	Must(t, err)
	t.Cleanup(conn.Close)
	return Client{conn, t}
}

// LogIn connects as a new device of u.
func LogIn(t testing.TB, url string, u probe.User) Client {
	t.Helper()
	c := Dial(t, url)
	c.NewSession(u)
	return c
}

// NewSession logs in as a new device of u.
func (c Client) NewSession(u probe.User) probe.Session {
	c.t.Helper()
	session, err := c.LogIn(Soon(c.t), u)
	Must(c.t, err)
	return session
}

// Register adds a user whose login begins with name.
func (c Client) Register(name string, accessServers ...string) probe.User {
	c.t.Helper()
	u, err := c.Conn.Register(Soon(c.t), name+"-", accessServers...)
	Must(c.t, err)
	return u
}

// Do requires a request to succeed, and returns the payload of its reply.
func (c Client) Do(r probe.Request) probe.Object {
	c.t.Helper()
	payload, err := c.Conn.Do(Soon(c.t), r)
	Must(c.t, err)
	return payload
}

// Submit requires a request to have this outcome.
func (c Client) Submit(r probe.Request, outcome string) probe.Object {
	c.t.Helper()
	payload := c.Do(r)
	if got := payload.Text("outcome"); got != outcome {
		c.t.Fatalf("%s of %s is %s, want %s", r.Op, payload.Text("baseKey"), got, outcome)
	}
	return payload
}

// Apply requires each request to have the outcome "applied".
func (c Client) Apply(requests ...probe.Request) {
	c.t.Helper()
	for _, r := range requests {
		c.Submit(r, "applied")
	}
}

// Flood sends n requests, several at a time, and requires a 200 for each.
func (c Client) Flood(n int, request func(i int) probe.Request) {
	c.t.Helper()
	Load(c.t, n, 16, func(i int) error {
		_, err := c.Conn.Do(Soon(c.t), request(i))
		return err
	})
}

// Refused requires a request to be refused with this status and code.
func (c Client) Refused(r probe.Request, status int, code string) {
	c.t.Helper()
	reply, err := c.Call(Soon(c.t), r)
	Must(c.t, err)
	if reply.Status != status || reply.Code != code {
		c.t.Fatalf("%s was answered %v, want %d %s", r.Op, reply.Whole, status, code)
	}
}

// ComesToAnswer sends new messages between two users until one is answered with this status.
func (c Client) ComesToAnswer(status int, from, to probe.User) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprint("a message is answered ", status), func() bool {
		reply, err := c.Call(Soon(c.t), probe.NewMessage(from, to, "once more").Pair())
		return err == nil && reply.Status == status
	})
}

// Receives waits until each of these blocks has arrived.
func (c Client) Receives(blocks ...[]byte) {
	c.t.Helper()
	for _, block := range blocks {
		if _, err := c.Arrival(Soon(c.t), block); err != nil {
			c.t.Fatalf("%.120q did not arrive: %v", block, err)
		}
	}
}

// Backlog returns a login's backlog: each block by its messageKey.
func (c Client) Backlog() map[string]string {
	c.t.Helper()
	events, err := c.Conn.Backlog(Soon(c.t))
	Must(c.t, err)
	blocks := map[string]string{}
	for _, event := range events {
		blocks[event.Payload.Text("messageKey")] = string(event.Payload.Bytes("blobB64"))
	}
	return blocks
}

// HoldsExactly requires a login's backlog to be these blocks.
func (c Client) HoldsExactly(blocks ...[]byte) {
	c.t.Helper()
	var got [][]byte
	for _, block := range c.Backlog() {
		got = append(got, []byte(block))
	}
	SameBlocks(c.t, "the backlog", got, blocks)
}

// SameBlocks compares two lists of blocks in any order, and names each that is only in one.
func SameBlocks(t testing.TB, where string, got, want [][]byte) {
	t.Helper()
	surplus := map[string]int{}
	for _, raw := range got {
		surplus[string(raw)]++
	}
	for _, raw := range want {
		surplus[string(raw)]--
	}
	for raw, count := range surplus {
		if count < 0 {
			t.Errorf("%s lacks %s", where, Describe([]byte(raw)))
		} else if count > 0 {
			t.Errorf("%s should not have %s", where, Describe([]byte(raw)))
		}
	}
}

// Describe names a block in a test's failure.
func Describe(raw []byte) string {
	b, err := envelope.Parse(raw)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s, revision %d, %.60q", b.Key(), b.RevisionTimeMs, b.Body)
}

// Blocks returns every block that a store holds.
func Blocks(t testing.TB, s store.Store) (all [][]byte) {
	t.Helper()
	for _, r := range Records(t, s) {
		all = append(all, store.Raw(r.Incoming), store.Raw(r.Outgoing), store.Raw(r.Deletion))
	}
	return slices.DeleteFunc(all, func(raw []byte) bool { return raw == nil })
}

// Jobs returns the work that a store's outbox holds, but for what is set for a later time, as an erasure is.
func Jobs(t testing.TB, s store.Store) (all []store.Job) {
	t.Helper()
	lanes, err := s.Lanes(Soon(t))
	Must(t, err)
	for _, lane := range lanes {
		some, err := s.Jobs(Soon(t), lane, store.Job{}, 10_000)
		Must(t, err)
		for _, job := range some {
			if !lane.WaitsForDays() || job.DueMs == store.Parked || job.DueMs <= time.Now().UnixMilli() {
				all = append(all, job)
			}
		}
	}
	return all
}

// Records returns all the records that a store holds.
func Records(t testing.TB, s store.Store) map[store.Key]store.Record {
	t.Helper()
	all := map[store.Key]store.Record{}
	Must(t, s.EachRecord(Soon(t), func(key store.Key, record store.Record) error {
		all[key] = record
		return nil
	}))
	return all
}
