package localstack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/shine-dm/shinedm/localstack/internal/project"
)

// Build compiles the functions for this machine, and returns their directory. It is quick when nothing has changed.
func Build(ctx context.Context) (string, error) { return BuildFor(ctx, runtime.GOOS, runtime.GOARCH) }

// BuildFor is Build for any platform. The binaries are stripped and tagged as deployed ones are.
func BuildFor(ctx context.Context, goos, goarch string) (string, error) {
	return build(ctx, goos+"-"+goarch, "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
}

// BuildWithRace is Build with the race detector, which reports to a function's log.
func BuildWithRace(ctx context.Context) (string, error) {
	return build(ctx, "race", "CGO_ENABLED=1", "GOFLAGS=-race")
}

func build(ctx context.Context, name string, env ...string) (string, error) {
	root, err := project.Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "functions", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags=lambda.norpc", "-ldflags=-s -w", "-o", dir, "./functions/...")
	cmd.Dir = root
	// On one file system Go renames each binary into place, so other stacks can run from the directory meanwhile.
	cmd.Env = slices.Concat(os.Environ(), env, []string{"GOTMPDIR=" + dir})
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the functions: %w\n%s", err, output)
	}
	return dir, nil
}
