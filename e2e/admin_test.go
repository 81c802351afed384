package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	sdk "github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func peersOf(t *testing.T, operator rig.Command) (peers []admin.Peer) {
	t.Helper()
	rig.Must(t, json.Unmarshal([]byte(operator.Says("[", "peers", "--json")), &peers))
	return peers
}

func TestADeviceResumesAfterAMoveBetweenDeployments(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	binary, lambda, last := rig.StartServer(t, rig.PrivatePeers), rig.StartStack(t, rig.PrivatePeers), rig.StartServer(t, rig.PrivatePeers)
	peer := rig.NewServer(t, rig.Binary(t)) // down until the end
	c := rig.Dial(t, binary.URL())
	alice, bob, carol := c.Register("Alice"), c.Register("bob"), c.Register("carol", peer.URL())
	phone := rig.Dial(t, binary.URL())
	session := phone.NewSession(bob)
	acknowledge := func(blocks ...[]byte) {
		for _, block := range blocks {
			event, err := phone.Arrival(rig.Soon(t), block)
			rig.Must(t, err)
			phone.Do(probe.Ack(event))
		}
	}
	resume := func(h rig.Deployment, pending ...[]byte) {
		t.Helper()
		phone = rig.Dial(t, h.URL())
		rig.Must(t, phone.Resume(rig.Soon(t), session))
		phone.HoldsExactly(pending...)
	}

	var m [6]probe.Message
	for i := range m {
		m[i] = probe.NewMessage(alice, bob, "text")
		m[i].TimeMs -= uint64(1000 * (len(m) - i))
	}
	cleared, read, edited, deleted, unread, later := m[0], m[1], m[2], m[3], m[4], m[5]
	unread.Files = []probe.File{probe.NewFile(200_000)}
	rig.Must(t, probe.HTTPOf(binary.URL()).Upload(rig.Soon(t), unread.Files[0]))
	forwarded := probe.NewMessage(alice, carol, "for a peer that is down")
	c.Apply(cleared.Pair(), read.Pair(), edited.Pair(), deleted.Pair(), unread.Pair(), forwarded.Pair())
	acknowledge(read.Incoming(), edited.Incoming(), deleted.Incoming())
	edit, tombstone, boundary := edited.Edit("new text"), deleted.Block(envelope.MessageDeletedBySender), read.Block(envelope.ConversationDeletedByFrom)
	c.Apply(edit.Pair(), deleted.Delete(envelope.MessageDeletedBySender), read.Delete(envelope.ConversationDeletedByFrom))

	// From the binary to the stack, through a file.
	file := filepath.Join(t.TempDir(), "export.jsonl")
	binary.Admin().Says("Exported users: 3, sessions: 1, records: 6, acks: 1, jobs: 1, files: 1.", "export", file)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the export is not private: %v, %v", info, err)
	}
	binary.Admin().Fails("exists already", "export", file)
	binary.Stop()
	lambda.Admin().Says("Imported users: 3, sessions: 1, records: 6, acks: 1, jobs: 1, files: 1.", "import", file)
	resume(lambda, edit.Incoming(), unread.Incoming(), tombstone, boundary)

	// And back, through a pipe, into a server that is running.
	rig.Dial(t, lambda.URL()).Apply(later.Pair())
	phone.Do(probe.Request{Op: "AckSessionDelivery", Payload: probe.Object{"messageKey": deleted.Key(envelope.MessageDeletedBySender)}})
	importer := last.Admin()
	whole := []byte(lambda.Admin().Says("Exported", "export", "-"))
	lambda.Stop()
	importer.Stdin = whole[:len(whole)-10]
	importer.Fails("cut short", "import", "-")
	importer.Stdin = whole
	importer.Says("Imported users: 3, sessions: 1, records: 7, acks: 2, jobs: 1, files: 1.", "import", "-")
	resume(last, edit.Incoming(), unread.Incoming(), boundary, later.Incoming())

	c = rig.Dial(t, last.URL())
	c.Submit(deleted.Pair(), "deleted")
	c.Submit(cleared.Pair(), "conversation_deleted")
	if got, err := probe.HTTPOf(last.URL()).Download(rig.Soon(t), unread.Files[0].Hash); err != nil || !bytes.Equal(got.Body, unread.Files[0].Bytes) {
		t.Errorf("the file came back as %d bytes, %v", len(got.Body), err)
	}
	importer.Says("No faults found.", "verify", "--deep")

	peer.StartUnreachable()
	there := rig.Dial(t, peer.Direct())
	there.Do(alice.Add())
	there.Do(carol.Add(peer.URL()))
	there.NewSession(carol)
	peer.Front().PointAt(peer.Address)
	importer.Says("Resumed", "retry")
	there.Receives(forwarded.Incoming())
}

