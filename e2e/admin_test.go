package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	sdk "github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// operator runs `shinedm admin` beside a running home.
type operator struct {
	t     *testing.T
	env   []string
	stdin []byte
}

func operatorOf(t *testing.T, h home) operator {
	if s, ok := h.(*stack); ok {
		return operator{t: t, env: s.AdminEnv()}
	}
	return operator{t: t, env: []string{"SHINEDM_DATA=" + h.(*server).data}}
}

// try gives the command no environment but its own, so that no real AWS profile is in reach.
func (o operator) try(args ...string) (stdout, stderr string, err error) {
	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(soon(o.t), shinedm, append([]string{"admin"}, args...)...)
	cmd.Env = append([]string{"HOME=" + o.t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}, o.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(o.stdin), &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}

func (o operator) says(want string, args ...string) string {
	o.t.Helper()
	stdout, stderr, err := o.try(args...)
	if err != nil || !strings.Contains(stdout+stderr, want) {
		o.t.Fatalf("admin %q: %v\n%.2000s%s\nwant %q", args, err, stdout, stderr, want)
	}
	return stdout
}

func (o operator) fails(want string, args ...string) {
	o.t.Helper()
	if stdout, stderr, err := o.try(args...); err == nil || !strings.Contains(stdout+stderr, want) {
		o.t.Fatalf("admin %q: %v\n%.2000s%s\nwant a failure with %q", args, err, stdout, stderr, want)
	}
}

func (o operator) peers() (peers []admin.Peer) {
	o.t.Helper()
	must(o.t, json.Unmarshal([]byte(o.says("[", "peers", "--json")), &peers))
	return peers
}

func TestADeviceResumesAfterAMoveBetweenHomes(t *testing.T) {
	t.Parallel()
	binary, lambda, last := startServer(t, privatePeers), startStack(t, privatePeers), startServer(t, privatePeers)
	peer := newServer(t) // down until the end
	c := dial(t, binary.URL())
	alice, bob, carol := c.register("Alice"), c.register("bob"), c.register("carol", peer.URL())
	phone := dial(t, binary.URL())
	session := phone.newSession(bob)
	acknowledge := func(blocks ...[]byte) {
		for _, block := range blocks {
			event, err := phone.Arrival(soon(t), block)
			must(t, err)
			phone.do(probe.Ack(event))
		}
	}
	resume := func(h home, pending ...[]byte) {
		t.Helper()
		phone = dial(t, h.URL())
		must(t, phone.Resume(soon(t), session))
		phone.holdsExactly(pending...)
	}

	var m [6]probe.Message
	for i := range m {
		m[i] = probe.NewMessage(alice, bob, "text")
		m[i].TimeMs -= uint64(1000 * (len(m) - i))
	}
	cleared, read, edited, deleted, unread, later := m[0], m[1], m[2], m[3], m[4], m[5]
	unread.Files = []probe.File{probe.NewFile(200_000)}
	must(t, probe.HTTPOf(binary.URL()).Upload(soon(t), unread.Files[0]))
	forwarded := probe.NewMessage(alice, carol, "for a peer that is down")
	c.apply(cleared.Pair(), read.Pair(), edited.Pair(), deleted.Pair(), unread.Pair(), forwarded.Pair())
	acknowledge(read.Incoming(), edited.Incoming(), deleted.Incoming())
	edit, tombstone, boundary := edited.Edit("new text"), deleted.Block(envelope.MessageDeletedBySender), read.Block(envelope.ConversationDeletedByFrom)
	c.apply(edit.Pair(), deleted.Delete(envelope.MessageDeletedBySender), read.Delete(envelope.ConversationDeletedByFrom))

	// From the binary to the stack, through a file.
	file := filepath.Join(t.TempDir(), "export.jsonl")
	operatorOf(t, binary).says("Exported users: 3, sessions: 1, records: 6, acks: 1, jobs: 1, files: 1.", "export", file)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the export is not private: %v, %v", info, err)
	}
	operatorOf(t, binary).fails("exists already", "export", file)
	binary.stop()
	operatorOf(t, lambda).says("Imported users: 3, sessions: 1, records: 6, acks: 1, jobs: 1, files: 1.", "import", file)
	resume(lambda, edit.Incoming(), unread.Incoming(), tombstone, boundary)

	// And back, through a pipe, into a server that is running.
	dial(t, lambda.URL()).apply(later.Pair())
	phone.do(probe.Request{Op: "AckSessionDelivery", Payload: probe.Object{"messageKey": deleted.Key(envelope.MessageDeletedBySender)}})
	importer := operatorOf(t, last)
	whole := []byte(operatorOf(t, lambda).says("Exported", "export", "-"))
	lambda.(*stack).Stop()
	importer.stdin = whole[:len(whole)-10]
	importer.fails("cut short", "import", "-")
	importer.stdin = whole
	importer.says("Imported users: 3, sessions: 1, records: 7, acks: 2, jobs: 1, files: 1.", "import", "-")
	resume(last, edit.Incoming(), unread.Incoming(), boundary, later.Incoming())

	c = dial(t, last.URL())
	c.submit(deleted.Pair(), "deleted")
	c.submit(cleared.Pair(), "conversation_deleted")
	if got, err := probe.HTTPOf(last.URL()).Download(soon(t), unread.Files[0].Hash); err != nil || !bytes.Equal(got.Body, unread.Files[0].Bytes) {
		t.Errorf("the file came back as %d bytes, %v", len(got.Body), err)
	}
	importer.says("No faults found.", "verify", "--deep")

	peer.startUnreachable()
	there := dial(t, peer.direct())
	there.do(alice.Add())
	there.do(carol.Add(peer.URL()))
	there.newSession(carol)
	peer.front.pointAt(peer.address)
	importer.says("Resumed", "retry")
	there.receives(forwarded.Incoming())
}

