package history

import (
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

// Chat is what is kept about a conversation as a whole.
type Chat struct {
	Peer       string  `json:"peer"` // as a block spelt it
	BoundaryMs *uint64 `json:"boundaryMs,omitempty"`
	// Unread counts the conversation's places under inUnread.
	Unread int `json:"unread,omitempty"`
}

// Chat returns an empty one if there is no conversation with peer.
func (tx *Tx) Chat(peer string) Chat {
	chat := Chat{Peer: peer}
	tx.get(inChats+strings.ToLower(peer), &chat)
	return chat
}

// Peers returns, in lower case, the users with whom there is a conversation.
func (tx *Tx) Peers() []string { return tx.under(inChats, "") }

// conversation is the part of the store that one block can change.
type conversation struct {
	*Tx
	chat   Chat
	events []Event
}

func (c *conversation) report(event Event) { c.events = append(c.events, event) }

// Apply stores a verified block that belongs to this user, if the rules let it in.
// It returns the rules' verdict, and the events for its caller to announce.
func (tx *Tx) Apply(b *envelope.Signed) (outcome rules.Outcome, events []Event) {
	if b.ExpiresAtMs != 0 && b.Expired(tx.ExpiredThrough()) {
		return rules.Deleted, nil
	}
	before := tx.Chat(tx.me.Peer(b.ID))
	c := &conversation{Tx: tx, chat: before}
	switch b.Type {
	case envelope.MessageIncoming, envelope.MessageOutgoing:
		outcome = c.applyMessage(b)
	case envelope.ReceiptIncoming, envelope.ReceiptOutgoing:
		outcome = c.applyReceipt(b)
	case envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient:
		outcome = c.applyTombstone(b)
	case envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo:
		outcome = c.applyBoundary(b)
	default:
		tx.fail(fmt.Errorf("cannot store a block of type %d", b.Type))
	}
	// Only a message or a boundary puts a conversation on the list.
	key := inChats + strings.ToLower(before.Peer)
	if c.chat != before || outcome == rules.Applied && b.Type.IsMessage() && !tx.has(key) {
		tx.put(key, c.chat)
	}
	return outcome, c.events
}

// judge asks the rules about b. stored is the block that it would replace, or nil.
func (c *conversation) judge(b, stored *envelope.Signed) rules.Outcome {
	state := rules.State{BoundaryMs: c.chat.BoundaryMs, Deleted: c.has(inDeleted + c.place(b.ID))}
	if stored != nil {
		state.Stored = &stored.Version
	}
	return rules.Judge(state, &b.Block)
}

// visible is false for no block, and for format 1.0's way to delete: a revision with nothing in it.
func visible(b *envelope.Signed) bool {
	return b != nil && (len(b.Body) > 0 || len(b.Attachments) > 0)
}

func (c *conversation) applyMessage(b *envelope.Signed) rules.Outcome {
	place := c.place(b.ID)
	replaced := c.signed(inMessages + place)
	if outcome := c.judge(b, replaced); outcome != rules.Applied {
		return outcome
	}
	c.putRaw(inMessages+place, b.Raw)
	c.put(shortKey(b.ID, place), true)
	c.expireAt(b.ExpiresAtMs, inMessages+place)
	if replaced != nil {
		c.UnmarkForNewVersion(b.ID)
	}
	event := Event{ID: b.BaseKey(), RevisionTimeMs: b.RevisionTimeMs}
	switch {
	case visible(b) && !visible(replaced):
		event.Kind = EventMessage
		if strings.HasSuffix(place, incomingSuffix) && !c.has(inRead+place) {
			c.put(inUnread+place, true)
			c.chat.Unread++
		}
	case visible(b) && b.RevisionTimeMs != replaced.RevisionTimeMs:
		event.Kind = EventEdited
	case !visible(b) && visible(replaced):
		event.Kind = EventDeleted
		c.dropUnread(place)
	default:
		return rules.Applied // A re-encryption changes nothing that a person sees.
	}
	c.report(event)
	return rules.Applied
}

// applyTombstone keeps a duplicate too. The deletion may be known without its block, or from one under an older key.
func (c *conversation) applyTombstone(b *envelope.Signed) rules.Outcome {
	outcome := c.judge(b, nil)
	if outcome == rules.ConversationDeleted {
		return outcome
	}
	place := c.place(b.ID)
	c.putRaw(inDeleted+place, b.Raw)
	c.delete(inReactions + place)
	if erased := c.erase(place); visible(erased) {
		c.report(Event{Kind: EventDeleted, ID: erased.BaseKey()})
	}
	return outcome
}

// applyBoundary keeps a duplicate, as applyTombstone does.
func (c *conversation) applyBoundary(b *envelope.Signed) rules.Outcome {
	outcome := c.judge(b, nil)
	if outcome == rules.ConversationDeleted {
		return outcome
	}
	c.putRaw(string(c.RefOf(b.ID, b.Type)), b.Raw)
	if outcome == rules.Applied {
		c.chat.BoundaryMs = &b.TimeMs
		c.eraseBefore(b.TimeMs)
		c.wakeTimer(c.chat.Peer)
		c.report(Event{Kind: EventCleared, ID: b.BaseKey()})
	}
	return outcome
}

// erase removes the message at place, and returns it if there was one.
func (c *conversation) erase(place string) *envelope.Signed {
	b := c.signed(inMessages + place)
	if b != nil {
		c.delete(shortKey(b.ID, place))
		c.delete(inMessages + place)
		c.delete(inWritten + inMessages + place)
		c.UnmarkForNewVersion(b.ID)
		c.dropUnread(place)
	}
	return b
}

// eraseBefore also drops the tombstones below the boundary, which now does their work.
func (c *conversation) eraseBefore(boundaryMs uint64) {
	from, to := placesOf(c.chat.Peer), placeAt(c.chat.Peer, boundaryMs)
	for _, place := range c.between(inMessages, from, to) {
		c.erase(place)
	}
	for _, section := range []string{
		inDeleted, inReceipts, inRead, inReactions, inUndelivered, inKeyChanges, inWritten + inDeleted, inWritten + inReceipts,
	} {
		c.deleteBetween(section, from, to)
	}
	if c.me.Is(c.chat.Peer) {
		c.NotesErasedBefore(boundaryMs)
	}
}

func (c *conversation) isCleared(id envelope.ID) bool {
	return c.chat.BoundaryMs != nil && id.TimeMs < *c.chat.BoundaryMs
}

func (c *conversation) dropUnread(place string) {
	if c.has(inUnread + place) {
		c.delete(inUnread + place)
		c.chat.Unread--
	}
}

func shortKey(id envelope.ID, place string) string {
	return inShortIDs + ShortID(id.BaseKey()) + "/" + place
}
