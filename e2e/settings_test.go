package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

// What the black-box suite cannot reach with a URL alone.

func getUser(u probe.User) probe.Request {
	return probe.Request{Op: "GetUser", Payload: probe.Object{"login": u.Login}}
}

func TestClosedRegistration(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c, u := rig.Dial(t, start(t, "--registration=closed").URL()), probe.NewUser("alice-")
		c.Refused(u.Add(), 403, "REGISTRATION_CLOSED")
		if c.Do(getUser(u)).Bool("exists") {
			t.Error("the refused user exists")
		}
		c.Refused(probe.Request{Op: "SearchUsers", Payload: probe.Object{"prefix": "a"}}, 422, "NOT_AUTHENTICATED")
	})
}

func TestAPublicServerIsClosedAndInvitesItsFirstUser(t *testing.T) {
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t), "--public-url=chat.example", "--retention=6mo").Start()
	link := regexp.MustCompile(`https://chat\.example/#invite=(\w+)`)
	rig.Eventually(t, "the invitation is printed", func() bool { return link.MatchString(s.Log.String()) })
	if !strings.Contains(s.Log.String(), "older than 186 days") {
		t.Errorf("the log does not name the retention:\n%s", s.Log)
	}
	c, invite := rig.Dial(t, s.Direct()), probe.Object{"invite": link.FindStringSubmatch(s.Log.String())[1]}
	c.Refused(probe.NewUser("mallory-").Add(), 403, "REGISTRATION_CLOSED")
	c.Refused(probe.User{Login: "Admin", Key: probe.NewKey()}.Add().With(invite), 409, "USER_ALREADY_EXISTS")
	c.Do(probe.NewUser("alice-").Add().With(invite))
	s.Admin().Exits(0, `^$`, "invite", "first", "--server=chat.example")
	if !strings.Contains(s.Log.String(), "--registration open") {
		t.Errorf("the log does not say how to open the server:\n%s", s.Log)
	}
	s.Admin().Says("Added admin", "user", "add", "admin", probe.NewKey().Text())
}

func TestTheOperatorSeesWhoJoinedWithWhichInvitation(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t, "--registration=closed")
		s.Admin().Says("Added", "user", "add", "Alice", probe.NewKey().Text())
		s.Admin().Fails("must be a user of this server", "invite", "--inviter=nobody")
		s.Admin().Fails("one line", "invite", "--label=two\nlines")
		link := s.Admin().Exits(0, "&chat=Alice", "invite", "--server", s.URL(), "--inviter=alice", "--label=Боб с работы", "--uses=2")
		code, _, err := wire.TypedInvite(link)
		if err != nil || wire.Inviter(link) != "Alice" {
			t.Fatalf("%q names the inviter %q: %v", link, wire.Inviter(link), err)
		}
		rig.Dial(t, s.URL()).Do(probe.User{Login: "bob", Key: probe.NewKey()}.Add().With(probe.Object{"invite": code}))

		export, copied := filepath.Join(t.TempDir(), "export"), rig.Admin(t, "SHINEDM_DATA="+t.TempDir())
		s.Admin().Says("Exported", "export", export)
		copied.Says("The export is from", "import", export)
		for _, admin := range []rig.Command{s.Admin(), copied} {
			admin.Exits(0, `Alice .* -\nbob .* [0-9a-f]{10} Боб с работы \(from Alice\)\n`, "user", "list")
			admin.Exits(0, ` 1 .* Боб с работы \(from Alice\)\n`, "invite", "list")
		}
	})
}

func TestAPrivateAuthorityIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	private := httptest.NewUnstartedServer(http.NotFoundHandler())
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	defer private.Close()
	rig.CLI(t).Fails("SSL_CERT_FILE", "register", "alice", "--server", private.URL, "--retry-for=0")
}

func TestEmptyVariablesAreUnset(t *testing.T) {
	t.Parallel()
	command := rig.CLI(t)
	help := command.Says("SHINEDM_RETENTION", "serve", "--help") + command.Says("SHINEDM_RETRY_FOR", "chats", "--help")
	for _, name := range regexp.MustCompile(`SHINEDM_[A-Z_]+`).FindAllString(help, -1) {
		command.Env = append(command.Env, name+"=")
	}
	// Each fails for a reason that comes after all settings are read.
	command.Fails("--trusted-proxy", "serve", "--trusted-proxy=nginx")
	command.Fails("register", "chats")
}

// The mock stands in for another program, with records in format 2, and for a node that goes down.
func TestUsersFromSolana(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := solanatest.Start(t)
		url := start(t, node.Flags(rig.PrivatePeers, rig.NoLimits, "--serve=own-users")...).URL()
		c, elsewhere := rig.Dial(t, url), rig.StartRelay(t).URL()
		alice, bob, carol := node.NewUser("Alice", url), node.NewUser("bob", elsewhere), node.NewUser("carol")

		// With a directory, registration is closed. Logging in and submitting import users.
		c.Refused(probe.NewUser("mallory-").Add(), 403, "REGISTRATION_CLOSED")
		rig.LogIn(t, url, alice).HoldsExactly()
		c.Apply(probe.NewMessage(alice, bob, "out").Pair(), probe.NewMessage(bob, alice, "in").Alone())
		if found := c.Do(getUser(carol)); found.Text("clientKey") != carol.Key.Text() {
			t.Errorf("GetUser gave %v", found)
		}

		// NOT_OUR_USER comes after USER_NOT_FOUND and before BAD_SIGNATURE.
		foreign := probe.NewMessage(bob, carol, "none of this server's business")
		foreign.From.Key = probe.NewKey()
		for _, r := range []probe.Request{foreign.Pair(), foreign.Alone(), foreign.Delete(6), foreign.Delete(7)} {
			c.Refused(r, 403, "NOT_OUR_USER")
		}
		c.Refused(probe.NewMessage(bob, probe.NewUser("nobody-"), "hello").Pair(), 404, "USER_NOT_FOUND")

		// An outage is never "no such user", and those who are cached carry on.
		dave := node.NewUser("dave", url)
		node.SetDown(true)
		first := probe.NewMessage(dave, alice, "hello").Pair()
		for _, r := range []probe.Request{getUser(dave), {Op: "AuthChallenge", Payload: getUser(dave).Payload}, first} {
			c.Refused(r, 503, "DIRECTORY_UNAVAILABLE")
		}
		c.Apply(probe.NewMessage(alice, bob, "still here").Pair())
		node.SetDown(false)
		rig.Eventually(t, "the directory is used again", func() bool {
			_, err := c.Conn.Do(rig.Soon(t), first)
			return err == nil
		})
	})
}

