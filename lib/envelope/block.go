// Package envelope reads, writes, signs and verifies SHiNE's signed blocks:
// formats 1.0, 1.1 and 1.2, and the legacy read receipt. It never looks inside a body.
package envelope

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
)

// Limits of every format.
const (
	MaxBodySize    = 16384
	MaxAttachments = 12
	MaxLoginLength = 60
)

// Format is a block's byte layout.
type Format uint8

// The formats. The zero value is the one that new blocks should have. Format 1.2 has no value
// of its own: it is how a Format11 block with an ExpiresAtMs is written.
const (
	Format11     Format = iota // every type; this project's own layout
	Format10                   // types 1 and 2, with no re-encryption time
	FormatLegacy               // types 3 and 4, with no version or attachments
)

func (f Format) String() string {
	switch f {
	case Format11:
		return "1.1"
	case Format10:
		return "1.0"
	case FormatLegacy:
		return "dm2"
	}
	return fmt.Sprintf("Format(%d)", uint8(f))
}

// Type says what a block means, who signs it and whom it belongs to.
type Type uint16

// The types. A message or a receipt travels as two copies, one for each user.
const (
	MessageIncoming           Type = 1
	MessageOutgoing           Type = 2
	ReceiptIncoming           Type = 3
	ReceiptOutgoing           Type = 4
	MessageDeletedBySender    Type = 5
	MessageDeletedByRecipient Type = 6
	ConversationDeletedByFrom Type = 7
	ConversationDeletedByTo   Type = 8
)

// IsMessage reports whether t is a copy of a message.
func (t Type) IsMessage() bool { return t == MessageIncoming || t == MessageOutgoing }

// IsReceipt reports whether t is a copy of a read receipt.
func (t Type) IsReceipt() bool { return t == ReceiptIncoming || t == ReceiptOutgoing }

// IsIncoming reports whether t is the copy that belongs to To.
func (t Type) IsIncoming() bool { return t == MessageIncoming || t == ReceiptIncoming }

// IsOutgoing reports whether t is the copy that belongs to From.
func (t Type) IsOutgoing() bool { return t == MessageOutgoing || t == ReceiptOutgoing }

// IsTombstone reports whether t deletes one message.
func (t Type) IsTombstone() bool {
	return t == MessageDeletedBySender || t == MessageDeletedByRecipient
}

// IsBoundary reports whether t deletes all of a conversation before its time.
func (t Type) IsBoundary() bool {
	return t == ConversationDeletedByFrom || t == ConversationDeletedByTo
}

// Version orders the revisions of one copy. The zero value is the original.
type Version struct {
	RevisionTimeMs  uint64
	ReencryptedAtMs uint64
}

// Compare returns -1, 0 or +1 as v is older than, the same as, or newer than other.
func (v Version) Compare(other Version) int {
	return cmp.Or(
		cmp.Compare(v.RevisionTimeMs, other.RevisionTimeMs),
		cmp.Compare(v.ReencryptedAtMs, other.ReencryptedAtMs),
	)
}

// Attachment names an encrypted file that a message needs.
type Attachment struct {
	Hash Hash
	Size uint64
}

// Block is all that a signature covers. A field that its format lacks is zero.
type Block struct {
	Format Format
	ID
	Type Type
	Version
	ExpiresAtMs uint64 // 0 for a block that never expires
	Attachments []Attachment
	Body        []byte
}

// Expired reports whether the block has an expiry, and nowMs has reached it.
func (b *Block) Expired(nowMs uint64) bool { return b.ExpiresAtMs != 0 && nowMs >= b.ExpiresAtMs }

// Key returns the block's messageKey.
func (b *Block) Key() string { return b.MessageKey(b.Type) }

// Signer returns the login or address whose key must have signed the block.
func (b *Block) Signer() string {
	if b.Type == MessageDeletedByRecipient || b.Type == ConversationDeletedByTo {
		return b.To
	}
	return b.From
}

// Signed is a block with the bytes that it travels as. It comes from Parse or
// Sign and must not be changed, or the two would disagree.
type Signed struct {
	Block
	Raw []byte
}

// Sign encodes b and signs it with key. It fails if b breaks a rule of its format.
func Sign(b Block, key ed25519.PrivateKey) (*Signed, error) {
	unsigned, err := b.Encode()
	if err != nil {
		return nil, err
	}
	return Parse(append(unsigned, ed25519.Sign(key, unsigned)...))
}

// Split returns the signed bytes and their signature.
func (s *Signed) Split() (message, signature []byte) {
	n := len(s.Raw) - ed25519.SignatureSize
	return s.Raw[:n], s.Raw[n:]
}

// Verify reports whether the block was signed with key, which should be the Signer's.
func (s *Signed) Verify(key ed25519.PublicKey) bool {
	message, signature := s.Split()
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
}

// validate holds the rules that go beyond the byte layout. Its errors name the field.
func (b *Block) validate() error {
	if err := b.CheckUsers(); err != nil {
		return err
	}
	switch {
	case !b.Format.allows(b.Type):
		return fmt.Errorf("type: format %s has no type %d", b.Format, b.Type)
	case b.Format != Format11 && b.ReencryptedAtMs != 0:
		return fmt.Errorf("reencryptedAtMs: format %s has no such field", b.Format)
	case b.Format == FormatLegacy && b.RevisionTimeMs != 0:
		return fmt.Errorf("revisionTimeMs: format %s has no such field", b.Format)
	case len(b.Attachments) > MaxAttachments:
		return fmt.Errorf("attachments: %d is over the limit of %d", len(b.Attachments), MaxAttachments)
	case len(b.Attachments) > 0 && !b.Type.IsMessage():
		return fmt.Errorf("attachments: type %d takes none", b.Type)
	case len(b.Body) > MaxBodySize:
		return fmt.Errorf("body: %d bytes is over the limit of %d", len(b.Body), MaxBodySize)
	}
	if b.ExpiresAtMs != 0 {
		if err := b.checkExpiry(); err != nil {
			return err
		}
	}
	deletes := b.Type.IsTombstone() || b.Type.IsBoundary()
	mayBeEmpty := b.Format == Format10 && (b.RevisionTimeMs > 0 || len(b.Attachments) > 0)
	switch {
	case deletes && len(b.Body) > 0:
		return fmt.Errorf("body: type %d takes none", b.Type)
	case !deletes && len(b.Body) == 0 && !mayBeEmpty:
		return fmt.Errorf("body: type %d needs one", b.Type)
	}
	return nil
}

// checkExpiry holds the rules of format 1.2.
func (b *Block) checkExpiry() error {
	switch {
	case b.Format != Format11:
		return fmt.Errorf("expiresAtMs: format %s has no such field", b.Format)
	case !b.Type.IsMessage() && !b.Type.IsReceipt():
		return fmt.Errorf("expiresAtMs: type %d takes none", b.Type)
	case b.ExpiresAtMs <= b.TimeMs:
		return fmt.Errorf("expiresAtMs: %d is not after timeMs", b.ExpiresAtMs)
	}
	return nil
}

func (f Format) allows(t Type) bool {
	switch f {
	case Format11:
		return t >= MessageIncoming && t <= ConversationDeletedByTo
	case Format10:
		return t.IsMessage()
	case FormatLegacy:
		return t.IsReceipt()
	}
	return false
}
