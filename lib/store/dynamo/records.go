package dynamo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	conversationPrefix = "c#"
	// boundarySort comes after every time, so that no range below a boundary holds it.
	boundarySort = "~"
)

func conversationPartition(key store.Key) string { return conversationPrefix + key.Conversation() }

func recordKey(key store.Key) item {
	if key.Kind == store.KindBoundary {
		return keyOf(conversationPartition(key), boundarySort)
	}
	direction := '>'
	if key.From > key.To {
		direction = '<'
	}
	return keyOf(conversationPartition(key), fmt.Sprintf("%s%08x%c%d", sortable(key.TimeMs), key.Nonce, direction, key.Kind))
}

// recordItem has names of one letter, since a short message must stay within one write unit.
func recordItem(key store.Key, r store.Record) item {
	it := recordKey(key).with(item{"t": number(r.ToStamp), "f": number(r.FromStamp)})
	for name, block := range map[string]*envelope.Signed{"i": r.Incoming, "o": r.Outgoing, "d": r.Deletion} {
		if block != nil {
			it[name] = &types.AttributeValueMemberB{Value: block.Raw}
		}
	}
	if key.Kind == store.KindBoundary {
		it["ms"] = number(r.Deletion.TimeMs)
	}
	return it
}

// parseRecord returns the zero Record for no item.
func parseRecord(it item) (store.Record, error) {
	r, err := store.ParseRecord(it.bytes("i"), it.bytes("o"), it.bytes("d"), store.Stamp(it.number("t")), store.Stamp(it.number("f")))
	return r, it.damaged(err)
}

func parseKeyed(it item) (store.KeyedRecord, error) {
	r, err := parseRecord(it)
	if err != nil {
		return store.KeyedRecord{}, err
	}
	block := cmp.Or(r.Incoming, r.Outgoing, r.Deletion)
	if block == nil {
		return store.KeyedRecord{}, it.damaged(errors.New("it holds no block"))
	}
	// A block may name a user of this server by address. The partition has the names that keys use.
	var conversation store.Key
	conversation.From, conversation.To, _ = strings.Cut(strings.TrimPrefix(it.text("pk"), conversationPrefix), "|")
	return store.KeyedRecord{Key: conversation.Of(block), Record: r}, nil
}

// unchanged is the condition that the stored record is exactly r. Every write changes a
// stamp, so no other revision and no tombstone can have come since r was judged.
func unchanged(r store.Record) expression {
	if r.IsZero() {
		return absent
	}
	return expression{condition: "#t = :to AND #f = :from", values: item{":to": number(r.ToStamp), ":from": number(r.FromStamp)}}
}

func (s *Store) record(ctx context.Context, key store.Key) (store.Record, error) {
	found, err := s.get(ctx, recordKey(key))
	if err != nil {
		return store.Record{}, err
	}
	return parseRecord(found)
}

// Records implements store.Messages.
func (s *Store) Records(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	wanted := make([]item, len(keys))
	for i, key := range keys {
		wanted[i] = recordKey(key)
	}
	found, err := s.getAll(ctx, wanted)
	if err != nil {
		return nil, err
	}
	records := make([]store.Record, len(keys))
	for i, key := range wanted {
		if records[i], err = parseRecord(found[key.address()]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// EachRecord implements store.Scanner.
func (s *Store) EachRecord(ctx context.Context, visit func(store.Key, store.Record) error) error {
	return store.EachScanned(ctx, s, visit)
}

// ScanRecords implements store.Scanner.
func (s *Store) ScanRecords(ctx context.Context, place string) ([]store.KeyedRecord, string, error) {
	return scanPage(ctx, s, conversationPrefix, place, parseKeyed)
}
