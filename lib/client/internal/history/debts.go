package history

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Ref names where a block is stored, whichever version is there. Deletions sort before messages, and those before notes.
type Ref string

// RefOf returns the Ref of a block of that type.
func (tx *Tx) RefOf(id envelope.ID, kind envelope.Type) Ref {
	switch {
	case kind.IsBoundary():
		return Ref(inBoundaries + strings.ToLower(tx.me.Peer(id)))
	case kind.IsTombstone():
		return Ref(inDeleted + tx.place(id))
	case kind.IsReceipt():
		return Ref(inReceipts + tx.place(id))
	}
	return Ref(inMessages + tx.place(id))
}

// Block returns what is stored at ref, or nil. Format 1 kept no block for a deletion, so for those it signs one as this user.
func (tx *Tx) Block(ref Ref) *envelope.Signed {
	raw := tx.raw(string(ref))
	var missing envelope.Block
	if place, ok := strings.CutPrefix(string(ref), inDeleted); ok && string(raw) == "true" {
		missing = tx.me.Tombstone(tx.idAt(place))
	} else if peer, ok := strings.CutPrefix(string(ref), inBoundaries); ok && raw == nil && tx.Chat(peer).BoundaryMs != nil {
		chat := tx.Chat(peer)
		missing = tx.me.Boundary(chat.Peer, *chat.BoundaryMs, rand.Uint32())
	} else {
		return tx.signed(string(ref))
	}
	b, err := envelope.Sign(missing, tx.me.Key())
	if err != nil {
		tx.fail(fmt.Errorf("signing the deletion at %s: %w", ref, err))
	}
	return b
}

// Reason says why a server is owed a block. A later one includes the earlier ones.
type Reason int

const (
	// Move gives a server the user's own copy.
	Move Reason = iota
	// Check also makes sure that the server has the recipient's copy of what this user wrote.
	Check
	// Rollback is Check for a server that has, or may have, gone back in time. The user's own copy being
	// there proves nothing, since another device may just have restored it.
	Rollback
)

// Debt says that a server may lack a stored block.
type Debt struct {
	Reason Reason `json:"reason"`
	// Quiet says that the server most likely has the block, or will get it from another, so the user need not be told.
	Quiet bool `json:"quiet,omitempty"`
	// Code is that of the server's last refusal, unless that will pass.
	Code string `json:"code,omitempty"`
	// Final says that the block has been given up. The Debt stays, so that the user can see it.
	Final bool `json:"final,omitempty"`
	// TextKept says that the server has the message without its files or, with Rollback, that it had.
	TextKept bool `json:"textKept,omitempty"`
}

// Owed is a Debt with its block.
type Owed struct {
	Debt
	Ref Ref
	// Block is nil if it has been deleted since.
	Block *envelope.Signed
}

func debtKey(url string, ref Ref) string { return inCarry + url + " " + string(ref) }

// Owe adds a Debt, unless the block is already owed for as good a reason.
func (tx *Tx) Owe(url string, ref Ref, debt Debt) {
	var known Debt
	if tx.get(debtKey(url, ref), &known) {
		if known.Final && debt.Reason != Rollback {
			return
		}
		debt.Reason, debt.Quiet = max(debt.Reason, known.Reason), debt.Quiet && known.Quiet
		debt.TextKept = known.TextKept && debt.Reason == Rollback
	}
	if tx.set(debtKey(url, ref), debt) && !debt.Quiet {
		tx.RaiseWork()
	}
}

// OweAll owes a server every stored block, and the facts that it enforces.
func (tx *Tx) OweAll(url string, debt Debt) {
	owe := func(ref Ref) {
		var known Debt
		notYetMoved := tx.get(debtKey(url, ref), &known) && known.Reason == Move && !known.Quiet && !known.Final
		// A server cannot have lost what it has yet to be given, unless it was listed before and took the pair then.
		if !notYetMoved || debt.Reason == Rollback && tx.wroteRefAt(url, ref) {
			tx.Owe(url, ref, debt)
		}
	}
	for _, peer := range tx.Peers() {
		if tx.Chat(peer).BoundaryMs != nil {
			owe(Ref(inBoundaries + peer))
		}
	}
	for _, section := range []string{inDeleted, inMessages, inReceipts} {
		for _, place := range tx.under(section, "") {
			owe(Ref(section + place))
		}
	}
	tx.ChangeServer(url, func(s *Server) { s.FactsTurn, s.VisitedMs = 0, 0 })
}

// OweOthers owes a block that is news to each listed server but source, which has it.
func (tx *Tx) OweOthers(source string, refs []Ref, debt Debt) {
	for _, url := range tx.Listed() {
		if wire.SameServer(url, source) {
			continue
		}
		for _, ref := range refs {
			if known := value[Debt](tx, debtKey(url, ref)); known.Final || known.TextKept { // What became of an earlier version says nothing about this one.
				tx.delete(debtKey(url, ref))
			}
			tx.Owe(url, ref, debt)
		}
	}
}

