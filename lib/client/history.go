package client

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// Message is the current version of a message.
type Message struct {
	// ID is the protocol's baseKey, "from|to|timeMs|nonce". It is the same on every device.
	ID       string
	From, To string
	// Outgoing says that this user wrote the message, on whichever device.
	Outgoing bool
	Time     time.Time
	// EditedAt is zero unless the message was edited.
	EditedAt time.Time
	// Read says that the recipient has read it.
	Read  bool
	Text  string
	Files []e2ee.File
	// ReplyTo is the ID of the message that this one answers, or empty. That message may have been deleted.
	ReplyTo string
	// Reactions has at most one for each of the two users.
	Reactions []Reaction
	// Undelivered is set if one of the recipient's servers is known not to have taken the message.
	Undelivered *Undelivered
	// Err says why Text and Files are empty: e2ee.ErrUnsupported, ErrDecrypt or ErrDamaged.
	Err error
}

// ShortID returns 8 characters that stand for ID wherever a Client takes one.
func (m Message) ShortID() string { return shortID(m.ID) }

// Chat sums up the conversation with one user.
type Chat struct {
	Peer   string
	Unread int
	// Last is nil if no message is left.
	Last *Message
	// ClearedAt is the time before which everything was deleted, or zero.
	ClearedAt time.Time
}

// Page picks a run of a conversation's messages. Every field is optional.
type Page struct {
	// After and Before are IDs or ShortIDs, and are not on the page themselves. An ID
	// works even if its message has been deleted since.
	After, Before string
	// Since leaves out what was written before it.
	Since time.Time
	// Limit is the most messages on the page. They are the first ones if After or Since is set,
	// and otherwise the last.
	Limit int
}

// History returns the last limit stored messages with peer, oldest first, or all
// of them if limit is 0. It does not connect: call Sync first, or run Listen.
func (c *Client) History(ctx context.Context, peer string, limit int) ([]Message, error) {
	return c.HistoryPage(ctx, peer, Page{Limit: limit})
}

// HistoryPage returns a page of the stored messages with peer, oldest first. To go further back, pass
// the first one's ID as Before. It does not connect.
func (c *Client) HistoryPage(ctx context.Context, peer string, page Page) ([]Message, error) {
	peer, err := c.UserName(peer)
	if err != nil {
		return nil, err
	}
	var after, before envelope.ID
	if page.After != "" {
		after, err = c.resolveIn(ctx, peer, page.After)
	}
	if page.Before != "" && err == nil {
		before, err = c.resolveIn(ctx, peer, page.Before)
	}
	if err != nil {
		return nil, err
	}
	var found []storedMessage
	err = c.view(ctx, func(l *ledger) {
		from, to := placeAt(peer, uint64(max(0, page.Since.UnixMilli()))), placesEnd(peer)
		if page.After != "" {
			from = max(from, justAfter(l.place(after)))
		}
		if page.Before != "" {
			to = l.place(before)
		}
		if page.After != "" || !page.Since.IsZero() {
			found = l.firstMessages(from, to, page.Limit)
		} else {
			found = l.lastMessages(from, to, page.Limit)
		}
	})
	if err != nil {
		return nil, err
	}
	messages := make([]Message, len(found))
	for i, stored := range found {
		messages[i] = c.open(stored)
	}
	return messages, nil
}

// Chats returns the stored conversations, the most recent first. It does not connect.
func (c *Client) Chats(ctx context.Context) ([]Chat, error) {
	var chats []Chat
	err := c.view(ctx, func(l *ledger) {
		for _, peer := range l.under(inChats, "") {
			chats = append(chats, l.summary(peer))
		}
	})
	slices.SortStableFunc(chats, func(a, b Chat) int { return b.activeAt().Compare(a.activeAt()) })
	return chats, err
}

// Chat returns the stored conversation with peer, which is empty if there is none. It does not connect.
func (c *Client) Chat(ctx context.Context, peer string) (chat Chat, err error) {
	if peer, err = c.UserName(peer); err != nil {
		return chat, err
	}
	err = c.view(ctx, func(l *ledger) { chat = l.summary(peer) })
	return chat, err
}

func (l *ledger) summary(peer string) Chat {
	record := l.chat(peer)
	chat := Chat{Peer: record.Peer, Unread: record.Unread}
	if record.BoundaryMs != nil {
		chat.ClearedAt = timeOf(*record.BoundaryMs)
	}
	for _, last := range l.lastMessages(placesOf(peer), placesEnd(peer), 1) {
		chat.Last = new(l.client.open(last))
	}
	return chat
}

func (c Chat) activeAt() time.Time {
	if c.Last == nil {
		return c.ClearedAt
	}
	return c.Last.Time
}

