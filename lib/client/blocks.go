package client

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// eachBlock calls visit with every stored block, as it came, up to 100 at a time: boundaries, then
// tombstones, then messages, then receipts and notes. For a deletion that an older version stored
// without its block, it signs one as this user. visit may use the Client.
func (c *Client) eachBlock(ctx context.Context, visit func([]*envelope.Signed) error) error {
	for _, section := range []string{inChats, inDeleted, inMessages, inReceipts} {
		for from := ""; ; {
			var names []string
			var blocks []*envelope.Signed
			err := c.view(ctx, func(l *ledger) {
				names = l.first(section, from, afterAll, wire.MaxRestored)
				for _, name := range names {
					if b := l.keptBlock(section, name); b != nil {
						blocks = append(blocks, b)
					}
				}
			})
			if err == nil && len(blocks) > 0 {
				err = visit(blocks)
			}
			if err != nil {
				return err
			}
			if len(names) == 0 {
				break
			}
			from = justAfter(names[len(names)-1])
		}
	}
	return nil
}

// keptBlock returns nil for a conversation that has no boundary.
func (l *ledger) keptBlock(section, name string) *envelope.Signed {
	var missing envelope.Block
	switch {
	case section == inChats:
		kept, chat := l.signed(inBoundaries+name), l.chat(name)
		if kept != nil || chat.BoundaryMs == nil {
			return kept
		}
		missing.Type = envelope.ConversationDeletedByFrom
		missing.ID = envelope.ID{From: l.client.nameFor(chat.Peer), To: chat.Peer, TimeMs: *chat.BoundaryMs, Nonce: rand.Uint32()}
	case section == inDeleted && string(l.raw(section+name)) == "true":
		missing = l.client.tombstone(l.idAt(name))
	default:
		return l.signed(section + name)
	}
	b, err := envelope.Sign(missing, l.client.account.Key)
	if err != nil {
		l.fail(fmt.Errorf("signing the deletion at %s: %w", name, err))
	}
	return b
}
