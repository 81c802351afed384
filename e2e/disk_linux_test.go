package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// room is what a full disk still takes: a few dozen messages.
const room = 512 << 10

// checkFullDisk writes until the disk that fill shrinks is full, and again after the same process has room.
func checkFullDisk(t *testing.T, s *rig.Server, fill, free func()) *ledger {
	l := newLedger(t, s)
	reader := rig.LogIn(t, s.Direct(), l.bob)
	reader.Backlog()
	fill()
	for _, err := range l.load(s.Direct(), 1)() {
		if refusal, ok := errors.AsType[*probe.Refusal](err); !ok || refusal.Status < 500 {
			t.Errorf("on a full disk, want a 5xx, got: %v", err)
		}
	}
	if l.accepted.Load() == 0 {
		t.Error("nothing was accepted before the disk was full")
	}
	reader.Do(getUser(l.alice))

	file, files := probe.NewFile(8<<20), probe.HTTPOf(s.Direct())
	answer, err := probe.Fetch(rig.Soon(t), "POST", string(files)+"/upload"+file.Query(), nil, file.Bytes)
	// A server that answers before it has read the body may make the client's write fail first.
	if err == nil && (answer.Status < 500 || answer.JSON().Text("error") == "") {
		t.Errorf("on a full disk an upload was answered %d %s", answer.Status, answer.Body)
	}
	answer, err = files.Download(rig.Soon(t), file.Hash)
	rig.Must(t, err)
	if answer.Status != 404 {
		t.Errorf("the file of a failed upload is answered %d", answer.Status)
	}

	free()
	m := probe.NewMessage(l.alice, l.bob, "there is room again")
	m.Files = []probe.File{file}
	rig.Must(t, files.Upload(rig.Soon(t), file))
	reader.Apply(m.Pair())
	reader.Receives(m.Incoming())
	answer, err = files.Download(rig.Soon(t), file.Hash)
	rig.Must(t, err)
	if !bytes.Equal(answer.Body, file.Bytes) {
		t.Errorf("the file is answered %d with other bytes", answer.Status)
	}
	return l
}

// limitFileSize keeps a server from writing past size in any file, until lift is called.
func limitFileSize(t *testing.T, s *rig.Server, size uint64) (lift func()) {
	var usual unix.Rlimit
	rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, nil, &usual))
	rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
	return func() { rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &usual, nil)) }
}

// A limit on the size of files needs no privilege, so this runs everywhere.
func TestFullDiskByFileSizeLimit(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	var lift func()
	l := checkFullDisk(t, s, func() { lift = limitFileSize(t, s, 2*room) }, func() { lift() })
	s.Kill()
	s.Start()
	l.check(s)
}