// Message returns the stored message with that ID or ShortID. It does not connect.
func (c *Client) Message(ctx context.Context, id string) (Message, error) {
	stored, err := c.find(ctx, id)
	if err != nil {
		return Message{}, err
	}
	return c.open(stored), nil
}

type storedMessage struct {
	*envelope.Signed
	read bool
	// reactions are the notes that hold each user's last reaction.
	reactions   []*envelope.Signed
	undelivered *Undelivered
}

// resolveIn returns the ID that id stands for, which must be one of the conversation with peer.
// Only a ShortID needs its message to be stored.
func (c *Client) resolveIn(ctx context.Context, peer, id string) (envelope.ID, error) {
	full, err := parseID(strings.TrimSpace(id))
	if err != nil {
		stored, err := c.find(ctx, id)
		if err != nil {
			return full, err
		}
		full = stored.ID
	}
	if c.isMe(full.From) && strings.EqualFold(full.To, peer) || c.isMe(full.To) && strings.EqualFold(full.From, peer) {
		return full, nil
	}
	return full, notFound(fmt.Sprintf("the message %.160q is not in the conversation with %s", id, peer))
}

// parseID reads a Message's ID.
func parseID(baseKey string) (envelope.ID, error) {
	id, _, err := envelope.ParseMessageKey(baseKey + "|1")
	return id, err
}

func (c *Client) find(ctx context.Context, id string) (storedMessage, error) {
	short := strings.ToLower(strings.TrimSpace(id))
	full := ""
	if strings.Contains(short, "|") {
		full, short = short, shortID(short)
	}
	var found []storedMessage
	err := c.view(ctx, func(l *ledger) {
		for _, name := range l.under(inShortIDs, short+"/") {
			stored, ok := l.message(strings.TrimPrefix(name, short+"/"))
			if ok && (full == "" || stored.Lower().BaseKey() == full) {
				found = append(found, stored)
			}
		}
	})
	switch {
	case err != nil:
		return storedMessage{}, err
	case len(found) == 0:
		return storedMessage{}, notFound(fmt.Sprintf("there is no message %.160q; it may have been deleted", id))
	case len(found) > 1:
		return storedMessage{}, fmt.Errorf("%s stands for more than one message; use the full id, such as %q", short, found[0].BaseKey())
	}
	return found[0], nil
}

// message returns the message at place, and whether there is one to show.
func (l *ledger) message(place string) (storedMessage, bool) {
	b := l.block(place)
	return storedMessage{b, l.has(inRead + place), l.reactionNotes(place), l.undelivered(place)}, visible(b)
}

// firstMessages returns the first limit messages with from <= place < to, or all if limit is 0.
func (l *ledger) firstMessages(from, to string, limit int) (found []storedMessage) {
	for limit = orUnlimited(limit); len(found) < limit; {
		places := l.first(inMessages, from, to, limit-len(found))
		if len(places) == 0 {
			break
		}
		found, from = append(found, l.messages(places)...), justAfter(places[len(places)-1])
	}
	return found
}

// lastMessages returns the last limit messages with from <= place < to, or all if limit is 0.
func (l *ledger) lastMessages(from, to string, limit int) (found []storedMessage) {
	for limit = orUnlimited(limit); len(found) < limit; {
		places := l.last(inMessages, from, to, limit-len(found))
		if len(places) == 0 {
			break
		}
		found, to = append(l.messages(places), found...), places[0]
	}
	return found
}

func orUnlimited(limit int) int {
	if limit <= 0 {
		return math.MaxInt
	}
	return limit
}

// messages leaves out the places that have nothing to show.
func (l *ledger) messages(places []string) (found []storedMessage) {
	for _, place := range places {
		if stored, ok := l.message(place); ok {
			found = append(found, stored)
		}
	}
	return found
}

func (c *Client) open(stored storedMessage) Message {
	m := c.header(stored.ID)
	m.Read, m.Undelivered = stored.read, stored.undelivered
	if stored.RevisionTimeMs > 0 {
		m.EditedAt = timeOf(stored.RevisionTimeMs)
	}
	var plaintext string
	plaintext, m.Err = c.account.open(stored.Signed)
	plaintext, answered := e2ee.SplitReply(plaintext, stored.ID)
	if answered != nil {
		m.ReplyTo = answered.BaseKey()
	}
	m.Text, m.Files = e2ee.Split(plaintext, stored.Attachments)
	for _, b := range stored.reactions {
		if reaction := c.openReaction(b); reaction.Emoji != "" {
			m.Reactions = append(m.Reactions, reaction)
		}
	}
	return m
}

// header returns all that an ID alone says about a message.
func (c *Client) header(id envelope.ID) Message {
	return Message{ID: id.BaseKey(), From: id.From, To: id.To, Outgoing: c.isMe(id.From), Time: timeOf(id.TimeMs)}
}
