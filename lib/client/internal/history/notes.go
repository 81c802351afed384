package history

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

// Note is the plaintext of a type 3 and 4 pair whose body is encrypted as a message's is.
type Note struct {
	// Read lists the time and the nonce of messages that the note's sender has read.
	Read  [][2]uint64 `json:"read,omitempty"`
	React *Reaction   `json:"react,omitempty"`
	Timer *Timer      `json:"timer,omitempty"`
	// Facts count only in a note from the user to the user.
	Facts []Fact `json:"facts,omitempty"`
}

// Reaction names a message, and gives the note's sender's emoji on it.
type Reaction struct {
	From   string `json:"from"`
	TimeMs uint64 `json:"timeMs"`
	Nonce  uint32 `json:"nonce"`
	Emoji  string `json:"emoji"`
}

// OpenNote returns an empty Note unless b holds one that me can read.
func OpenNote(me *self.User, b *envelope.Signed) Note {
	var note Note
	plaintext, err := me.Open(b)
	if err != nil || json.Unmarshal([]byte(plaintext), &note) != nil {
		return Note{}
	}
	return note
}

// applyReceipt keeps a receipt or a note whatever its body holds, as a later version may understand it.
func (c *conversation) applyReceipt(b *envelope.Signed) rules.Outcome {
	key := inReceipts + c.place(b.ID)
	if outcome := c.judge(b, c.signed(key)); outcome != rules.Applied {
		return outcome
	}
	c.putRaw(key, b.Raw)
	c.expireAt(b.ExpiresAtMs, key)
	id, isReceipt := parseReceipt(b.Body)
	if !isReceipt {
		c.applyNote(b)
	} else if strings.EqualFold(id.To, b.From) && strings.EqualFold(id.From, b.To) { // Only its recipient can have read a message.
		c.markRead(id)
	}
	return rules.Applied
}

// parseReceipt returns the message that a receipt in the clear names. SHiNE's own clients write those.
func parseReceipt(body []byte) (id envelope.ID, ok bool) {
	for _, login := range []*string{&id.To, &id.From} {
		if len(body) == 0 || len(body) <= int(body[0]) {
			return id, false
		}
		end := 1 + int(body[0])
		*login, body = string(body[1:end]), body[end:]
	}
	if len(body) != 8+4+2 {
		return id, false
	}
	id.TimeMs, id.Nonce = binary.BigEndian.Uint64(body), binary.BigEndian.Uint32(body[8:])
	return id, envelope.ValidLogin(id.To) && envelope.ValidLogin(id.From)
}

func (c *conversation) applyNote(b *envelope.Signed) {
	note := OpenNote(c.me, b)
	for _, read := range note.Read {
		if read[1] <= math.MaxUint32 {
			id := envelope.ID{From: b.To, To: b.From, TimeMs: read[0], Nonce: uint32(read[1])}
			c.markRead(id)
			c.expireMarks(id, b)
		}
	}
	if note.Timer != nil {
		c.applyTimer(*note.Timer, b)
	}
	if c.me.Is(c.chat.Peer) {
		c.applyFacts(note.Facts, b)
	}
	if note.React == nil {
		return
	}
	target := envelope.ID{From: b.From, To: b.To, TimeMs: note.React.TimeMs, Nonce: note.React.Nonce}
	if !strings.EqualFold(note.React.From, target.From) {
		target.From, target.To = target.To, target.From
	}
	if strings.EqualFold(note.React.From, target.From) {
		c.applyReaction(target, b)
		c.expireMarks(target, b)
	}
}

// markRead marks a message as read by its recipient, even one that has not arrived yet.
func (c *conversation) markRead(id envelope.ID) {
	place := c.place(id)
	if c.isCleared(id) || c.has(inRead+place) {
		return
	}
	c.put(inRead+place, true)
	if c.me.Is(id.To) {
		c.dropUnread(place)
		return
	}
	if value[Undelivered](c.Tx, inUndelivered+place).Code == CodeLost {
		c.delete(inUndelivered + place)
	}
	c.report(Event{Kind: EventRead, ID: id.BaseKey()})
}

// Unread is a message that this user has not read.
type Unread struct {
	envelope.ID
	ExpiresAtMs uint64
}

// MarkRead marks messages from peer as read on this device alone.
func (tx *Tx) MarkRead(peer string, unread []Unread) {
	c := &conversation{Tx: tx, chat: tx.Chat(peer)}
	for _, m := range unread {
		c.markRead(m.ID)
	}
	tx.put(inChats+strings.ToLower(peer), c.chat)
}

// UnreadThrough returns the unread messages of last's conversation, up to and including last.
func (tx *Tx) UnreadThrough(last envelope.ID) (unread []Unread) {
	for _, place := range tx.between(inUnread, placesOf(tx.me.Peer(last)), justAfter(tx.place(last))) {
		if b := tx.signed(inMessages + place); b != nil {
			unread = append(unread, Unread{b.ID, b.ExpiresAtMs})
		}
	}
	return unread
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
	c.report(Event{Kind: EventReaction, ID: target.BaseKey(), Note: notePlace})
}

// reactionNotes returns the notes with each user's last reaction to the message at place, by login.
func (tx *Tx) reactionNotes(place string) (found []*envelope.Signed) {
	notes := value[map[string]string](tx, inReactions+place)
	for _, from := range slices.Sorted(maps.Keys(notes)) {
		if b := tx.signed(inReceipts + notes[from]); b != nil {
			found = append(found, b)
		}
	}
	return found
}
