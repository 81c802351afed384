package dynamo

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// Commit implements store.Messages. It plans the write for the record that it expects to be
// stored, and makes the transaction conditional on that. If a condition fails, DynamoDB returns
// what is really stored, and Commit plans again.
// The Boundary of an applied change is nil unless it had to be read.
func (s *Store) Commit(ctx context.Context, sub store.Submission) (store.Change, error) {
	c := commit{store: s, sub: sub, key: sub.Key(), began: time.Now()}
	// An original is nearly always new, so it is written without a read. Any other block
	// probably meets a stored record, and a read costs less than a failed transaction.
	if first := sub.Blocks[0]; sub.MaybeStored || first.Version != (envelope.Version{}) || first.Type.IsTombstone() || first.Type.IsBoundary() {
		old, err := s.record(ctx, c.key)
		if err != nil {
			return store.Change{}, err
		}
		c.expect(old)
	}
	if err := retryUntilDone(ctx, c.try); err != nil {
		return store.Change{}, err
	}
	return c.change, nil
}

// commit is the state of one Commit.
type commit struct {
	store *Store
	sub   store.Submission
	key   store.Key
	began time.Time

	old      store.Record
	boundary *envelope.Signed
	change   store.Change
}

func (c *commit) expect(old store.Record) {
	c.old = old
	if c.key.Kind == store.KindBoundary {
		c.boundary = old.Deletion
	}
}

func (c *commit) try(ctx context.Context) (done bool, err error) {
	stamp := c.store.stamps(c.sub.Now.Add(time.Since(c.began)), store.StampsPerPlan)
	for _, taken := range []store.Stamp{c.old.ToStamp, c.old.FromStamp} {
		if stamp <= taken && taken < stamp+store.StampsPerPlan {
			return false, nil // Conditions tell versions apart by their stamps, so try other ones.
		}
	}
	c.change = store.Plan(c.sub, c.old, c.boundary, stamp)
	if c.change.Outcome != rules.Applied {
		return true, c.recheckBoundary(ctx)
	}
	refused, err := c.store.transact(ctx, c.store.actions(c.change))
	if refused == nil {
		return true, err
	}
	return false, c.handleRefusal(ctx, refused)
}

// recheckBoundary is for blocks that were judged without the boundary, and not applied. If they lie
// below it, their outcome is ConversationDeleted instead. A boundary only rises, so it is safe to read it last.
func (c *commit) recheckBoundary(ctx context.Context) error {
	if c.key.Kind == store.KindBoundary || c.change.Outcome == rules.ConversationDeleted {
		return nil
	}
	boundary, err := c.store.record(ctx, c.key.Boundary())
	c.change = store.Plan(c.sub, c.old, boundary.Deletion, 0) // it cannot become applied, so it needs no stamp
	return err
}

// The positions in a commit's transaction. A boundary's own commit has no check.
const (
	recordAction = iota
	boundaryCheck
)

// handleRefusal updates what the commit expects from the items that failed its conditions.
// It returns an error if another try cannot help.
func (c *commit) handleRefusal(ctx context.Context, refused refusals) error {
	recordFound, recordDiffers := refused[recordAction]
	if recordDiffers {
		old, err := parseRecord(recordFound)
		if err != nil {
			return err
		}
		c.expect(old)
	}
	if found, above := refused[boundaryCheck]; above && c.key.Kind != store.KindBoundary {
		boundary, err := parseRecord(found)
		c.boundary = boundary.Deletion
		return err
	}
	if recordDiffers {
		return nil
	}
	// That leaves a file in the way, or a stamp that was taken.
	return c.change.CheckFiles(func(hash envelope.Hash) (store.File, error) { return c.store.File(ctx, hash) })
}

// actions returns the transaction of an applied change.
func (s *Store) actions(c store.Change) []action {
	actions := []action{recordAction: s.put(recordItem(c.Key, c.New), unchanged(c.Old))}
	if c.Key.Kind != store.KindBoundary {
		actions = append(actions, s.check(recordKey(c.Key.Boundary()), expression{
			condition: "attribute_not_exists(#pk) OR #ms <= :time",
			values:    item{":time": number(c.Key.TimeMs)},
		}))
	}
	for _, d := range c.Added {
		entry := entryKey(d.Login, d.Stamp).with(item{"k": text(c.Key.String())})
		if d.Login == c.AckedBy.Login {
			entry[slotName(c.AckedBy.Slot)] = text(c.AckedBy.Tag)
		}
		actions = append(actions, s.put(entry, absent))
	}
	for _, d := range c.Removed {
		actions = append(actions, s.remove(entryKey(d.Login, d.Stamp), always))
	}
	for _, file := range c.Files {
		actions = append(actions, s.changeFile(file))
	}
	for _, job := range c.Jobs {
		actions = append(actions, s.addJob(job)...)
	}
	return actions
}
