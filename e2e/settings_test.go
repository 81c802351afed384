package e2e

import (
	"testing"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// What the black-box suite cannot reach with a URL alone.

func getUser(u probe.User) probe.Request {
	return probe.Request{Op: "GetUser", Payload: probe.Object{"login": u.Login}}
}

func TestClosedRegistration(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		c, u := dial(t, start(t, registration("closed")).URL()), probe.NewUser("alice-")
		c.refused(u.Add(), 403, "REGISTRATION_CLOSED")
		if c.do(getUser(u)).Bool("exists") {
			t.Error("the refused user exists")
		}
	})
}

func TestUsersFromSolana(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		node := solanatest.Start(t)
		url := start(t, federated(node, ownUsersOnly)...).URL()
		c, elsewhere := dial(t, url), startRelay(t).url()
		alice, bob, carol := onChain(node, "Alice", url), onChain(node, "bob", elsewhere), onChain(node, "carol")

		// With a directory, registration is closed. Logging in and submitting import users.
		c.refused(probe.NewUser("mallory-").Add(), 403, "REGISTRATION_CLOSED")
		logIn(t, url, alice).holdsExactly()
		c.apply(probe.NewMessage(alice, bob, "out").Pair(), probe.NewMessage(bob, alice, "in").Alone())
		if found := c.do(getUser(carol)); found.Text("clientKey") != carol.Key.Text() {
			t.Errorf("GetUser gave %v", found)
		}

		// NOT_OUR_USER comes after USER_NOT_FOUND and before BAD_SIGNATURE.
		foreign := probe.NewMessage(bob, carol, "none of this server's business")
		foreign.From.Key = probe.NewKey()
		for _, r := range []probe.Request{foreign.Pair(), foreign.Alone(), foreign.Delete(6), foreign.Delete(7)} {
			c.refused(r, 403, "NOT_OUR_USER")
		}
		c.refused(probe.NewMessage(bob, probe.NewUser("nobody-"), "hello").Pair(), 404, "USER_NOT_FOUND")

		// An outage is never "no such user", and those who are cached carry on.
		dave := onChain(node, "dave", url)
		node.SetDown(true)
		first := probe.NewMessage(dave, alice, "hello").Pair()
		for _, r := range []probe.Request{getUser(dave), {Op: "AuthChallenge", Payload: getUser(dave).Payload}, first} {
			c.refused(r, 503, "DIRECTORY_UNAVAILABLE")
		}
		c.apply(probe.NewMessage(alice, bob, "still here").Pair())
		node.SetDown(false)
		eventually(t, "the directory is used again", func() bool {
			_, err := c.Do(soon(t), first)
			return err == nil
		})
	})
}

func TestAnotherServerAsTheDirectory(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		hub := startServer(t, privatePeers)
		leaf := start(t, directory(hub.URL()), privatePeers)
		atHub := dial(t, hub.URL())
		alice, bob, carol := atHub.register("alice", hub.URL()), atHub.register("bob", leaf.URL()), atHub.register("carol")
		atHub.newSession(alice)
		atLeaf := logIn(t, leaf.URL(), bob)

		there, back := probe.NewMessage(alice, bob, "there"), probe.NewMessage(bob, alice, "and back")
		atHub.apply(there.Pair())
		atLeaf.apply(back.Pair())
		atLeaf.receives(there.Incoming())
		atHub.receives(back.Incoming())

		atLeaf.refused(probe.NewUser("mallory-").Add(), 403, "REGISTRATION_CLOSED")
		hub.stop()
		atLeaf.refused(getUser(carol), 503, "DIRECTORY_UNAVAILABLE")
	})
}

func TestSignerRateLimit(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		const burst = 50
		h := start(t, rateLimit(1))
		c := dial(t, h.URL())
		alice, bob := c.register("alice"), c.register("bob")
		first := probe.NewMessage(alice, bob, "first").Alone()
		c.apply(first)
		c.flood(burst+5, func(int) probe.Request { return first }) // duplicates cost nothing

		applied := 1
		var refused probe.Request
		eventually(t, "a request is refused", func() bool {
			refused = probe.NewMessage(alice, bob, "more").Alone()
			reply, err := c.Call(soon(t), refused)
			must(t, err)
			if reply.Status == 429 && reply.Code == "RATE_LIMITED" {
				return true
			}
			must(t, reply.Err())
			applied++
			return false
		})
		if applied < burst {
			t.Errorf("refused after %d requests, within the burst of %d", applied, burst)
		}
		if stored := len(records(t, h.openStore())); stored != applied {
			t.Errorf("%d messages were applied, and %d are stored", applied, stored)
		}
		c.apply(probe.NewMessage(bob, alice, "another signer").Pair())
		eventually(t, "the refused request is taken", func() bool {
			_, err := c.Do(soon(t), refused)
			return err == nil
		})
	})
}

func TestPushGoesToADeviceWithNoConnection(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		phone := pushtest.Start(t).Subscribe()
		h := start(t, privatePeers)
		c := dial(t, h.URL())
		alice, bob := c.register("alice"), c.register("bob")
		device := dial(t, h.URL())
		session, token := device.newSession(bob), phone.Token()
		device.do(probe.Request{Op: "UpsertPushToken", Payload: probe.Object{
			"endpoint": token.Endpoint, "p256dhKey": token.P256dhKey, "authKey": token.AuthKey,
		}})
		device.Close()

		// The server learns of the closed connection in its own time.
		var m probe.Message
		eventually(t, "a reply counts a push", func() bool {
			m = probe.NewMessage(alice, bob, "wake up")
			return c.submit(m.Pair(), "applied").Number("deliveredWebPushSessions") == 1
		})
		eventually(t, "the push arrives", func() bool {
			for _, n := range phone.Notices() {
				if n.MessageKey == m.Key(1) && n.FromLogin == alice.Login && n.TimeMs == m.TimeMs {
					return true
				}
			}
			return false
		})

		receipt, other := probe.NewMessage(alice, bob, "read"), probe.NewMessage(alice, bob, "never sent")
		receipt.Receipt = true
		edit := m.Edit("edited")
		for _, r := range []probe.Request{edit.Pair(), receipt.Pair(), other.Delete(5)} {
			if reply := c.submit(r, "applied"); reply.Number("deliveredWebPushSessions") != 0 {
				t.Errorf("%s queued a push: %v", r.Op, reply)
			}
		}
		device = dial(t, h.URL())
		must(t, device.Resume(soon(t), session))
		device.receives(edit.Incoming())
	})
}

func TestPrivatePeersAreRefusedByDefault(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		h, peer := start(t), startRelay(t)
		c, data := dial(t, h.URL()), h.openStore()
		c.apply(probe.NewMessage(c.register("alice"), c.register("bob", peer.url()), "hello").Pair())
		eventually(t, "the forward has failed", func() bool {
			job := jobs(t, data)[0]
			backoff, err := data.Backoff(soon(t), job.Lane)
			must(t, err)
			return job.LastError != "" || backoff.LastError != ""
		})
		if n := peer.dials.Load(); n > 0 {
			t.Errorf("a peer on loopback was dialled %d times", n)
		}
	})
}
