package client

import (
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

// chatRecord is what is kept about a conversation as a whole.
type chatRecord struct {
	Peer       string  `json:"peer"` // as a block spelt it
	BoundaryMs *uint64 `json:"boundaryMs,omitempty"`
	// Unread counts the conversation's places under inUnread.
	Unread int `json:"unread,omitempty"`
}

func (l *ledger) chat(peer string) chatRecord {
	chat := chatRecord{Peer: peer}
	l.get(inChats+strings.ToLower(peer), &chat)
	return chat
}

// conversation is the part of a ledger that one block can change.
type conversation struct {
	*ledger
	chatRecord
	events []eventRecord
}

func (c *conversation) report(event eventRecord) { c.events = append(c.events, event) }

// apply stores a verified block that belongs to this user, if the rules let it in.
// It returns the events for its caller to announce, and whether the block was news.
func (l *ledger) apply(b *envelope.Signed) (events []eventRecord, applied bool) {
	before := l.chat(l.peer(b.ID))
	c := &conversation{ledger: l, chatRecord: before}
	key := inChats + strings.ToLower(c.Peer)
	switch b.Type {
	case envelope.MessageIncoming, envelope.MessageOutgoing:
		applied = c.applyMessage(b)
	case envelope.ReceiptIncoming, envelope.ReceiptOutgoing:
		applied = c.applyReceipt(b)
	case envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient:
		applied = c.applyTombstone(b)
	case envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo:
		applied = c.applyBoundary(b)
	default:
		l.fail(fmt.Errorf("cannot store a block of type %d", b.Type))
	}
	// Only a message or a boundary puts a conversation on the list.
	if c.chatRecord != before || applied && b.Type.IsMessage() && !l.has(key) {
		l.put(key, c.chatRecord)
	}
	return c.events, applied
}

// judge asks the rules about b. stored is the block that it would replace, or nil.
func (c *conversation) judge(b, stored *envelope.Signed) rules.Outcome {
	state := rules.State{BoundaryMs: c.BoundaryMs, Deleted: c.has(inDeleted + c.place(b.ID))}
	if stored != nil {
		state.Stored = &stored.Version
	}
	return rules.Judge(state, &b.Block)
}

// visible is false for no block, and for format 1.0's way to delete: a revision with nothing in it.
func visible(b *envelope.Signed) bool {
	return b != nil && (len(b.Body) > 0 || len(b.Attachments) > 0)
}

func (c *conversation) applyMessage(b *envelope.Signed) (applied bool) {
	place := c.place(b.ID)
	replaced := c.block(place)
	if c.judge(b, replaced) != rules.Applied {
		return false
	}
	c.putRaw(inMessages+place, b.Raw)
	c.put(shortKey(b.ID, place), true)
	if replaced != nil {
		c.delete(inUndelivered + place) // A new version is forwarded afresh.
	}
	event := eventRecord{ID: b.BaseKey(), RevisionTimeMs: b.RevisionTimeMs}
	switch {
	case visible(b) && !visible(replaced):
		event.Kind = EventMessage
		if strings.HasSuffix(place, incomingSuffix) && !c.has(inRead+place) {
			c.put(inUnread+place, true)
			c.Unread++
		}
	case visible(b) && b.RevisionTimeMs != replaced.RevisionTimeMs:
		event.Kind = EventEdited
	case !visible(b) && visible(replaced):
		event.Kind = EventDeleted
		c.dropUnread(place)
	default:
		return true // A re-encryption changes nothing that a person sees.
	}
	c.report(event)
	return true
}

// applyReceipt keeps a receipt or a note whatever its body holds, as a later version may understand it.
func (c *conversation) applyReceipt(b *envelope.Signed) (applied bool) {
	key := inReceipts + c.place(b.ID)
	if c.judge(b, c.signed(key)) != rules.Applied {
		return false
	}
	c.putRaw(key, b.Raw)
	id, isReceipt := parseReceipt(b.Body)
	switch {
	case !isReceipt:
		c.applyNote(b)
	case strings.EqualFold(id.To, b.From) && strings.EqualFold(id.From, b.To): // Only its recipient can have read a message.
		c.markRead(id)
	}
	return true
}

// markRead marks a message as read by its recipient, even one that has not arrived yet.
func (c *conversation) markRead(id envelope.ID) {
	place := c.place(id)
	if c.isCleared(id) || c.has(inRead+place) {
		return
	}
	c.put(inRead+place, true)
	if c.client.isMe(id.To) {
		c.dropUnread(place)
	} else {
		c.report(eventRecord{Kind: EventRead, ID: id.BaseKey()})
	}
}

func (c *conversation) isCleared(id envelope.ID) bool {
	return c.BoundaryMs != nil && id.TimeMs < *c.BoundaryMs
}

func (c *conversation) dropUnread(place string) {
	if c.has(inUnread + place) {
		c.delete(inUnread + place)
		c.Unread--
	}
}

// applyTombstone keeps a duplicate too. The deletion may be known without its block, or from one under an older key.
func (c *conversation) applyTombstone(b *envelope.Signed) (applied bool) {
	outcome := c.judge(b, nil)
	if outcome == rules.ConversationDeleted {
		return false
	}
	place := c.place(b.ID)
	c.putRaw(inDeleted+place, b.Raw)
	c.delete(inReactions + place)
	if erased := c.erase(place); visible(erased) {
		c.report(eventRecord{Kind: EventDeleted, ID: erased.BaseKey()})
	}
	return outcome == rules.Applied
}

// applyBoundary keeps a duplicate, as applyTombstone does.
func (c *conversation) applyBoundary(b *envelope.Signed) (applied bool) {
	outcome := c.judge(b, nil)
	if outcome == rules.ConversationDeleted {
		return false
	}
	c.putRaw(inBoundaries+strings.ToLower(c.Peer), b.Raw)
	if outcome == rules.Applied {
		c.BoundaryMs = &b.TimeMs
		c.eraseBefore(b.TimeMs)
		c.report(eventRecord{Kind: EventCleared, ID: b.BaseKey()})
	}
	return outcome == rules.Applied
}

// erase removes the message at place, and returns it if there was one.
func (c *conversation) erase(place string) *envelope.Signed {
	b := c.block(place)
	if b != nil {
		c.delete(shortKey(b.ID, place))
		c.delete(inMessages + place)
		c.dropUnread(place)
	}
	return b
}

// eraseBefore also drops the tombstones below the boundary, which now does their work.
func (c *conversation) eraseBefore(boundaryMs uint64) {
	from, to := placesOf(c.Peer), placeAt(c.Peer, boundaryMs)
	for _, place := range c.between(inMessages, from, to) {
		c.erase(place)
	}
	for _, section := range []string{inDeleted, inReceipts, inRead, inReactions} {
		for _, place := range c.between(section, from, to) {
			c.delete(section + place)
		}
	}
}

func shortKey(id envelope.ID, place string) string {
	return inShortIDs + shortID(id.BaseKey()) + "/" + place
}
