package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Kind tells apart the records that may share an ID. The values are stored.
type Kind uint8

// The kinds.
const (
	KindMessage  Kind = 1 // types 1 and 2, or their tombstone
	KindReceipt  Kind = 2 // types 3 and 4
	KindBoundary Kind = 3 // type 7 or 8
	KindUser     Kind = 4 // no record: the key of a job that is about a user
)

// Key names a record. Its two users are in the form of LocalName. A conversation has one
// boundary, whose key has the users in order and no time or nonce.
type Key struct {
	envelope.ID
	Kind Kind
}

// KeyOf returns the key of the record where a block with this ID and type goes. For an ID with addresses, use KeyAt.
func KeyOf(id envelope.ID, t envelope.Type) Key {
	key := Key{ID: id.Lower()}
	switch t {
	case envelope.MessageIncoming, envelope.MessageOutgoing, envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient:
		key.Kind = KindMessage
	case envelope.ReceiptIncoming, envelope.ReceiptOutgoing:
		key.Kind = KindReceipt
	case envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo:
		return key.Boundary()
	}
	return key
}

// Boundary returns the key of the boundary of k's conversation.
func (k Key) Boundary() Key {
	return Key{ID: envelope.ID{From: min(k.From, k.To), To: max(k.From, k.To)}, Kind: KindBoundary}
}

// Conversation names the two users, whichever of them wrote.
func (k Key) Conversation() string { return min(k.From, k.To) + "|" + max(k.From, k.To) }

// Involves reports whether a user is one of the two.
func (k Key) Involves(name string) bool { return k.From == name || k.To == name }

// String returns "from|to|timeMs|nonce|kind". This form is stored.
func (k Key) String() string { return k.MessageKey(envelope.Type(k.Kind)) }

// ParseKey is the inverse of String.
func ParseKey(text string) (Key, error) {
	// A key may pair a plain login with an address, which a messageKey may not. So the users are checked here.
	from, rest, _ := strings.Cut(text, "|")
	to, numbers, _ := strings.Cut(rest, "|")
	id, kind, err := envelope.ParseMessageKey("from|to|" + numbers)
	if err != nil || !envelope.ValidUser(from) || !envelope.ValidUser(to) {
		return Key{}, fmt.Errorf("%.200q is not a record's key", text)
	}
	id.From, id.To = from, to
	return Key{ID: id, Kind: Kind(kind)}, nil
}

// MarshalText implements encoding.TextMarshaler.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Key) UnmarshalText(text []byte) (err error) {
	*k, err = ParseKey(string(text))
	return err
}

// Record is all that is stored under a Key: up to two copies, or else a deletion.
type Record struct {
	Incoming, Outgoing *envelope.Signed
	Deletion           *envelope.Signed // a tombstone or a boundary
	// The record's entries in the mailboxes of Key.To and Key.From, or 0. Every
	// write gives one of them a new value, so together they identify the record's version.
	ToStamp, FromStamp Stamp
}

// IsZero reports whether nothing is stored.
func (r Record) IsZero() bool { return r == Record{} }

// Paired reports whether the outgoing copy has its incoming copy beside it. An older version of that does not count.
func (r Record) Paired() bool {
	return r.Outgoing != nil && r.Incoming != nil && r.Incoming.Compare(r.Outgoing.Version) >= 0
}

// Blocks returns what is stored: the incoming and then the outgoing copy, or the deletion.
func (r Record) Blocks() (blocks []*envelope.Signed) {
	for _, b := range [...]*envelope.Signed{r.Incoming, r.Outgoing, r.Deletion} {
		if b != nil {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// Delivery is a block as it lies in one user's mailbox.
type Delivery struct {
	Login string
	Stamp Stamp
	Block *envelope.Signed
	// Paired says that Block is an outgoing copy, and that [Record.Paired] holds.
	Paired bool
}

// Deliveries returns the mailbox entries of the record stored under k.
func (r Record) Deliveries(k Key) []Delivery {
	to, from := r.Incoming, r.Outgoing
	if r.Deletion != nil {
		to, from = r.Deletion, r.Deletion
	}
	list := make([]Delivery, 0, 2)
	if r.ToStamp != 0 {
		list = append(list, Delivery{Login: k.To, Stamp: r.ToStamp, Block: to})
	}
	if r.FromStamp != 0 {
		list = append(list, Delivery{Login: k.From, Stamp: r.FromStamp, Block: from, Paired: r.Paired()})
	}
	return list
}

// Target returns the owner as the block spells them, on the server whose own host is given.
func (d Delivery) Target(host string) string {
	if !d.Block.Type.IsOutgoing() && d.Login == LocalName(host, d.Block.To) {
		return d.Block.To
	}
	return d.Block.From
}

// ParseRecord builds a record from stored bytes. An empty blob is an absent block.
func ParseRecord(incoming, outgoing, deletion []byte, toStamp, fromStamp Stamp) (Record, error) {
	var blocks [3]*envelope.Signed
	for i, raw := range [...][]byte{incoming, outgoing, deletion} {
		if len(raw) == 0 {
			continue
		}
		block, err := envelope.Parse(raw)
		if err != nil {
			return Record{}, err
		}
		blocks[i] = block
	}
	return Record{Incoming: blocks[0], Outgoing: blocks[1], Deletion: blocks[2], ToStamp: toStamp, FromStamp: fromStamp}, nil
}

// Raw returns a block's bytes, or nil for an absent one.
func Raw(b *envelope.Signed) []byte {
	if b == nil {
		return nil
	}
	return b.Raw
}

// RecordReader is the part of Messages that Current needs.
type RecordReader interface {
	Records(ctx context.Context, keys []Key) ([]Record, error)
}

// Current is Records without what only waits to be erased, because it has expired or lies
// below a boundary. Whatever hands blocks to a device or a peer reads them through it.
func Current(ctx context.Context, from RecordReader, keys []Key, now time.Time) ([]Record, error) {
	records, _, err := CurrentOrCleared(ctx, from, keys, now)
	return records, err
}

// CurrentOrCleared is Current that also reports which keys lie below a boundary.
func CurrentOrCleared(
	ctx context.Context, from RecordReader, keys []Key, now time.Time,
) (records []Record, cleared []bool, err error) {
	all := append([]Key(nil), keys...)
	boundaryAt := map[Key]int{}
	for _, key := range keys {
		if _, seen := boundaryAt[key.Boundary()]; !seen {
			boundaryAt[key.Boundary()] = len(all)
			all = append(all, key.Boundary())
		}
	}
	if records, err = from.Records(ctx, all); err != nil {
		return nil, nil, err
	}
	cleared = make([]bool, len(keys))
	for i, key := range keys {
		records[i] = records[i].Unexpired(now)
		boundary := records[boundaryAt[key.Boundary()]].Deletion
		if key.Kind != KindBoundary && boundary != nil && key.TimeMs < boundary.TimeMs {
			records[i], cleared[i] = Record{}, true
		}
	}
	return records[:len(keys)], cleared, nil
}