func TestAnotherServerAsTheDirectory(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		hub := rig.StartServer(t, rig.PrivatePeers)
		leaf := start(t, "--directory="+hub.URL(), rig.PrivatePeers)
		atHub := rig.Dial(t, hub.URL())
		alice, bob, carol := atHub.Register("alice", hub.URL()), atHub.Register("bob", leaf.URL()), atHub.Register("carol")
		atHub.NewSession(alice)
		atLeaf := rig.LogIn(t, leaf.URL(), bob)

		there, back := probe.NewMessage(alice, bob, "there"), probe.NewMessage(bob, alice, "and back")
		atHub.Apply(there.Pair())
		atLeaf.Apply(back.Pair())
		atLeaf.Receives(there.Incoming())
		atHub.Receives(back.Incoming())

		atLeaf.Refused(probe.NewUser("mallory-").Add(), 403, "REGISTRATION_CLOSED")
		hub.Stop()
		atLeaf.Refused(getUser(carol), 503, "DIRECTORY_UNAVAILABLE")
	})
}

func TestSignerRateLimit(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		const burst = 50
		h := start(t, "--rate-limit=1")
		c := rig.Dial(t, h.URL())
		alice, bob := c.Register("alice"), c.Register("bob")
		first := probe.NewMessage(alice, bob, "first").Alone()
		c.Apply(first)
		c.Flood(burst+5, func(int) probe.Request { return first }) // duplicates cost nothing

		applied := 1
		var refused probe.Request
		rig.Eventually(t, "a request is refused", func() bool {
			refused = probe.NewMessage(alice, bob, "more").Alone()
			reply, err := c.Call(rig.Soon(t), refused)
			rig.Must(t, err)
			if reply.Status == 429 && reply.Code == "RATE_LIMITED" {
				return true
			}
			rig.Must(t, reply.Err())
			applied++
			return false
		})
		if applied < burst {
			t.Errorf("refused after %d requests, within the burst of %d", applied, burst)
		}
		if stored := len(rig.Records(t, h.OpenStore())); stored != applied {
			t.Errorf("%d messages were applied, and %d are stored", applied, stored)
		}
		c.Apply(probe.NewMessage(bob, alice, "another signer").Pair())
		rig.Eventually(t, "the refused request is taken", func() bool {
			_, err := c.Conn.Do(rig.Soon(t), refused)
			return err == nil
		})
	})
}

func TestPushGoesToADeviceWithNoConnection(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		phone := pushtest.Start(t).Subscribe()
		h := start(t, rig.PrivatePeers)
		c := rig.Dial(t, h.URL())
		alice, bob := c.Register("alice"), c.Register("bob")
		device := rig.Dial(t, h.URL())
		session, token := device.NewSession(bob), phone.Token()
		device.Do(probe.Request{Op: "UpsertPushToken", Payload: probe.Object{
			"endpoint": token.Endpoint, "p256dhKey": token.P256dhKey, "authKey": token.AuthKey,
		}})
		device.Close()

		// The server learns of the closed connection in its own time.
		var m probe.Message
		rig.Eventually(t, "a reply counts a push", func() bool {
			m = probe.NewMessage(alice, bob, "wake up")
			return c.Submit(m.Pair(), "applied").Number("deliveredWebPushSessions") == 1
		})
		rig.Eventually(t, "the push arrives", func() bool {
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
			if reply := c.Submit(r, "applied"); reply.Number("deliveredWebPushSessions") != 0 {
				t.Errorf("%s queued a push: %v", r.Op, reply)
			}
		}
		device = rig.Dial(t, h.URL())
		rig.Must(t, device.Resume(rig.Soon(t), session))
		device.Receives(edit.Incoming())
	})
}

func TestPrivatePeersAreRefusedByDefault(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		h, peer := start(t), rig.StartRelay(t)
		c, data := rig.Dial(t, h.URL()), h.OpenStore()
		c.Apply(probe.NewMessage(c.Register("alice"), c.Register("bob", peer.URL()), "hello").Pair())
		rig.Eventually(t, "the forward has failed", func() bool {
			job := rig.Jobs(t, data)[0]
			backoff, err := data.Backoff(rig.Soon(t), job.Lane)
			rig.Must(t, err)
			return job.LastError != "" || backoff.LastError != ""
		})
		if n := peer.Dials.Load(); n > 0 {
			t.Errorf("a peer on loopback was dialled %d times", n)
		}
	})
}
