package core

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

type submitStore interface {
	store.RecordReader
	Subscribers(ctx context.Context, login string) ([]store.SessionID, error)
	Commit(ctx context.Context, sub store.Submission) (store.Change, error)
	Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error)
}

// submitting returns the op that takes the blocks which parse finds in a payload.
func submitting(parse func(*wire.Submit) ([]*envelope.Signed, error)) op {
	return withPayload(func(c *Core, ctx context.Context, call *call, p *wire.Submit) (any, error) {
		blocks, err := parse(p)
		if err != nil {
			return nil, err
		}
		return c.submit(ctx, call, blocks, p)
	})
}

func (c *Core) submit(ctx context.Context, call *call, blocks []*envelope.Signed, p *wire.Submit) (*wire.Submitted, error) {
	users, err := c.admit(ctx, blocks)
	if err != nil {
		return nil, err
	}
	route := newRoute(users.from, users.to, c.config.Info.URL, p.SourceServer)
	var subscribers []store.SessionID
	err = c.together(
		func() (err error) { subscribers, err = c.subscribers(ctx, blocks[0]); return err },
		func() error { return c.findEcholess(ctx, call, p, blocks[0].Signer()) },
	)
	if err != nil {
		return nil, err
	}
	sub := store.Submission{Blocks: blocks, AckedBy: call.withoutEcho.AckID(), Now: c.deps.Now()}
	sub.Jobs = route.forwards(sub)
	forwards := len(sub.Jobs)
	if len(subscribers) > 0 {
		sub.Jobs = append(sub.Jobs, store.NewJob(store.NewLane(store.LanePush, sub.Key().To), sub.Key(), sub.Now))
	}
	change, err := c.commitWithinLimit(ctx, sub)
	if err == nil && c.outdates(users, change) {
		sub.Outdated, sub.Now = change.Old.Deletion, c.deps.Now()
		change, err = c.commitWithinLimit(ctx, sub)
	}
	if err != nil {
		return nil, err
	}
	result := resultOf(blocks, change)
	if !result.Applied {
		return result, c.repair(ctx, route, sub, change.Outcome)
	}
	c.wake(change.Jobs)
	result.ForwardedServers = forwards
	c.announce(ctx, call, change, subscribers, result)
	return result, nil
}

// subscribers returns the sessions that b may have to be pushed to. They are read before the
// commit, so that the commit records a push job only for a user who has a subscription.
func (c *Core) subscribers(ctx context.Context, b *envelope.Signed) ([]store.SessionID, error) {
	hidden := len(b.Body) == 0 && len(b.Attachments) == 0 // format 1.0's way to delete
	if b.Type != envelope.MessageIncoming || hidden {
		return nil, nil
	}
	ids, err := c.deps.Store.Subscribers(ctx, strings.ToLower(b.To))
	return ids, doing("reading the push subscribers", err)
}

// commitWithinLimit charges the signer only for what is applied. A signer who is over
// the limit still learns that a block is known, and replays by others cost them nothing.
func (c *Core) commitWithinLimit(ctx context.Context, sub store.Submission) (store.Change, error) {
	signer := strings.ToLower(sub.Blocks[0].Signer())
	if !c.signers.Exhausted(signer, sub.Now) {
		change, err := c.commit(ctx, sub)
		if err == nil && change.Outcome == rules.Applied {
			c.signers.Charge(signer, c.deps.Now())
		}
		return change, err
	}
	stored, err := c.deps.Store.Records(ctx, []store.Key{sub.Key(), sub.Key().Boundary()})
	if err != nil {
		return store.Change{}, doing("reading the record", err)
	}
	change := store.Plan(sub, stored[0], stored[1].Deletion, store.StampAt(sub.Now))
	if change.Outcome == rules.Applied {
		err = wire.RateLimited(c.signers.Wait(signer, sub.Now, 1), "%s is sending too fast; try again in a moment", sub.Blocks[0].Signer())
	}
	return change, err
}

// commit stores the blocks. An upload makes no row in the store, since on AWS it goes straight
// to the bucket. So if an attachment has no row, commit has one made and tries again.
func (c *Core) commit(ctx context.Context, sub store.Submission) (store.Change, error) {
	change, err := c.deps.Store.Commit(ctx, sub)
	if errors.Is(err, store.ErrFileMissing) {
		if err := c.deps.Files.Adopt(ctx, store.ListedFiles(sub.Blocks...)); err != nil {
			return change, doing("looking for the attachments", err)
		}
		sub.Now = c.deps.Now()
		change, err = c.deps.Store.Commit(ctx, sub)
	}
	switch {
	case errors.Is(err, store.ErrFileMissing):
		err = wire.Unprocessable(wire.CodeFileNotFound, "%v; upload it first", err)
	case errors.Is(err, store.ErrFileSize):
		err = wire.Unprocessable("FILE_SIZE_MISMATCH", "%v", err)
	}
	return change, doing("storing the blocks", err)
}

func resultOf(blocks []*envelope.Signed, change store.Change) *wire.Submitted {
	result := &wire.Submitted{BaseKey: blocks[0].BaseKey(), Outcome: change.Outcome, Applied: change.Outcome == rules.Applied}
	if len(blocks) == 1 {
		result.MessageKey = blocks[0].Key()
	} else {
		result.IncomingKey, result.OutgoingKey = blocks[0].Key(), blocks[1].Key()
	}
	if change.Outcome == rules.ConversationDeleted {
		result.BoundaryMs = change.Boundary.TimeMs
	}
	return result
}

// repair sends the deletion or newer version that made a block obsolete to the servers that
// lack it. If that cannot be queued the request fails, so that the peer tries again.
func (c *Core) repair(ctx context.Context, r route, sub store.Submission, outcome rules.Outcome) error {
	throttle, jobs := r.repairs(sub, outcome)
	if len(jobs) == 0 {
		return nil
	}
	added, err := c.deps.Store.Enqueue(ctx, throttle, sub.Now, jobs)
	if added {
		c.wake(jobs)
	}
	return doing("queueing a repair", err)
}

func (c *Core) wake(jobs []store.Job) {
	if c.deps.Wake == nil {
		return
	}
	for _, job := range jobs {
		c.deps.Wake(job.Lane)
	}
}
