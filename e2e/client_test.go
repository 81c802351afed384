package e2e

import (
	"maps"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store"
)

// client is a connection whose failures end the test.
type client struct {
	*probe.Conn
	t *testing.T
}

func dial(t *testing.T, url string) client { return dialFunc(t, url, nil) }

func dialFunc(t *testing.T, url string, onEvent func(probe.Frame)) client {
	t.Helper()
	conn, err := probe.DialFunc(soon(t), url, onEvent)
	must(t, err)
	t.Cleanup(conn.Close)
	return client{conn, t}
}

// logIn connects as a new device of u.
func logIn(t *testing.T, url string, u probe.User) client {
	t.Helper()
	c := dial(t, url)
	c.newSession(u)
	return c
}

// onChain returns a new user whose record is on node.
func onChain(node *solanatest.Node, name string, accessServers ...string) probe.User {
	u := probe.NewUser(name + "-")
	node.Add(u.Login, u.Key.Public(), accessServers...)
	return u
}

func (c client) newSession(u probe.User) probe.Session {
	c.t.Helper()
	session, err := c.LogIn(soon(c.t), u)
	must(c.t, err)
	return session
}

func (c client) register(name string, accessServers ...string) probe.User {
	c.t.Helper()
	u, err := c.Register(soon(c.t), name+"-", accessServers...)
	must(c.t, err)
	return u
}

func (c client) do(r probe.Request) probe.Object {
	c.t.Helper()
	payload, err := c.Do(soon(c.t), r)
	must(c.t, err)
	return payload
}

// submit requires a request to have this outcome.
func (c client) submit(r probe.Request, outcome string) probe.Object {
	c.t.Helper()
	payload := c.do(r)
	if got := payload.Text("outcome"); got != outcome {
		c.t.Fatalf("%s of %s is %s, want %s", r.Op, payload.Text("baseKey"), got, outcome)
	}
	return payload
}

func (c client) apply(requests ...probe.Request) {
	c.t.Helper()
	for _, r := range requests {
		c.submit(r, "applied")
	}
}

// flood sends n requests, several at a time, and requires a 200 for each.
func (c client) flood(n int, request func(i int) probe.Request) {
	c.t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			_, err := c.Do(soon(c.t), request(i))
			return err
		})
	}
	must(c.t, group.Wait())
}

func (c client) refused(r probe.Request, status int, code string) {
	c.t.Helper()
	reply, err := c.Call(soon(c.t), r)
	must(c.t, err)
	if reply.Status != status || reply.Code != code {
		c.t.Fatalf("%s was answered %v, want %d %s", r.Op, reply.Whole, status, code)
	}
}

func (c client) receives(blocks ...[]byte) {
	c.t.Helper()
	for _, block := range blocks {
		if _, err := c.Arrival(soon(c.t), block); err != nil {
			c.t.Fatalf("%.120q did not arrive: %v", block, err)
		}
	}
}

// backlog returns a login's backlog: each block by its messageKey.
func (c client) backlog() map[string]string {
	c.t.Helper()
	events, err := c.Backlog(soon(c.t))
	must(c.t, err)
	blocks := map[string]string{}
	for _, event := range events {
		blocks[event.Payload.Text("messageKey")] = string(event.Payload.Bytes("blobB64"))
	}
	return blocks
}

// holdsExactly requires a login's backlog to be these blocks.
func (c client) holdsExactly(blocks ...[]byte) {
	c.t.Helper()
	got := c.backlog()
	want := make([]string, len(blocks))
	for i, block := range blocks {
		want[i] = string(block)
	}
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(maps.Values(got)), want) {
		c.t.Errorf("the backlog is %q, want these %d blocks: %.120q", slices.Sorted(maps.Keys(got)), len(want), want)
	}
}

// jobs returns all the work that a store's outbox holds.
func jobs(t *testing.T, s store.Store) (all []store.Job) {
	t.Helper()
	lanes, err := s.Lanes(soon(t))
	must(t, err)
	for _, lane := range lanes {
		some, err := s.Jobs(soon(t), lane, store.Job{}, 10_000)
		must(t, err)
		all = append(all, some...)
	}
	return all
}

func records(t *testing.T, s store.Store) map[store.Key]store.Record {
	t.Helper()
	all := map[store.Key]store.Record{}
	must(t, s.EachRecord(soon(t), func(key store.Key, record store.Record) error {
		all[key] = record
		return nil
	}))
	return all
}
