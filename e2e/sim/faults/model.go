package faults

import (
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// The model says what must remain of a set of blocks, whatever their order. It
// is written from the protocol and shares no code with package rules or any store.

// block is a signed block as the model sees it.
type block struct {
	envelope.Block // with logins in lower case
	// text is its base64.
	text     string
	from, to *user
	// name is the same for blocks that a server takes for duplicates, and for no others.
	name string
}

func newBlock(b envelope.Block, signer ed25519.PrivateKey, from, to *user) *block {
	raw, err := b.Encode()
	if err != nil {
		panic(err)
	}
	text := wire.EncodeBase64(append(raw, signature(signer)...))
	b.ID = b.Lower()
	name := fmt.Sprintf("%s at version %d.%d", b.Key(), b.RevisionTimeMs, b.ReencryptedAtMs)
	switch {
	case b.Type.IsBoundary():
		name = fmt.Sprintf("the boundary of %s and %s at %d", min(from.address(), to.address()), max(from.address(), to.address()), b.TimeMs)
	case b.Type.IsTombstone():
		name = "the tombstone of " + b.BaseKey()
	}
	return &block{Block: b, text: text, from: from, to: to, name: name}
}

func (b *block) isDeletion() bool { return b.Type.IsTombstone() || b.Type.IsBoundary() }

func (b *block) belongsTo(u *user) bool {
	return u == b.to && !b.Type.IsOutgoing() || u == b.from && !b.Type.IsIncoming()
}

// deletes reports whether b is a boundary or a tombstone that does away with other.
func (b *block) deletes(other *block) bool {
	if b.Type.IsBoundary() {
		sameUsers := b.from == other.from && b.to == other.to || b.from == other.to && b.to == other.from
		return sameUsers && other.TimeMs < b.TimeMs
	}
	return b.Type.IsTombstone() && other.Type.IsMessage() && b.ID == other.ID
}

// replaces reports whether b is a later version of other.
func (b *block) replaces(other *block) bool {
	later := b.RevisionTimeMs > other.RevisionTimeMs || b.RevisionTimeMs == other.RevisionTimeMs && b.ReencryptedAtMs > other.ReencryptedAtMs
	return b.Type <= envelope.ReceiptOutgoing && b.Type == other.Type && b.ID == other.ID && later
}

// survivors returns the sorted names of u's blocks that do not expire, and that no other block deletes or replaces.
func survivors(blocks []*block, u *user) (names []string) {
	for _, b := range blocks {
		if b.belongsTo(u) && !b.vanishes() && !slices.ContainsFunc(blocks, func(other *block) bool { return other.deletes(b) || other.replaces(b) }) {
			names = append(names, b.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
