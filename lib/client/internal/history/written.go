package history

import (
	"crypto/ed25519"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Written is a block of this device's making. For a message or a note it is the user's own copy.
type Written struct {
	*envelope.Signed
	// SealedTo is the key that the recipient's copy was encrypted to.
	SealedTo ed25519.PublicKey
}

// writing tells a block that this device made from one that a thief made with the same key.
type writing struct {
	TimeMs   uint64            `json:"timeMs"`
	Version  envelope.Version  `json:"version"`
	Signer   ed25519.PublicKey `json:"signer"`
	SealedTo ed25519.PublicKey `json:"sealedTo,omitempty"`
	// Trusts is that of the recipient's Pin at the time.
	Trusts int `json:"trusts,omitempty"`
	// Servers are the one that accepted it and those that the user then listed, which all get the whole pair.
	Servers []string `json:"servers"`
}

// sameWriting reports whether b says the same as a block at its Ref with that time and version. All tombstones do.
func sameWriting(b *envelope.Signed, timeMs uint64, version envelope.Version) bool {
	return b.Type.IsTombstone() || b.TimeMs == timeMs && b.Version == version
}

func (tx *Tx) writing(b *envelope.Signed) writing {
	return value[writing](tx, inWritten+string(tx.RefOf(b.ID, b.Type)))
}

// Wrote reports whether this device made b, and may sign it again without asking the user.
func (tx *Tx) Wrote(b *envelope.Signed) bool {
	w := tx.writing(b)
	return w.Signer != nil && sameWriting(b, w.TimeMs, w.Version) && tx.MaySignFor(w.Signer)
}

// WroteAt reports whether this device made b, and it went to that server as a pair and not by a move.
func (tx *Tx) WroteAt(url string, b *envelope.Signed) bool {
	w := tx.writing(b)
	return sameWriting(b, w.TimeMs, w.Version) && wire.Lists(w.Servers, url)
}

func (tx *Tx) wroteRefAt(url string, ref Ref) bool {
	b := tx.Block(ref)
	return b != nil && tx.WroteAt(url, b)
}

func (tx *Tx) countAsWrittenAt(servers []string, b *envelope.Signed) {
	w := tx.writing(b)
	w.Servers = link.Distinct(w.Servers, servers)
	tx.put(inWritten+string(tx.RefOf(b.ID, b.Type)), w)
}

// Reader returns the key to which b, which this device wrote, may be encrypted again on a server's word: the one
// that it was encrypted to before, or one that a person has trusted since. So nobody new gets to read it unasked.
func (tx *Tx) Reader(b *envelope.Signed) ed25519.PublicKey {
	w, pin := tx.writing(b), tx.Pin(b.To)
	if pin.Trusts > w.Trusts {
		return pin.Trusted
	}
	return w.SealedTo
}

// Sent stores blocks that a server has accepted from this device.
func (tx *Tx) Sent(url string, blocks ...Written) {
	servers := tx.Listed()
	if !wire.Lists(servers, url) {
		servers = append([]string{url}, servers...)
	}
	var refs []Ref
	for _, b := range blocks {
		tx.announceDeferred(stampOf(b.Signed))
		_, events := tx.Apply(b.Signed)
		tx.Announce(events...)
		ref := tx.RefOf(b.ID, b.Type)
		if stored := tx.signed(string(ref)); stored == nil || !sameWriting(stored, b.TimeMs, b.Version) {
			continue
		}
		tx.put(inWritten+string(ref), writing{b.TimeMs, b.Version, tx.me.PublicKey(), b.SealedTo, tx.Pin(b.To).Trusts, servers})
		tx.unset(debtKey(url, ref))
		if b.Type.IsTombstone() || b.Type.IsBoundary() {
			tx.unmarkIfFoundHere(b.ID)
		}
		refs = append(refs, ref)
	}
	// Another server may take the pair and lose it before this device looks. Its own copy being there then proves nothing.
	tx.OweOthers(url, refs, Debt{Reason: Rollback, Quiet: true})
	tx.Journal(url, refs)
}
