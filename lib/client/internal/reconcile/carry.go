package reconcile

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// This file pays one server's debts, deletions first. A debt ends only when the server has answered for its block,
// so a move that is cut short goes on where it stopped. outcome.go says what each answer means.

// carrier gives one server the blocks that it is owed.
type carrier struct {
	*round
	cn    *link.Conn
	files fileSources

	done, total int64
	// changed says that the present pass has changed a debt, so that another may get further.
	changed bool
	// passing is the last failure of the present pass that should go away by itself.
	passing error
	// stuckSince is when a debt was last paid.
	stuckSince time.Time
}

func (r *round) carry(ctx context.Context, cn *link.Conn) error {
	c := &carrier{round: r, cn: cn, stuckSince: time.Now()}
	err := r.DB.View(ctx, func(tx *history.Tx) {
		c.total = int64(tx.DebtCount(cn.Server))
		// The account's own server may have relayed a message, though the device has never logged in there.
		c.files.servers = link.Without(link.Distinct(tx.Former(), tx.Listed(), tx.KnownServers(), []string{r.Me.Server}), cn.Server)
	})
	if err != nil || c.total == 0 {
		return err
	}
	pauses := link.NewPauses(link.UsualMaxPause)
	for {
		c.changed, c.passing = false, nil
		if err := c.pass(ctx); err != nil {
			return err
		}
		if c.changed {
			continue
		}
		pause := pauses.After(c.passing)
		if c.passing == nil || !r.thorough || time.Since(c.stuckSince)+pause > r.Link.RetryFor {
			return c.passing
		}
		if err := link.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// pass offers each debt once. One that waits holds up none of the others.
func (c *carrier) pass(ctx context.Context) error {
	for after := history.Ref(""); ; {
		debts, err := history.Read(ctx, c.DB, func(tx *history.Tx) []history.Owed { return tx.Debts(c.cn.Server, after, wire.MaxRestored) })
		if err != nil || len(debts) == 0 {
			return err
		}
		batch, gone, taken := nextBatch(debts)
		after = debts[taken-1].Ref
		if err := c.settle(ctx, gone); err != nil {
			return err
		}
		if err := c.give(ctx, batch); err != nil {
			return err
		}
	}
}

// offer is one debt on its way to being settled.
type offer struct {
	history.Owed
	// sent is the block that stands for the stored one in the request.
	sent *envelope.Signed
	// next is what the Debt becomes, or nil if it is paid.
	next *history.Debt
	// also, if not nil, runs in the commit that settles the Debt.
	also func(*history.Tx)
}

func (o *offer) wantsWholePair() bool { return o.Reason != history.Move && o.Block.Type.IsOutgoing() }

// nextBatch takes as many of the first debts as one request can hold, and at least one. gone are those with no block any more.
func nextBatch(debts []history.Owed) (batch, gone []*offer, taken int) {
	var size int
	var firstOutgoing *offer
	for i, owed := range debts {
		o := &offer{Owed: owed, sent: owed.Block}
		if owed.Block == nil {
			gone = append(gone, o)
			continue
		}
		if owed.Final {
			continue
		}
		if firstOutgoing == nil && owed.Block.Type.IsOutgoing() {
			firstOutgoing = o
		}
		size += base64.StdEncoding.EncodedLen(len(owed.Block.Raw)) + len(`"",`)
		// One flag of the request holds for all of its outgoing copies.
		differs := owed.Block.Type.IsOutgoing() && o.wantsWholePair() != firstOutgoing.wantsWholePair()
		if len(batch) > 0 && (size > link.MaxFramePayload || differs) {
			return batch, gone, i
		}
		batch = append(batch, o)
	}
	return batch, gone, len(debts)
}

// give hands over blocks, then the files that the server lacks, and then the blocks that needed them.
// A reply names only so many files, and a limit may let only some blocks through, so it may take several rounds.
func (c *carrier) give(ctx context.Context, batch []*offer) error {
	if err := c.raiseTextOnly(batch); err != nil {
		return err
	}
	for idleRounds := 0; len(batch) > 0; idleRounds++ {
		var err error
		batch, err = c.dropExpired(ctx, batch)
		if err != nil || len(batch) == 0 {
			return err
		}
		reply, err := c.restore(ctx, restoreRequest(batch))
		if err != nil {
			return err
		}
		if err := c.copyFiles(ctx, reply.Uploads, batch); err != nil {
			return err
		}
		wait := wire.Details{RetryAfterMs: max(reply.RetryAfterMs, 100)}.RetryAfter()
		var again, answered []*offer
		var limited bool
		for i, o := range batch {
			outcome := reply.Outcomes[i]
			if outcome == wire.CodeFileNotFound && idleRounds < link.MaxRounds && c.files.lossOf(o.sent) == "" {
				again = append(again, o)
			} else if outcome == wire.CodeRateLimited && time.Since(c.stuckSince)+wait < link.MaxLimitWait {
				again, limited = append(again, o), true
			} else if err := c.interpret(ctx, o, outcome); err != nil {
				return err
			} else {
				answered = append(answered, o)
			}
		}
		if err := c.settle(ctx, answered); err != nil {
			return err
		}
		if len(answered) > 0 || limited {
			idleRounds = 0
		}
		if limited {
			if err := link.Sleep(ctx, wait); err != nil {
				return err
			}
		}
		batch = again
	}
	return nil
}

func restoreRequest(batch []*offer) (request wire.Restore) {
	for _, o := range batch {
		request.BlobsB64 = append(request.BlobsB64, wire.EncodeBase64(o.sent.Raw))
		request.WholePairs = request.WholePairs || o.wantsWholePair()
	}
	return request
}

func (c *carrier) restore(ctx context.Context, request wire.Restore) (reply wire.Restored, err error) {
	if err := c.cn.CallPatiently(ctx, wire.OpRestoreHistory, request, &reply); err != nil {
		return reply, fmt.Errorf("restoring the history to %s: %w", c.cn.Server, err)
	}
	if len(reply.Outcomes) != len(request.BlobsB64) {
		return reply, fmt.Errorf("%w to %s", wsclient.ErrMalformed, wire.OpRestoreHistory)
	}
	return reply, nil
}

// settle stores what became of debts. What the server now has goes in its journal, in case it loses that again.
func (c *carrier) settle(ctx context.Context, offers []*offer) error {
	var paid []history.Ref
	var checkpoint uint64
	err := c.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		paid = nil
		for _, o := range offers {
			tx.Settle(c.cn.Server, o.Owed, o.next)
			if o.also != nil {
				o.also(tx)
			}
			if o.next == nil && o.Block != nil || o.next != nil && o.next.TextKept {
				paid = append(paid, o.Ref)
			}
		}
		if len(paid) > 0 {
			tx.Journal(c.cn.Server, paid)
			checkpoint = tx.Offer(c.cn)
		}
	})
	if err != nil {
		return err
	}
	before := c.done
	for _, o := range offers {
		if o.next == nil || o.next.Final {
			c.done++
		}
	}
	if c.done > before {
		c.stuckSince = time.Now()
		c.cn.Progressed()
		c.cn.Acks.Add(nil, checkpoint)
		c.Progress(c.cn.Server, c.done, max(c.done, c.total))
	}
	return nil
}