// startOnTmpfs gives a server a disk of 32 MiB that only it sees. leave fills all but that many bytes of it, in place of any earlier filling.
func startOnTmpfs(t *testing.T, s *rig.Server) (mounted string, leave func(free uint64)) {
	inTmpfs := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=32m,mode=700 none "$0" && exec "$@"`, s.Data}
	if output, err := exec.Command(inTmpfs[0], append(inTmpfs[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine allows no private mount, so only TestFullDiskByFileSizeLimit covers a full disk: %v: %s", err, output)
	}
	plain := s.Command
	s.Command = append(inTmpfs, plain...)
	s.Start()
	s.Command = plain
	mounted = fmt.Sprintf("/proc/%d/root%s", s.Process.Pid, s.Data)
	return mounted, func(free uint64) {
		var disk syscall.Statfs_t
		ballast := filepath.Join(mounted, "ballast")
		rig.Must(t, errors.Join(os.RemoveAll(ballast), syscall.Statfs(mounted, &disk)))
		rig.Must(t, os.WriteFile(ballast, make([]byte, disk.Bavail*uint64(disk.Bsize)-free), 0o600))
	}
}

func TestBelowMinFreeUploadsStopFirstAndDeletionsNever(t *testing.T) {
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t), rig.NoLimits, "--min-free=16MiB")
	_, leave := startOnTmpfs(t, s)
	c, files := rig.Dial(t, s.Direct()), probe.HTTPOf(s.Direct())
	alice, bob := c.Register("alice"), c.Register("bob")
	rig.Must(t, files.Upload(rig.Soon(t), probe.NewFile(1000)))

	leave(12 << 20)
	if err := files.Upload(rig.Soon(t), probe.NewFile(1000)); err == nil || !strings.Contains(err.Error(), "STORAGE_FULL") {
		t.Errorf("an upload below the minimum: %v", err)
	}
	m := probe.NewMessage(alice, bob, "text still passes")
	c.Apply(m.Pair())

	leave(4 << 20)
	c.ComesToAnswer(507, alice, bob)
	c.Apply(m.Delete(envelope.MessageDeletedBySender))
	rig.LogIn(t, s.Direct(), bob).Receives(m.Block(envelope.MessageDeletedBySender))
	leave(20 << 20)
	c.ComesToAnswer(200, alice, bob)
}

func TestASmallMinFreeStillLeavesRoomForDeletions(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t), rig.NoLimits, "--min-free=4MiB")
	_, leave := startOnTmpfs(t, s)
	c := rig.Dial(t, s.Direct())
	alice, bob := c.Register("alice"), c.Register("bob")
	leave(14 << 20)
	var sent []probe.Message
	for {
		m := probe.NewMessage(alice, bob, strings.Repeat("x", 8000))
		reply, err := c.Call(rig.Soon(t), m.Pair())
		rig.Must(t, err)
		if reply.Code == "STORAGE_FULL" {
			break
		}
		rig.Must(t, reply.Err())
		sent = append(sent, m)
	}
	if len(sent) < 100 {
		t.Fatalf("only %d messages fit", len(sent))
	}
	for _, m := range sent {
		c.Apply(m.Delete(envelope.MessageDeletedBySender))
	}
}

// This gives the real ENOSPC.
func TestFullDiskOnTmpfs(t *testing.T) {
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t), rig.NoLimits, "--min-free=0")
	mounted, leave := startOnTmpfs(t, s)
	l := checkFullDisk(t, s, func() { leave(room) }, func() { leave(24 << 20) })

	// The tmpfs ends with the server, so its files are copied out as a crash would leave them.
	rig.Must(t, s.Process.Signal(syscall.SIGSTOP))
	err := os.CopyFS(s.Data, os.DirFS(mounted))
	s.Kill()
	rig.Must(t, err)
	s.Start()
	l.check(s)
}

func healthIs(t *testing.T, s *rig.Server, status int) func() bool {
	return func() bool {
		answer, err := probe.Fetch(rig.Soon(t), "GET", string(probe.HTTPOf(s.Direct()))+"/healthz", nil, nil)
		return err == nil && answer.Status == status
	}
}

func TestDataThatCannotBeWrittenIsNoticed(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t)
	lift := limitFileSize(t, s, 0)
	rig.Eventually(t, "health turns bad", healthIs(t, s, 503))
	lift()
	rig.Eventually(t, "health is good again", healthIs(t, s, 200))
	s.Stop()

	output, err := exec.CommandContext(rig.Soon(t), "sh", append([]string{"-c", `ulimit -f 0 && exec "$@"`, "sh"}, s.Command...)...).CombinedOutput()
	if err == nil || bytes.Contains(output, []byte("is ready")) || !bytes.Contains(output, []byte(s.Data)) {
		t.Errorf("a start on such a disk ended with %v, and printed: %s", err, output)
	}
}

func TestOutOfDescriptorsNewClientsAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	early := rig.Dial(t, s.Direct())
	rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 80, Max: 80}, nil))
	var conns []*probe.Conn
	for {
		ctx := rig.Soon(t)
		conn, err := probe.Dial(ctx, s.Direct())
		rig.Must(t, ctx.Err())
		if err != nil {
			break
		}
		conns = append(conns, conn)
	}
	early.Apply(probe.NewMessage(early.Register("alice"), early.Register("bob"), "those who are in go on").Pair())
	for _, conn := range conns {
		conn.Close()
	}
	rig.Eventually(t, "new clients are served again", healthIs(t, s, 200))
}
