package rig

import (
	"errors"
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

// ReleasedCommit is the release with which programs, peers and stored data must keep working.
const ReleasedCommit = "8896500"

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

// ReleasedBinary returns the path of shinedm as it was released, built from git's history.
// It skips the test in a tree that lacks that history.
func ReleasedBinary(t testing.TB) string { return filepath.Join(ReleasedSource(t), "bin", "shinedm") }

// ReleasedSource returns a directory that holds the released commit. Tests must not change it.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	if _, err := buildReleased(); errors.Is(err, errNoHistory) {
		t.Skip(err)
	}
	return built(t, buildReleased)
}

func built(t testing.TB, build func() (string, error)) string {
	t.Helper()
	path, err := build()
	Must(t, err)
	return path
}

var errNoHistory = errors.New("NOT RUN: this needs commit " + ReleasedCommit + "; get it with git fetch --unshallow")

// The binaries outlive the tests, so that Go links them again only when the source has changed.
var (
	buildPlain = sync.OnceValues(func() (string, error) {
		return build(Root(), filepath.Join(Root(), "bin", "test", "plain"), "CGO_ENABLED=0")
	})
	buildWithRace = sync.OnceValues(func() (string, error) {
		return build(Root(), filepath.Join(Root(), "bin", "test", "race"), "CGO_ENABLED=1", "-race")
	})
	buildReleased = sync.OnceValues(func() (string, error) {
		source := filepath.Join(Root(), ".tools", "released-"+ReleasedCommit)
		if _, err := os.Stat(filepath.Join(source, "bin", "shinedm")); err == nil {
			return source, nil
		}
		if run(Root(), nil, "git", "cat-file", "-e", ReleasedCommit) != nil {
			return "", errNoHistory
		}
		err := alone(source, func() error {
			if _, err := os.Stat(filepath.Join(source, "bin")); err == nil {
				return nil // another process has unpacked it, and is building it
			}
			return run(Root(), nil, "sh", "-c", `git archive "$0" | tar -x -C "$1"`, ReleasedCommit, source)
		})
		if err == nil {
			_, err = build(source, filepath.Join(source, "bin"), "CGO_ENABLED=0")
		}
		return source, err
	})
)

func build(source, dir, cgo string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "shinedm")
	return binary, alone(dir, func() error {
		// On one file system Go renames the binary into place, so other tests can run it meanwhile.
		env := []string{cgo, "GOTMPDIR=" + dir}
		return run(source, env, "go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary}, flags, []string{"./cmd/shinedm"})...)
	})
}

// alone creates dir and runs do, while the tests of other packages wait for their turn.
func alone(dir string, do func() error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(do(), lock.Close())
}

func run(dir string, env []string, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
