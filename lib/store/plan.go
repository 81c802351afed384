package store

import (
	"bytes"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

// Submission is one request's blocks, already verified.
type Submission struct {
	// Blocks is one block, or the incoming and then the outgoing copy of one message or receipt.
	Blocks []*envelope.Signed
	// Jobs, at most one to a lane, are recorded with the blocks if any is applied. A push
	// job is recorded only if the incoming copy is stored for the first time.
	Jobs []Job
	// AckedBy, unless it is zero, is the AckID of a session that has the blocks already.
	// The entries that they get in its user's mailbox are written as acknowledged by it.
	AckedBy SessionID
	// Outdated, if set, is a stored deletion under a replaced key. The same deletion, signed anew, takes its place.
	Outdated *envelope.Signed
	// Host is this server's address host. It matters only to blocks that name their users by address.
	Host string
	// WithoutFiles lets the blocks list files that are Awaited.
	WithoutFiles bool
	// MaybeStored says that the blocks are often known already, as a peer's are. Only the cost depends on it.
	MaybeStored bool
	Now         time.Time
}

// Key returns the key of the record where the blocks go.
func (s Submission) Key() Key { return KeyAt(s.Host, s.Blocks[0].ID, s.Blocks[0].Type) }

// Change is a planned write. Unless Outcome is rules.Applied there is nothing to write.
type Change struct {
	Key     Key
	Outcome rules.Outcome
	// Boundary is the conversation's boundary that the blocks were judged by, or nil.
	Boundary *envelope.Signed
	// Old is replaced by New; a zero New removes the record.
	Old, New Record
	// Added and Removed are mailbox entries. Removing an entry removes its acks.
	Added, Removed []Delivery
	// AckedBy is the submission's.
	AckedBy SessionID
	Files   []FileChange
	Jobs    []Job
}

// StampsPerPlan is how many consecutive stamps Plan may use.
const StampsPerPlan = 2

// Plan judges sub against the record stored under its key and the conversation's
// boundary (for a boundary block, that is old.Deletion), and returns all that must be written.
func Plan(sub Submission, old Record, boundary *envelope.Signed, stamp Stamp) Change {
	c := Change{Key: sub.Key(), Boundary: boundary, Old: old, New: old, AckedBy: sub.AckedBy}
	applied := false
	for _, b := range sub.Blocks {
		// The outgoing copy is last, so a pair that changes nothing has its outcome.
		c.Outcome = rules.Judge(stateFor(b, old, boundary), &b.Block)
		if c.Outcome == rules.Duplicate && sub.Outdated != nil && bytes.Equal(sub.Outdated.Raw, Raw(old.Deletion)) {
			c.Outcome = rules.Applied
		}
		if c.Outcome == rules.Applied {
			c.place(b, stamp)
			applied = true
		}
	}
	if applied {
		c.Outcome = rules.Applied
		c.diffMailboxes()
		c.addJobs(sub, stamp)
	}
	if sub.WithoutFiles {
		c.allowAwaitedFiles()
	}
	return c
}

// Erasure plans the removal of a record that lies below a boundary.
func Erasure(key Key, old Record) Change {
	c := Change{Key: key, Outcome: rules.Applied, Old: old, Removed: old.Deliveries(key)}
	c.release(old.Incoming)
	c.release(old.Outgoing)
	return c
}

func stateFor(b *envelope.Signed, old Record, boundary *envelope.Signed) rules.State {
	state := rules.State{Deleted: old.Deletion != nil}
	if boundary != nil {
		state.BoundaryMs = &boundary.TimeMs
	}
	switch {
	case b.Type.IsIncoming() && old.Incoming != nil:
		state.Stored = &old.Incoming.Version
	case b.Type.IsOutgoing() && old.Outgoing != nil:
		state.Stored = &old.Outgoing.Version
	}
	return state
}

// place puts an applied block into the new record, under a new mailbox entry.
func (c *Change) place(b *envelope.Signed, stamp Stamp) {
	switch b.Type {
	case envelope.MessageIncoming, envelope.ReceiptIncoming:
		c.release(c.Old.Incoming)
		c.New.Incoming, c.New.ToStamp = b, stamp
	case envelope.MessageOutgoing, envelope.ReceiptOutgoing:
		c.release(c.Old.Outgoing)
		c.New.Outgoing, c.New.FromStamp = b, stamp+1
	case envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient, envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo:
		c.release(c.Old.Incoming)
		c.release(c.Old.Outgoing)
		c.New = Record{Deletion: b, ToStamp: stamp}
		if c.Key.From != c.Key.To { // A conversation with oneself has only one mailbox.
			c.New.FromStamp = stamp + 1
		}
	}
	c.reference(b)
}

func (c *Change) diffMailboxes() {
	before, after := c.Old.Deliveries(c.Key), c.New.Deliveries(c.Key)
	c.Added, c.Removed = without(after, before), without(before, after)
}

func without(list, others []Delivery) (rest []Delivery) {
	for _, d := range list {
		same := func(other Delivery) bool {
			return other.Login == d.Login && other.Stamp == d.Stamp && other.Block == d.Block
		}
		if !slices.ContainsFunc(others, same) {
			rest = append(rest, d)
		}
	}
	return rest
}

func (c *Change) addJobs(sub Submission, stamp Stamp) {
	firstStored := c.Old.Incoming == nil && c.New.Incoming != nil
	for _, job := range sub.Jobs {
		if job.Lane.Kind() != LanePush || firstStored {
			c.Jobs = append(c.Jobs, job)
		}
	}
	if c.Key.Kind == KindBoundary {
		c.Jobs = append(c.Jobs, NewJob(NewLane(LaneErase, c.Key.Conversation()), c.Key, sub.Now))
	}
	for i := range c.Jobs {
		c.Jobs[i].ID = stamp
	}
	c.addExpiryJobs(stamp, sub.Now)
}