func TestAdminCommandsBesideARunningServer(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		h, peer := start(t, "--registration=closed", rig.PrivatePeers), rig.StartServer(t)
		o, c, web := h.Admin(), rig.Dial(t, h.URL()), probe.HTTPOf(h.URL())
		alice, bob := probe.NewUser("Alice"), probe.NewUser("bob")
		c.Refused(probe.NewMessage(alice, bob, "too early").Pair(), 404, "USER_NOT_FOUND")
		for _, u := range []probe.User{alice, bob} {
			o.Says("Added "+u.Login, "user", "add", u.Login, u.Key.Text()+"\n")
			rig.Dial(t, peer.URL()).Do(u.Add())
		}
		o.Fails("is taken", "user", "add", strings.ToUpper(bob.Login), bob.Key.Text())
		o.Fails("32 bytes in base64", "user", "add", "carol", "AAAA")
		carol, err := sdk.ParseRecovery(o.Says("recovery key", "user", "add", "carol"))
		rig.Must(t, err)
		rig.LogIn(t, h.URL(), probe.User{Login: "carol", Key: probe.Key(carol.Key)})

		m, unused := probe.NewMessage(alice, bob, "text"), probe.NewFile(2048)
		m.Files = []probe.File{probe.NewFile(1024)}
		rig.Must(t, web.Upload(rig.Soon(t), m.Files[0]))
		rig.Must(t, web.Upload(rig.Soon(t), unused))
		c.Apply(m.Pair())
		o.Says("files       2, 3.0 KiB (unreferenced: 1, 2.0 KiB)", "stats")
		o.Says("Removed 0 files", "gc", "--older-than", "30D")
		o.Says("Would remove 1 file, 2.0 KiB.", "gc", "--older-than", "0", "--dry-run")
		o.Says(unused.Hash.String(), "gc", "--older-than", "0")
		o.Says(`"files":1,"fileBytes":1024,"unreferencedFiles":0`, "stats", "--json")
		o.Says("No faults found.", "verify", "--deep")
		withUnused := m.Edit("another file")
		withUnused.Files = []probe.File{unused}
		c.Refused(withUnused.Pair(), 422, "FILE_NOT_FOUND")

		o.Says("No forwards are waiting.", "peers")
		key := store.KeyOf(envelope.ID{From: alice.Login, To: bob.Login, TimeMs: m.TimeMs, Nonce: m.Nonce}, envelope.MessageIncoming)
		parked := store.Job{Lane: store.NewLane(store.LanePeer, peer.URL()), Key: key, DueMs: store.Parked, LastError: "no\x1b[2J"}
		_, err = h.OpenStore().Enqueue(rig.Soon(t), "", time.Now(), []store.Job{parked})
		rig.Must(t, err)
		o.Says(`no\u001b[2J`, "peers")
		there := rig.LogIn(t, peer.URL(), bob)
		o.Says("Resumed 1 parked job.", "retry", wire.HostPort(peer.URL()))
		there.Receives(m.Incoming())
		rig.Eventually(t, "the peer has no backlog", func() bool { return len(peersOf(t, o)) == 0 })
	})
}

func TestServerFlagsTakeABareLoopbackAddress(t *testing.T) {
	t.Parallel()
	s, alice := rig.StartServer(t), probe.NewUser("alice")
	bare := wire.HostPort(s.URL())
	s.Admin().Says("Added", "user", "add", alice.Login, alice.Key.Text(), "--access-server", bare)
	found := rig.Dial(t, rig.StartServer(t, "--directory="+bare).URL()).Do(getUser(alice))
	if got := fmt.Sprint(found["accessServers"]); got != "["+s.URL()+"]" {
		t.Errorf("alice's servers are %s, want %s", got, s.URL())
	}
}

func TestAdminSaysWhatIsWrongWithItsArguments(t *testing.T) {
	t.Parallel()
	o, absent := rig.Admin(t), filepath.Join(t.TempDir(), "misspelt")
	o.Fails("give the server's directory with --data", "stats", "--data", absent)
	if _, err := os.Stat(absent); err == nil {
		t.Error("a misspelt directory was created")
	}
	o.Fails("both --table and --bucket", "stats", "--table", "t")
	o.Fails("either --data, or", "stats", "--data", absent, "--table", "t", "--bucket", "b")
	for _, age := range []string{"30", "-1h", "1.5d", "999999d"} {
		o.Fails("is not an age such as 12h, 30d", "gc", "--data", absent, "--older-than="+age)
	}
	o.Fails("minutes or months", "gc", "--data", absent, "--older-than=6m")
}