func TestAdminCommandsBesideARunningServer(t *testing.T) {
	onBothHomes(t, func(t *testing.T, start starter) {
		h, peer := start(t, registration("closed"), privatePeers), startServer(t)
		o, c, web := operatorOf(t, h), dial(t, h.URL()), probe.HTTPOf(h.URL())
		alice, bob := probe.NewUser("Alice"), probe.NewUser("bob")
		c.refused(probe.NewMessage(alice, bob, "too early").Pair(), 404, "USER_NOT_FOUND")
		for _, u := range []probe.User{alice, bob} {
			o.says("Added "+u.Login, "user", "add", u.Login, u.Key.Text()+"\n")
			dial(t, peer.URL()).do(u.Add())
		}
		o.fails("is taken", "user", "add", strings.ToUpper(bob.Login), bob.Key.Text())
		o.fails("32 bytes in base64", "user", "add", "carol", "AAAA")
		carol, err := sdk.ParseRecovery(o.says("recovery key", "user", "add", "carol"))
		must(t, err)
		logIn(t, h.URL(), probe.User{Login: "carol", Key: probe.Key(carol.Key)})

		m, unused := probe.NewMessage(alice, bob, "text"), probe.NewFile(2048)
		m.Files = []probe.File{probe.NewFile(1024)}
		must(t, web.Upload(soon(t), m.Files[0]))
		must(t, web.Upload(soon(t), unused))
		c.apply(m.Pair())
		o.says("files       2, 3.0 KiB (unreferenced: 1, 2.0 KiB)", "stats")
		o.says("Removed 0 files", "gc", "--older-than", "30D")
		o.says("Would remove 1 file, 2.0 KiB.", "gc", "--older-than", "0", "--dry-run")
		o.says(unused.Hash.String(), "gc", "--older-than", "0")
		o.says(`"files":1,"fileBytes":1024,"unreferencedFiles":0`, "stats", "--json")
		o.says("No faults found.", "verify", "--deep")
		withUnused := m.Edit("another file")
		withUnused.Files = []probe.File{unused}
		c.refused(withUnused.Pair(), 422, "FILE_NOT_FOUND")

		o.says("No forwards are waiting.", "peers")
		key := store.KeyOf(envelope.ID{From: alice.Login, To: bob.Login, TimeMs: m.TimeMs, Nonce: m.Nonce}, envelope.MessageIncoming)
		parked := store.Job{Lane: store.NewLane(store.LanePeer, peer.URL()), Key: key, DueMs: store.Parked, LastError: "no\x1b[2J"}
		_, err = h.openStore().Enqueue(soon(t), "", time.Now(), []store.Job{parked})
		must(t, err)
		o.says(`no\u001b[2J`, "peers")
		there := logIn(t, peer.URL(), bob)
		o.says("Resumed 1 parked job.", "retry", wire.HostPort(peer.URL()))
		there.receives(m.Incoming())
		eventually(t, "the peer has no backlog", func() bool { return len(o.peers()) == 0 })
	})
}

func TestServerFlagsTakeABareLoopbackAddress(t *testing.T) {
	t.Parallel()
	s, alice := startServer(t), probe.NewUser("alice")
	bare := wire.HostPort(s.URL())
	operatorOf(t, s).says("Added", "user", "add", alice.Login, alice.Key.Text(), "--access-server", bare)
	found := dial(t, startServer(t, directory(bare)).URL()).do(getUser(alice))
	if got := fmt.Sprint(found["accessServers"]); got != "["+s.URL()+"]" {
		t.Errorf("alice's servers are %s, want %s", got, s.URL())
	}
}

func TestAdminSaysWhatIsWrongWithItsArguments(t *testing.T) {
	t.Parallel()
	o, absent := operator{t: t}, filepath.Join(t.TempDir(), "misspelt")
	o.fails("give the server's directory with --data", "stats", "--data", absent)
	if _, err := os.Stat(absent); err == nil {
		t.Error("a misspelt directory was created")
	}
	o.fails("both --table and --bucket", "stats", "--table", "t")
	o.fails("either --data, or", "stats", "--data", absent, "--table", "t", "--bucket", "b")
	for _, age := range []string{"30", "-1h", "1.5d", "999999d"} {
		o.fails("is not an age such as 30d", "gc", "--data", absent, "--older-than="+age)
	}
}
