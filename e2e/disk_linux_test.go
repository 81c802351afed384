package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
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

// A limit on the size of files needs no privilege, so this runs everywhere.
func TestFullDiskByFileSizeLimit(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	var usual unix.Rlimit
	rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, nil, &usual))
	limit := func(size uint64) {
		rig.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
	}
	l := checkFullDisk(t, s, func() { limit(2 * room) }, func() { limit(usual.Cur) })
	s.Kill()
	s.Start()
	l.check(s)
}

// A small tmpfs, seen only by the server, gives the real ENOSPC.
func TestFullDiskOnTmpfs(t *testing.T) {
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t), rig.NoLimits)
	inTmpfs := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=32m,mode=700 none "$0" && exec "$@"`, s.Data}
	if output, err := exec.Command(inTmpfs[0], append(inTmpfs[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine allows no private mount, so only TestFullDiskByFileSizeLimit covers a full disk: %v: %s", err, output)
	}
	plain, dir := s.Command, s.Data
	s.Command = append(inTmpfs, plain...)
	s.Start()
	mounted := fmt.Sprintf("/proc/%d/root%s", s.Process.Pid, dir)
	ballast := filepath.Join(mounted, "ballast")
	l := checkFullDisk(t, s, func() {
		var disk syscall.Statfs_t
		rig.Must(t, syscall.Statfs(mounted, &disk))
		rig.Must(t, os.WriteFile(ballast, make([]byte, disk.Bavail*uint64(disk.Bsize)-room), 0o600))
	}, func() { rig.Must(t, os.Remove(ballast)) })

	// The tmpfs ends with the server, so its files are copied out as a crash would leave them.
	rig.Must(t, s.Process.Signal(syscall.SIGSTOP))
	err := os.CopyFS(dir, os.DirFS(mounted))
	s.Kill()
	rig.Must(t, err)
	s.Command = plain
	s.Start()
	l.check(s)
}
