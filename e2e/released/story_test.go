package released

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// This is the story that every server's fixture holds. Its keys and times are fixed, so
// the tests can make each block again and compare it byte for byte.

// The fixtures name these addresses. A test listens on each before anything can dial it.
const (
	serverAddress = "127.0.0.1:18896"
	peerAddress   = "127.0.0.1:18897"
	memberAddress = "127.0.0.1:18898"
	serverURL     = "ws://" + serverAddress + "/ws"
	peerURL       = "ws://" + peerAddress + "/ws"
	memberURL     = "ws://" + memberAddress + "/ws"
)

var serverFlags = []string{"--public-url=" + serverURL, rig.PrivatePeers, rig.NoLimits}

// addresses are the relays at those addresses. The member is a server that has its users from the fixture's.
type addresses struct{ front, peer, member *rig.Relay }

func reserveAddresses(t *testing.T) addresses {
	return addresses{rig.StartRelayAt(t, serverAddress), rig.StartRelayAt(t, peerAddress), rig.StartRelayAt(t, memberAddress)}
}

func (a addresses) startMember(t *testing.T, flags ...string) {
	flags = append(flags, "--public-url="+memberURL, "--directory="+serverURL, rig.PrivatePeers)
	a.member.PointAt(rig.StartServer(t, flags...).Address)
}

var (
	alice, bob, carol = userNamed("Alice"), userNamed("bob"), userNamed("carol")

	attachment = fileOf(strings.Repeat("an attachment ", 200))
	unlisted   = fileOf("a file that no message lists")

	cleared      = message(1, "below the boundary")
	boundary     = message(2, "")
	acknowledged = message(3, "acknowledged")
	original     = message(4, "acknowledged, and then edited")
	edited       = original.Edit("edited after its ack")
	deleted      = message(5, "deleted by its sender")
	neverSent    = message(6, "deleted by its recipient before it came")
	withFile     = changed(message(7, "with a file"), func(m *probe.Message) { m.Format, m.Files = envelope.Format10, []probe.File{attachment} })
	alone        = message(8, "an incoming copy alone")
	receipt      = changed(message(9, "a receipt"), func(m *probe.Message) {
		m.From, m.To, m.Receipt, m.Format = bob, alice, true, envelope.FormatLegacy
	})
	forwarded = changed(message(10, "waiting for a peer"), func(m *probe.Message) { m.To, m.Files = carol, []probe.File{attachment} })

	deletions = [][]byte{boundary.Block(envelope.ConversationDeletedByTo), deleted.Block(envelope.MessageDeletedBySender), neverSent.Block(envelope.MessageDeletedByRecipient)}
	ofAlice   = append([][]byte{acknowledged.Outgoing(), edited.Outgoing(), withFile.Outgoing(), receipt.Incoming(), forwarded.Outgoing()}, deletions...)
	// owedToPhone is what bob's phone has not acknowledged. His laptop has acknowledged nothing.
	owedToPhone = append([][]byte{edited.Incoming(), withFile.Incoming(), alone.Incoming(), receipt.Outgoing()}, deletions...)
	ofBob       = append([][]byte{acknowledged.Incoming()}, owedToPhone...)
)

// devices is what the release chose at random, and a client would have kept.
type devices struct {
	Phone, Laptop, Closed probe.Session
	// Push is the subscription of a device of Alice's. Nothing is sent to it.
	Push store.Subscription
}

func userNamed(login string) probe.User {
	seed := sha256.Sum256([]byte(login))
	return probe.User{Login: login, Key: probe.Key(ed25519.NewKeyFromSeed(seed[:]))}
}

func fileOf(content string) probe.File {
	return probe.File{Hash: sha256.Sum256([]byte(content)), Size: uint64(len(content)), Bytes: []byte(content)}
}

func message(second uint64, body string) probe.Message {
	return probe.Message{From: alice, To: bob, TimeMs: 1_760_000_000_000 + 1000*second, Nonce: 7, Body: body}
}

func changed(m probe.Message, change func(*probe.Message)) probe.Message {
	change(&m)
	return m
}

