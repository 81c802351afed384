package rig

import (
	"path/filepath"
	"testing"

	"github.com/shine-dm/shinedm/lib/store"
)

// Deployment is a running Server or Stack.
type Deployment interface {
	// URL is its public WebSocket URL.
	URL() string
	// Front is the relay that answers at that URL.
	Front() *Relay
	// OpenStore looks into its data while it runs.
	OpenStore() store.Store
	// Admin runs `shinedm admin` on its data.
	Admin() Command
	// PutBack loses all of its data and connections, and starts it again at the same URL with what BackUp saved.
	PutBack(backup string)
}

// BackUp exports a running deployment's data, and returns the file's path.
func BackUp(t testing.TB, d Deployment) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup.jsonl")
	d.Admin().Says("Exported", "export", path)
	return path
}

// Flags of `shinedm serve` that many tests want.
const (
	PrivatePeers = "--allow-private-peers=true"
	NoLimits     = "--rate-limit=0"
)

// Starter starts a deployment with these flags of `shinedm serve`, each spelt --name=value.
type Starter func(t testing.TB, flags ...string) Deployment

// OnBoth runs a test on the binary and on the stack, in parallel with other tests. The second is Slow.
func OnBoth(t *testing.T, test func(*testing.T, Starter)) {
	t.Parallel()
	t.Run("binary", func(t *testing.T) {
		t.Parallel()
		test(t, func(t testing.TB, flags ...string) Deployment { return StartServer(t, flags...) })
	})
	t.Run("stack", func(t *testing.T) {
		Slow(t)
		t.Parallel()
		test(t, func(t testing.TB, flags ...string) Deployment { return StartStack(t, flags...) })
	})
}