// HasDebts reports whether a server has any Debt, even one that has been given up.
func (tx *Tx) HasDebts(url string) bool { return tx.hasUnder(debtKey(url, "")) }

// Debts returns the first limit of a server's debts that come after a Ref, which may be empty.
func (tx *Tx) Debts(url string, after Ref, limit int) (all []Owed) {
	for _, name := range tx.first(debtKey(url, ""), justAfter(string(after)), afterAll, limit) {
		ref := Ref(name)
		all = append(all, Owed{value[Debt](tx, debtKey(url, ref)), ref, tx.Block(ref)})
	}
	return all
}

// LoudDebts returns a server's debts that are not Quiet, and whose block is still stored.
func (tx *Tx) LoudDebts(url string) (all []Owed) {
	for _, name := range tx.under(debtKey(url, ""), "") {
		owed := Owed{Debt: value[Debt](tx, debtKey(url, Ref(name))), Ref: Ref(name)}
		if !owed.Quiet {
			owed.Block = tx.Block(owed.Ref)
		}
		if owed.Block != nil {
			all = append(all, owed)
		}
	}
	return all
}

// DebtCount returns how many debts a server has.
func (tx *Tx) DebtCount(url string) int { return len(tx.under(debtKey(url, ""), "")) }

// MessagesAt returns how many of the stored messages a server is not owed.
func (tx *Tx) MessagesAt(url string) (count int) {
	for _, place := range tx.under(inMessages, "") {
		if debt := value[*Debt](tx, debtKey(url, Ref(inMessages+place))); debt == nil || debt.Quiet {
			count++
		}
	}
	return count
}

// Settle records what a server made of a block: its Debt becomes next or, with nil, ends.
// It does nothing if the block or its Debt has changed since owed was read.
func (tx *Tx) Settle(url string, owed Owed, next *Debt) {
	var known Debt
	if !tx.get(debtKey(url, owed.Ref), &known) || known.Reason > owed.Reason {
		return
	}
	stored := tx.Block(owed.Ref)
	if stored != nil && (owed.Block == nil || !sameWriting(stored, owed.Block.TimeMs, owed.Block.Version)) {
		return
	}
	if next == nil || stored == nil {
		tx.delete(debtKey(url, owed.Ref))
	} else {
		tx.set(debtKey(url, owed.Ref), next)
	}
}

// Paid ends the Debt for a block that the server has just sent in its present version, and reports whether there was one.
// Where a rollback is only possible, the server's word that it has the whole pair spares asking it.
func (tx *Tx) Paid(url string, b *envelope.Signed, paired bool) bool {
	ref := tx.RefOf(b.ID, b.Type)
	var debt Debt
	if !tx.get(debtKey(url, ref), &debt) || tx.mayLackFiles(ref, debt) {
		return false
	}
	if debt.Reason == Rollback && b.Type.IsOutgoing() && (!paired || !debt.Quiet) && tx.WroteAt(url, b) {
		return false
	}
	tx.delete(debtKey(url, ref))
	return true
}

// mayLackFiles reports whether a server that has the block of a Debt must still be asked about
// its files. Another device may have given it the block without them.
func (tx *Tx) mayLackFiles(ref Ref, debt Debt) bool {
	if !debt.TextKept && (debt.Quiet || debt.Final) {
		return false
	}
	stored := tx.Block(ref)
	return stored != nil && len(stored.Attachments) > 0
}

// CompareFiles deals with the user's own copy of a message that a server has sent at the stored version. If only one of
// the two has files, a device has given a server the text alone. The whole one is kept, and owed.
func (tx *Tx) CompareFiles(url string, b *envelope.Signed) {
	ref := tx.RefOf(b.ID, b.Type)
	stored := tx.Block(ref)
	if stored == nil || stored.Type != b.Type || len(stored.Attachments) == len(b.Attachments) {
		return
	}
	if len(b.Attachments) > 0 {
		tx.putRaw(string(ref), b.Raw)
	}
	for _, listed := range tx.Listed() {
		sentIt, debt := wire.SameServer(listed, url), value[Debt](tx, debtKey(listed, ref))
		if hasTextOnly := sentIt == (len(b.Attachments) == 0); !hasTextOnly || debt.TextKept {
			continue
		}
		if debt.Reason == Check { // Only a Rollback checks the pair before the version is raised.
			debt.Reason = Rollback
		}
		tx.put(debtKey(listed, ref), Debt{Reason: debt.Reason, TextKept: true})
		tx.RaiseWork()
	}
}

// ReopenDebts makes the debts that were given up count again.
func (tx *Tx) ReopenDebts(url string) {
	for _, name := range tx.under(debtKey(url, ""), "") {
		key := debtKey(url, Ref(name))
		if debt := value[Debt](tx, key); debt.Final {
			tx.put(key, Debt{Reason: debt.Reason, TextKept: debt.TextKept})
		}
	}
}