// holdsTheStory checks all of a server's content as its users see it, and then lets the forward through.
func holdsTheStory(t *testing.T, server rig.Deployment, peerFront *rig.Relay, d devices) {
	url, web := serverURL, probe.HTTPOf(serverURL)
	c := rig.Dial(t, url)
	for u, servers := range map[*probe.User]string{&alice: "[]", &bob: "[]", &carol: "[" + peerURL + "]"} {
		found := c.Do(probe.Request{Op: "GetUser", Payload: probe.Object{"login": strings.ToUpper(u.Login)}})
		if found.Text("login") != u.Login || found.Text("clientKey") != u.Key.Text() || fmt.Sprint(found["accessServers"]) != servers {
			t.Errorf("the record of %s is %v", u.Login, found)
		}
	}
	sessions, err := server.OpenStore().Sessions(rig.Soon(t), "alice")
	rig.Must(t, err)
	if len(sessions) != 1 || sessions[0].Push == nil || *sessions[0].Push != d.Push {
		t.Errorf("Alice's sessions are %+v, want one that has the subscription %+v", sessions, d.Push)
	}

	resume(t, url, d.Laptop).HoldsExactly(ofBob...)
	phone := resume(t, url, d.Phone)
	phone.HoldsExactly(owedToPhone...)
	var listed []string
	for _, s := range phone.Do(probe.Request{Op: "ListSessions"}).Objects("sessions") {
		listed = append(listed, s.Text("sessionId"))
	}
	if len(listed) != 2 || !slices.Contains(listed, d.Phone.ID) || !slices.Contains(listed, d.Laptop.ID) {
		t.Errorf("bob's sessions are %q", listed)
	}
	c.Refused(probe.Request{Op: "SessionChallenge", Payload: probe.Object{"sessionId": d.Closed.ID}}, 422, "SESSION_NOT_FOUND")
	rig.LogIn(t, url, alice).HoldsExactly(ofAlice...)
	rig.LogIn(t, url, bob).HoldsExactly(ofBob...)
	serves(t, web, attachment)

	c.Submit(cleared.Pair(), "conversation_deleted")
	c.Submit(deleted.Pair(), "deleted")
	c.Submit(neverSent.Pair(), "deleted")
	c.Submit(original.Pair(), "stale")
	c.Submit(edited.Pair(), "duplicate")

	later := probe.NewMessage(alice, bob, "after the upgrade")
	c.Apply(later.Pair(), withFile.Delete(envelope.MessageDeletedBySender))
	phone.Receives(later.Incoming())
	resume(t, url, d.Phone).Receives(later.Incoming(), edited.Incoming())
	timed := probe.NewMessage(alice, bob, "disappears tomorrow")
	timed.ExpiresAtMs = timed.TimeMs + 24*60*60*1000
	c.Apply(timed.Pair())
	phone.Receives(timed.Incoming())
	server.Admin().Says("No faults found.", "verify", "--deep")

	peer := rig.NewServer(t, rig.Binary(t), "--public-url="+peerURL).Start()
	there := rig.Dial(t, peer.Direct())
	there.Do(alice.Add())
	there.Do(carol.Add(peerURL))
	there.NewSession(carol)
	peerFront.PointAt(peer.Address)
	server.Admin().Says("Resumed", "retry")
	there.Receives(forwarded.Incoming())
	serves(t, probe.HTTPOf(peer.Direct()), attachment)
}

func resume(t *testing.T, url string, s probe.Session) rig.Client {
	t.Helper()
	c := rig.Dial(t, url)
	nonce := c.Do(probe.Request{Op: "SessionChallenge", Payload: probe.Object{"sessionId": s.ID}}).Text("nonce")
	if got := c.Do(s.Login(nonce, nil)).Text("storagePwd"); got != s.StoragePwd {
		t.Errorf("the storagePwd of %s is %q, want %q", s.ID, got, s.StoragePwd)
	}
	return c
}

func serves(t *testing.T, web probe.HTTP, f probe.File) {
	t.Helper()
	answer, err := web.Download(rig.Soon(t), f.Hash)
	rig.Must(t, err)
	if !bytes.Equal(answer.Body, f.Bytes) {
		t.Errorf("%s answers %d %.80q for the file %.20q", web, answer.Status, answer.Body, f.Bytes)
	}
}
