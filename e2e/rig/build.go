package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Root returns the top of the source tree.
func Root() string { return root }

// root is found before any test can change the working directory.
// It is "." in a child process that a test has started outside the tree.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return "."
}()

// Binary returns the path of shinedm. It has the race detector if the test has.
func Binary(t testing.TB) string {
	t.Helper()
	if !hasRaceDetector() {
		return PlainBinary(t)
	}
	return built(t, buildWithRace)
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// PlainBinary never has the race detector. It is for tests of memory, and those that need a great load.
func PlainBinary(t testing.TB) string { return built(t, buildPlain) }

func built(t testing.TB, build func() (string, error)) string {
	t.Helper()
	path, err := build()
	Must(t, err)
	return path
}

// The binaries outlive the tests, so that Go links them again only when the source has changed.
var (
	buildPlain    = sync.OnceValues(func() (string, error) { return build("plain", "CGO_ENABLED=0") })
	buildWithRace = sync.OnceValues(func() (string, error) { return build("race", "CGO_ENABLED=1", "-race") })
)

// build compiles shinedm into a folder of bin/test, while the tests of other packages wait for their turn.
func build(folder, cgo string, flags ...string) (string, error) {
	dir := filepath.Join(Root(), "bin", "test", folder)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	binary := filepath.Join(dir, "shinedm")
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary}, flags...)
	cmd := exec.Command("go", append(args, "./cmd/shinedm")...)
	// On one file system Go renames the binary into place, so other tests can run it meanwhile.
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), cgo, "GOTMPDIR="+dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return binary, nil
}
