package rig

import (
	"crypto/ed25519"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Load calls do with each number below n, atOnce at a time, and requires every call to succeed.
func Load(t testing.TB, n, atOnce int, do func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	Must(t, group.Wait())
}

// Commit stores blocks past the core and with blank signatures, which is much quicker than sending them.
func Commit(t testing.TB, into store.Messages, now time.Time, blocks ...envelope.Block) error {
	sub := store.Submission{Now: now}
	for _, block := range blocks {
		raw, err := block.Encode()
		if err != nil {
			return err
		}
		sub.Blocks = append(sub.Blocks, &envelope.Signed{Block: block, Raw: append(raw, make([]byte, ed25519.SignatureSize)...)})
	}
	_, err := into.Commit(t.Context(), sub)
	return err
}
