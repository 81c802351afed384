package client

import (
	"context"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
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
	// ExpiresAt is when the message disappears, or zero. See [Client.SetTimer].
	ExpiresAt time.Time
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
func (m Message) ShortID() string { return history.ShortID(m.ID) }

// Reaction is one user's emoji on a message.
type Reaction struct {
	From string
	// Emoji is the other user's text, and so may be anything. In an Event it is empty for a reaction that was taken back.
	Emoji string
}

// Chat sums up the conversation with one user.
type Chat struct {
	Peer   string
	Unread int
	// Last is nil if no message is left.
	Last *Message
	// ClearedAt is the time before which everything was deleted, or zero.
	ClearedAt time.Time
	Timer     Timer
	// Nickname is what the user calls Peer, or empty.
	Nickname string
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
	run := history.Page{
		SinceMs: uint64(max(0, page.Since.UnixMilli())), Limit: page.Limit, FromStart: page.After != "" || !page.Since.IsZero(),
	}
	run.After, err = c.pageEdge(ctx, peer, page.After)
	if err != nil {
		return nil, err
	}
	run.Before, err = c.pageEdge(ctx, peer, page.Before)
	if err != nil {
		return nil, err
	}
	found, err := history.Read(ctx, c.db, func(tx *history.Tx) []history.Message { return tx.Page(peer, run) })
	if err != nil {
		return nil, err
	}
	messages := make([]Message, len(found))
	for i, stored := range found {
		messages[i] = c.open(stored)
	}
	return messages, nil
}

func (c *Client) pageEdge(ctx context.Context, peer, id string) (*envelope.ID, error) {
	if id == "" {
		return nil, nil
	}
	edge, err := c.db.ResolveIn(ctx, peer, id)
	return &edge, err
}

// Chats returns the stored conversations, the most recent first. It does not connect.
func (c *Client) Chats(ctx context.Context) ([]Chat, error) {
	var chats []Chat
	err := c.db.View(ctx, func(tx *history.Tx) {
		for _, peer := range tx.Peers() {
			chats = append(chats, c.summary(tx, peer))
		}
	})
	slices.SortStableFunc(chats, func(a, b Chat) int { return b.activeAt().Compare(a.activeAt()) })
	return chats, err
}

// Chat returns the stored conversation with peer, which is empty if there is none. It does not connect.
func (c *Client) Chat(ctx context.Context, peer string) (Chat, error) {
	peer, err := c.UserName(peer)
	if err != nil {
		return Chat{}, err
	}
	return history.Read(ctx, c.db, func(tx *history.Tx) Chat { return c.summary(tx, peer) })
}

func (c *Client) summary(tx *history.Tx, peer string) Chat {
	stored := tx.Chat(peer)
	chat := Chat{Peer: stored.Peer, Unread: stored.Unread, Timer: timerWith(tx, peer), Nickname: nicknameOf(tx, peer)}
	if stored.BoundaryMs != nil {
		chat.ClearedAt = self.TimeOf(*stored.BoundaryMs)
	}
	for _, last := range tx.Page(peer, history.Page{Limit: 1}) {
		chat.Last = new(c.open(last))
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
	stored, err := c.db.Find(ctx, id)
	if err != nil {
		return Message{}, err
	}
	return c.open(stored), nil
}

// Download fetches one of a message's files, checks both its hashes, and returns it decrypted.
func (c *Client) Download(ctx context.Context, file e2ee.File) ([]byte, error) {
	var ciphertext []byte
	err := c.link.Reach(ctx, link.Route{}, func(cn *link.Conn) (err error) {
		ciphertext, err = cn.Download(ctx, file.Name, file.Encrypted)
		return err
	})
	if link.Code(err) == wire.CodeFileNotFound {
		return nil, link.Errorf(ErrNotFound, "the server does not have the file")
	}
	if err != nil {
		return nil, err
	}
	return file.Decrypt(ciphertext)
}

// open decrypts a stored message.
func (c *Client) open(stored history.Message) Message {
	m := c.header(stored.ID)
	m.Read = stored.Read
	if mark := stored.Undelivered; mark != nil {
		m.Undelivered = &Undelivered{Server: mark.Server, Code: mark.Code}
	}
	if stored.RevisionTimeMs > 0 {
		m.EditedAt = self.TimeOf(stored.RevisionTimeMs)
	}
	if stored.ExpiresAtMs > 0 {
		m.ExpiresAt = self.TimeOf(stored.ExpiresAtMs)
	}
	var plaintext string
	plaintext, m.Err = c.me.Open(stored.Signed)
	content := e2ee.ReadContent(plaintext, &stored.Block)
	m.Text, m.Files = content.Text, content.Files
	if content.Answers != nil {
		m.ReplyTo = content.Answers.BaseKey()
	}
	for _, note := range stored.Reactions {
		if reaction := c.openReaction(note); reaction.Emoji != "" {
			m.Reactions = append(m.Reactions, reaction)
		}
	}
	return m
}

func (c *Client) openReaction(note *envelope.Signed) Reaction {
	reaction := Reaction{From: note.From}
	if react := history.OpenNote(c.me, note).React; react != nil {
		reaction.Emoji = react.Emoji
	}
	return reaction
}

// header returns all that an ID alone says about a message.
func (c *Client) header(id envelope.ID) Message {
	return Message{ID: id.BaseKey(), From: id.From, To: id.To, Outgoing: c.me.Is(id.From), Time: self.TimeOf(id.TimeMs)}
}
