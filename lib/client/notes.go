package client

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	maxReadPerNote = 500
	// maxEmojiSize, in bytes, has room for the longest joined emoji.
	maxEmojiSize = 64
)

// Reaction is one user's emoji on a message.
type Reaction struct {
	From string
	// Emoji is the other user's text, and so may be anything. In an Event it is empty for a reaction that was taken back.
	Emoji string
}

// note is the plaintext of a type 3 and 4 pair whose body is encrypted as a message's is.
type note struct {
	// Read lists the time and the nonce of messages that the note's sender has read.
	Read  [][2]uint64   `json:"read,omitempty"`
	React *noteReaction `json:"react,omitempty"`
}

type noteReaction struct {
	From   string `json:"from"`
	TimeMs uint64 `json:"timeMs"`
	Nonce  uint32 `json:"nonce"`
	Emoji  string `json:"emoji"`
}

// React puts an emoji on the message with that ID or ShortID, in place of the user's earlier one.
// An empty emoji takes that back.
func (c *Client) React(ctx context.Context, id, emoji string) error {
	if len(emoji) > maxEmojiSize || !utf8.ValidString(emoji) || strings.ContainsFunc(emoji, unicode.IsSpace) {
		return fmt.Errorf("%.80q is not a reaction: give one emoji", emoji)
	}
	stored, err := c.find(ctx, id)
	if err != nil {
		return err
	}
	mine := c.fromMe(stored.ID)
	for _, earlier := range stored.reactions {
		if c.isMe(earlier.From) {
			mine.TimeMs = earlier.TimeMs + 1 // The later note wins.
		}
	}
	return c.sendNote(ctx, mine, note{React: &noteReaction{stored.From, stored.TimeMs, stored.Nonce, emoji}})
}

// fromMe returns the logins of id's conversation, with this user as the sender.
func (c *Client) fromMe(id envelope.ID) envelope.ID {
	if c.isMe(id.From) {
		return envelope.ID{From: id.From, To: id.To}
	}
	return envelope.ID{From: id.To, To: id.From}
}

// sendNote sends n between id's logins, with a time no earlier than id's.
func (c *Client) sendNote(ctx context.Context, id envelope.ID, n note) error {
	recipient, err := c.recipient(ctx, id.To)
	if err != nil {
		return err
	}
	plaintext, err := json.Marshal(n)
	if err != nil {
		return fmt.Errorf("encoding a note: %w", err)
	}
	draft := envelope.Block{ID: id, Type: envelope.ReceiptIncoming}
	draft.Nonce = rand.Uint32()
	_, _, err = c.sendNew(ctx, id.To, nil, func(timeMs uint64) (pair, error) {
		draft.TimeMs = max(timeMs, id.TimeMs)
		return c.sealPair(draft, recipient.Key, string(plaintext))
	})
	return err
}

// openNote reports whether b holds a note that this device can read.
func (c *Client) openNote(b *envelope.Signed) (n note, ok bool) {
	plaintext, err := c.account.open(b)
	return n, err == nil && json.Unmarshal([]byte(plaintext), &n) == nil
}

func (c *Client) openReaction(b *envelope.Signed) Reaction {
	reaction := Reaction{From: b.From}
	if n, ok := c.openNote(b); ok && n.React != nil {
		reaction.Emoji = n.React.Emoji
	}
	return reaction
}

func (c *conversation) applyNote(b *envelope.Signed) {
	n, ok := c.client.openNote(b)
	if !ok {
		return
	}
	if !c.client.isMe(b.From) {
		c.put(inSendsNote+strings.ToLower(c.Peer), true)
	}
	for _, read := range n.Read {
		if read[1] <= math.MaxUint32 {
			c.markRead(envelope.ID{From: b.To, To: b.From, TimeMs: read[0], Nonce: uint32(read[1])})
		}
	}
	if n.React == nil {
		return
	}
	target := envelope.ID{From: b.From, To: b.To, TimeMs: n.React.TimeMs, Nonce: n.React.Nonce}
	if !strings.EqualFold(n.React.From, target.From) {
		target.From, target.To = target.To, target.From
	}
	if strings.EqualFold(n.React.From, target.From) {
		c.applyReaction(target, b)
	}
}

// applyReaction points at the note and copies nothing from it, so the emoji is stored only encrypted.
func (c *conversation) applyReaction(target envelope.ID, b *envelope.Signed) {
	place, notePlace, from := c.place(target), c.place(b.ID), strings.ToLower(b.From)
	notes := map[string]string{}
	c.get(inReactions+place, &notes)
	if notePlace < notes[from] || c.isCleared(target) || c.has(inDeleted+place) {
		return
	}
	notes[from] = notePlace
	c.put(inReactions+place, notes)
	c.report(eventRecord{Kind: EventReaction, ID: target.BaseKey(), Note: notePlace})
}

// reactionNotes returns the notes with each user's last reaction to the message at place, by login.
func (l *ledger) reactionNotes(place string) (found []*envelope.Signed) {
	var notes map[string]string
	l.get(inReactions+place, &notes)
	for _, from := range slices.Sorted(maps.Keys(notes)) {
		if b := l.signed(inReceipts + notes[from]); b != nil {
			found = append(found, b)
		}
	}
	return found
}
