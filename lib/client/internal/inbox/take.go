package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxHeld bounds the undecided blocks in memory. The rest come again at the next login.
const maxHeld = 1000

// arrival is a block that belongs to this user, with the event that brought it.
type arrival struct {
	*envelope.Signed
	event wire.Arrived
}

// take verifies and stores blocks, and only then acknowledges them. What it stores comes from the blocks alone.
func (r *Receiver) take(ctx context.Context, events []wire.Arrived) error {
	var acks []wire.Ack
	var parsed, accepted []arrival
	var blocks []*envelope.Signed
	expiredThrough, err := history.Read(ctx, r.inbox.DB, (*history.Tx).ExpiredThrough)
	if err != nil {
		return err
	}
	for _, event := range events {
		b, err := r.parse(event)
		if err != nil {
			acks = append(acks, r.reject(event, err))
			continue
		}
		if b.Expired(expiredThrough) { // It does not matter who signed it, so it need not wait for a key.
			acks = append(acks, ackOf(b))
			continue
		}
		parsed, blocks = append(parsed, arrival{b, event}), append(blocks, b)
	}
	verdicts, err := r.verifier.Verify(ctx, blocks)
	if err != nil {
		return err
	}
	for i, b := range parsed {
		switch verdicts[i] {
		case trust.Accepted:
			accepted = append(accepted, b)
			acks = append(acks, ackOf(b.Signed))
		case trust.Rejected:
			acks = append(acks, r.reject(b.event, fmt.Errorf("it is not signed by %s", b.Signer())))
		case trust.Undecided:
			r.hold(b.event)
		}
	}
	stored, err := r.store(ctx, accepted)
	if err != nil {
		return fmt.Errorf("cannot store new messages, so they stay on the server: %w", err)
	}
	r.heldCount.Store(int64(len(r.held)))
	r.cn.Acks.Add(acks, stored.checkpoint)
	if stored.revoked {
		return link.ErrRevoked
	}
	return nil
}

func ackOf(b *envelope.Signed) wire.Ack {
	return wire.Ack{MessageKey: b.Key(), RevisionTimeMs: &b.RevisionTimeMs, ReencryptedAtMs: &b.ReencryptedAtMs}
}

func (r *Receiver) parse(event wire.Arrived) (*envelope.Signed, error) {
	raw, err := wire.DecodeBase64(event.BlobB64)
	if err != nil {
		return nil, err
	}
	b, err := envelope.Parse(raw)
	if err != nil {
		return nil, err
	}
	me := r.inbox.Link.Me
	isMine := me.Is(b.To) && !b.Type.IsOutgoing() || me.Is(b.From) && !b.Type.IsIncoming()
	if !isMine {
		return nil, errors.New("it belongs to another user")
	}
	return b, nil
}

func (r *Receiver) reject(event wire.Arrived, why error) wire.Ack {
	r.inbox.Warn(fmt.Errorf("rejected the block %.160q from %s: %w", event.MessageKey, r.cn.Server, why))
	return wire.Ack{MessageKey: event.MessageKey, RevisionTimeMs: &event.RevisionTimeMs, ReencryptedAtMs: &event.ReencryptedAtMs}
}

func (r *Receiver) hold(event wire.Arrived) {
	if len(r.held) == maxHeld {
		r.overflowed = true
	} else if !slices.Contains(r.held, event) {
		r.held = append(r.held, event)
	}
}

// retryHeld returns ErrStartOver if blocks have been let in while more wait on the server than it could keep.
func (r *Receiver) retryHeld(ctx context.Context) error {
	held := r.held
	if len(held) == 0 {
		return nil
	}
	r.held = nil
	if err := r.take(ctx, held); err != nil {
		return err
	}
	if r.overflowed && len(r.held) < len(held) {
		return link.ErrStartOver
	}
	return nil
}

// commit is what came of storing a batch.
type commit struct {
	checkpoint uint64
	// news are the blocks that changed something.
	news []history.Ref
	// progressed says that some block need not cross the link again.
	progressed bool
	// revoked says that a note among them has signed this device out.
	revoked bool
}

// store applies blocks in one commit.
func (r *Receiver) store(ctx context.Context, blocks []arrival) (c commit, err error) {
	if len(blocks) == 0 {
		return c, nil
	}
	// Servers promise no order, and Listen reports in the order of the events' numbers.
	slices.SortStableFunc(blocks, func(a, b arrival) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	if err := r.inbox.DB.Update(ctx, func(tx *history.Tx) { c = r.apply(tx, blocks) }); err != nil {
		return c, err
	}
	if c.progressed {
		r.cn.Progressed()
	}
	r.news += len(c.news)
	if r.inBacklog.Load() {
		r.inbox.Fetched(r.news)
	}
	return c, nil
}

func (r *Receiver) apply(tx *history.Tx, blocks []arrival) (c commit) {
	url, quietBeforeMs, hasDebts := r.cn.Server, tx.QuietBefore(), tx.HasDebts(r.cn.Server)
	var earlier []history.Event
	var present []history.Ref
	hasQueued := tx.HasQueued()
	for _, b := range blocks {
		outcome, events := tx.Apply(b.Signed)
		switch {
		case b.event.Backlog && max(b.TimeMs, b.RevisionTimeMs) < quietBeforeMs:
		case hasQueued && tx.DeferIfQueued(b.Signed, events):
		case b.event.Backlog && r.cn.Backlog.NewestFirst:
			earlier = append(earlier, events...)
		default:
			tx.Announce(events...)
		}
		if outcome != rules.Applied && outcome != rules.Duplicate {
			continue
		}
		ref := tx.RefOf(b.ID, b.Type)
		present = append(present, ref)
		if outcome == rules.Applied {
			c.news, c.progressed = append(c.news, ref), true
		}
		if outcome == rules.Duplicate && b.Type == envelope.MessageOutgoing {
			tx.CompareFiles(url, b.Signed)
		}
		if hasDebts && tx.Paid(url, b.Signed, b.event.Paired) {
			c.progressed = true
		}
	}
	tx.AnnounceEarlier(earlier)
	// A listed server passes its news on by itself, as a rule. What a former one had must be carried.
	tx.OweOthers(url, c.news, history.Debt{Reason: history.Move, Quiet: wire.Lists(tx.Listed(), url)})
	tx.Journal(url, present)
	c.checkpoint, c.revoked = tx.Offer(r.cn), tx.Revoked()
	return c
}
