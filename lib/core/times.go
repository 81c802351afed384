package core

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// How far ahead of the server's clock a block may be. A boundary gets less,
// since it deletes whatever the two users write until it has passed.
const (
	maxBlockLead    = 5 * time.Minute
	maxBoundaryLead = 30 * time.Second
)

// checkTimes refuses blocks that are dated too far ahead. Times that this server has stored count as come, so a
// clock that was ahead for a while leaves no message that cannot be edited, and no conversation that cannot go on.
func (c *Core) checkTimes(ctx context.Context, blocks []*envelope.Signed) error {
	first, nowMs := blocks[0], uint64(c.deps.Now().UnixMilli())
	if leadOver(nowMs, blocks) == 0 {
		return nil
	}
	change, err := c.preview(ctx, c.submission(blocks))
	if err != nil || change.Outcome != rules.Applied {
		return err
	}
	// Neither of these times can be raised by the blocks that it lets in, so no run of blocks gets further ahead.
	storedMs := uint64(0)
	if !change.Old.IsZero() && !first.Type.IsBoundary() {
		storedMs = first.TimeMs
	}
	if change.Boundary != nil && !first.Type.IsBoundary() {
		storedMs = max(storedMs, change.Boundary.TimeMs)
	}
	if leadOver(storedMs, blocks) == 0 {
		return nil
	}
	return c.timeInFuture(leadOver(nowMs, blocks))
}

// leadOver returns by how many milliseconds the blocks are further ahead of fromMs than they may be.
func leadOver(fromMs uint64, blocks []*envelope.Signed) (overMs uint64) {
	for _, b := range blocks {
		latestMs, lead := max(b.TimeMs, b.RevisionTimeMs, b.ReencryptedAtMs), maxBlockLead
		if b.Type.IsBoundary() {
			lead = maxBoundaryLead
		}
		// A tombstone's timeMs is only the name of its message, and the deletion may be dated just after it.
		if b.Type.IsTombstone() && latestMs-b.TimeMs <= uint64(lead.Milliseconds()) {
			continue
		}
		if limitMs := fromMs + uint64(lead.Milliseconds()); latestMs > limitMs {
			overMs = max(overMs, latestMs-limitMs)
		}
	}
	return overMs
}

// timeInFuture says when the block will be taken.
func (c *Core) timeInFuture(waitMs uint64) *wire.Error {
	const century = 100 * 365 * 24 * time.Hour // A longer wait would not fit a Duration.
	wait := time.Duration(min(waitMs, uint64(century.Milliseconds()))) * time.Millisecond
	refusal := wire.Refuse(wire.CodeTimeInFuture,
		"the block is dated ahead of the server's clock, and cannot be taken until %s",
		c.deps.Now().Add(wait).UTC().Format("2006-01-02 15:04:05 UTC"))
	refusal.RetryAfterMs = wait.Milliseconds()
	return refusal
}
