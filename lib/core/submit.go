package core

import (
	"context"
	"errors"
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
	users, err := c.admit(ctx, blocks, c.checkUsers)
	if code, _ := codeOf(err); code == wire.CodeBadSignature {
		change, err := c.previewUnderPreviousKey(ctx, users, blocks, err)
		if err != nil {
			return nil, err
		}
		return resultOf(blocks, change), c.repair(ctx, c.route(users, p.SourceServer), c.submission(blocks), change.Outcome)
	}
	if err != nil {
		return nil, err
	}
	signer, other := users.signerAndOther(blocks[0])
	var subscribers []store.SessionID
	var restriction *wire.Error
	err = c.together(
		func() (err error) { subscribers, err = c.subscribers(ctx, blocks[0], other); return err },
		func() (err error) { restriction, err = c.restriction(ctx, signer, other); return err },
		func() error { return c.findEcholess(ctx, call, p, signer) },
	)
	if err != nil {
		return nil, err
	}
	route, forwarded := c.route(users, p.SourceServer), p.SourceServer != ""
	sub := c.submission(blocks)
	sub.AckedBy, sub.MaybeStored, sub.Jobs = call.withoutEcho.AckID(), forwarded, route.Forwards(sub.Key(), blocks, sub.Now)
	forwards := len(sub.Jobs)
	sub.Jobs = append(sub.Jobs, c.relayJobs(users, sub)...)
	if len(subscribers) > 0 {
		sub.Jobs = append(sub.Jobs, c.pushJob(other, sub))
	}
	if restriction == nil { // A restricted signer has a tighter limit.
		if err := c.limitUnseen(ctx, users, sub); err != nil {
			return nil, err
		}
	}
	change, err := c.commitIfPermitted(ctx, sub, restriction, forwarded)
	if err == nil && c.outdates(users, change) {
		sub.Outdated, sub.Now = change.Old.Deletion, c.deps.Now()
		change, err = c.commitIfPermitted(ctx, sub, restriction, forwarded)
	}
	if err != nil {
		return nil, err
	}
	result := resultOf(blocks, change)
	result.Relayed = forwarded && c.onlyRelays(users)
	if !result.Applied {
		return result, c.repair(ctx, route, sub, change.Outcome)
	}
	c.wake(change.Jobs)
	result.ForwardedServers, result.WaitsHere = forwards, c.waitsHere(ctx, users, blocks[0])
	posts := c.announce(ctx, call, change, subscribers, result)
	call.afterReply = func(ctx context.Context) error {
		if blocks[0].Expired(uint64(c.deps.Now().UnixMilli())) { // A slow commit has outlasted the block's time.
			posts = nil
		}
		return errors.Join(
			c.post(ctx, posts), c.charge(ctx, change, signer), c.noteAnswer(ctx, users, blocks[0]), c.push(ctx, change.Jobs),
		)
	}
	return result, nil
}

// waitsHere reports whether b is a message to a directory's user who lists no server, as in Solana's format 1,
// and has no session here. They may well use another of the directory's servers.
func (c *Core) waitsHere(ctx context.Context, users parties, b *envelope.Signed) bool {
	unlisted := users.to.FetchedMs != 0 && len(users.to.AccessServers) == 0
	if !unlisted || b.Type != envelope.MessageIncoming || isHidden(b) || users.names.From == users.names.To {
		return false
	}
	sessions, err := c.deps.Store.Sessions(ctx, users.names.To)
	return err == nil && len(sessions) == 0 // The message is stored, so a failure here must not fail the request.
}

// previewUnderPreviousKey returns the refusal, unless a replaced key signed the blocks and they would change nothing.
// A peer that repeats a forward after a key change then does not take it for undelivered.
func (c *Core) previewUnderPreviousKey(
	ctx context.Context, users parties, blocks []*envelope.Signed, refusal error,
) (store.Change, error) {
	for _, b := range blocks {
		if !c.signedBy(b, users.signer(b).KeysAt(&b.Block)...) {
			return store.Change{}, refusal
		}
	}
	change, err := c.preview(ctx, c.submission(blocks))
	if err != nil {
		return change, err
	}
	if change.Outcome == rules.Applied {
		return change, refusal
	}
	return change, nil
}

func (c *Core) submission(blocks []*envelope.Signed) store.Submission {
	return store.Submission{Blocks: blocks, Host: c.config.Hosts.Own, Now: c.deps.Now()}
}

// subscribers returns the recipient's sessions that b may have to be pushed to. They are read before
// the commit, so that the commit records a push job only for a user who has a subscription.
func (c *Core) subscribers(ctx context.Context, b *envelope.Signed, recipient string) ([]store.SessionID, error) {
	if b.Type != envelope.MessageIncoming || isHidden(b) || store.IsForeign(recipient) {
		return nil, nil
	}
	ids, err := c.deps.Store.Subscribers(ctx, recipient)
	return ids, doing("reading the push subscribers", err)
}

// commit stores the blocks. An upload makes no row in the store, since on AWS it goes straight
// to the bucket. So if an attachment has no row, commit has one made and tries again.
func (c *Core) commit(ctx context.Context, sub store.Submission) (store.Change, error) {
	if sub.Blocks[0].Addressed() && !c.hostPinned.Load() {
		if err := store.PinHost(ctx, c.deps.Store, sub.Host); err != nil {
			return store.Change{}, doing("storing the address host", err)
		}
		c.hostPinned.Store(true)
	}
	change, err := c.deps.Store.Commit(ctx, sub)
	if errors.Is(err, store.ErrFileMissing) {
		_, err = c.deps.Files.Adopt(ctx, store.ListedFiles(sub.Blocks...))
		if err == nil && sub.WithoutFiles {
			err = c.deps.Files.Await(ctx, sub.Blocks[0].Attachments)
		}
		if err != nil {
			return change, doing("looking for the attachments", err)
		}
		sub.Now = c.deps.Now()
		change, err = c.deps.Store.Commit(ctx, sub)
	}
	switch {
	case errors.Is(err, store.ErrFileMissing):
		err = wire.Refuse(wire.CodeFileNotFound, "%v; upload it first", err)
	case errors.Is(err, store.ErrFileSize):
		err = wire.Refuse(wire.CodeFileSizeMismatch, "%v", err)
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
func (c *Core) repair(ctx context.Context, r store.Route, sub store.Submission, outcome rules.Outcome) error {
	throttle, jobs := r.Repairs(sub, outcome)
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
