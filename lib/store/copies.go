package store

import "github.com/shine-dm/shinedm/lib/rules"

// An ErasurePlan returns the change that removes some of a record's copies, or false if it leaves them all.
type ErasurePlan func(Key, Record) (Change, bool)

// CopiesErasure plans the removal of the copies in a record that belong to owner, or of both copies if owner is empty.
// It spares a record with a stamp that is not below before. A deletion is never removed.
func CopiesErasure(owner string, before Stamp) ErasurePlan {
	return func(key Key, old Record) (Change, bool) {
		if max(old.ToStamp, old.FromStamp) >= before {
			return Change{}, false
		}
		c := Change{Key: key, Outcome: rules.Applied, Old: old, New: old}
		if old.Incoming != nil && (owner == "" || owner == key.To) {
			c.release(old.Incoming)
			c.New.Incoming, c.New.ToStamp = nil, 0
		}
		if old.Outgoing != nil && (owner == "" || owner == key.From) {
			c.release(old.Outgoing)
			c.New.Outgoing, c.New.FromStamp = nil, 0
		}
		c.diffMailboxes()
		return c, len(c.Removed) > 0
	}
}
