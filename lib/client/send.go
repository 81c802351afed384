package client

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/outbox"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
)

// Draft is a message that has not been sent. It needs a text or a file.
type Draft struct {
	Text string
	// Files are up to 12. They are read one at a time, each whole into memory, and are not closed.
	Files []fs.File
	// ReplyTo is the ID or ShortID of the message that this one answers, or empty. Only a ShortID needs that message to be stored.
	ReplyTo string
	// Originals sends pictures byte for byte. Otherwise JPEG, PNG and WebP files lose the place, the time and the device.
	Originals bool
}

// Result is what became of a Draft for one recipient.
type Result struct {
	To      string
	Message Message
	// Forwarded says that the server has still to pass the message on to another. See AwaitForwards.
	Forwarded bool
	Err       error
}

// Send sends text and up to 12 files to a user, and returns once a server has stored
// the message durably. It reads each file whole into memory, and does not close it.
// It fails with ErrCleared rather than send again what may have been delivered and cleared.
func (c *Client) Send(ctx context.Context, to, text string, files ...fs.File) (Message, error) {
	results, err := c.SendDraft(ctx, Draft{Text: text, Files: files}, to)
	if err != nil {
		return Message{}, err
	}
	return results[0].Message, results[0].Err
}

// SendDraft is Send for a reply, or for several recipients. Each gets a message of their own, and has a
// Result, in the order given; one who is named twice counts once. An error means that nothing was sent.
func (c *Client) SendDraft(ctx context.Context, draft Draft, to ...string) (results []Result, err error) {
	sent, err := c.outbox.Send(ctx, outbox.Draft(draft), to)
	for _, one := range sent {
		result := Result{To: one.To, Forwarded: one.Forwarded, Err: one.Err}
		if one.Err == nil {
			result.Message = c.open(history.Message{Signed: one.Sent.Signed})
		}
		results = append(results, result)
	}
	return results, err
}

// Edit replaces the text of one of the user's own messages, and keeps its files and what it answers.
func (c *Client) Edit(ctx context.Context, id, text string) (Message, error) {
	return c.revise(ctx, id, c.outbox.NewText(text))
}

// DropFiles takes the files off one of the user's own messages, for both users. So its
// text can still reach someone whose server refused a file.
func (c *Client) DropFiles(ctx context.Context, id string) (Message, error) {
	return c.revise(ctx, id, c.outbox.NoFiles())
}

func (c *Client) revise(ctx context.Context, id string, revision outbox.Revision) (Message, error) {
	stored, err := c.outbox.Revise(ctx, id, revision)
	if err != nil {
		return Message{}, err
	}
	return c.open(stored), nil
}

// Reencrypt encrypts the user's own stored messages to peer afresh, to peer's present
// key, and returns how many it did. Only its author can re-encrypt a message.
// Messages that this device cannot read are left alone. It fails while peer's key is held.
func (c *Client) Reencrypt(ctx context.Context, peer string) (done int, err error) {
	_, pin, err := c.keys.LookUp(ctx, link.Route{}, peer)
	if err != nil {
		return 0, err
	}
	if pin.Held != nil { // The whole history is at stake, so ConfirmKey is not asked.
		return 0, trust.HeldChange(pin)
	}
	messages, err := c.History(ctx, peer, 0)
	if err != nil {
		return 0, err
	}
	own := slices.DeleteFunc(messages, func(m Message) bool { return !m.Outgoing || m.Err != nil })
	for i, m := range own {
		_, err := c.outbox.Revise(ctx, m.ID, c.outbox.SameText)
		if err == nil {
			done++
		} else if !errors.Is(err, ErrNotFound) {
			return done, err
		}
		c.options.Progress(peer, int64(i+1), int64(len(own)))
	}
	return done, nil
}

// React puts an emoji on the message with that ID or ShortID, in place of the user's earlier one.
// An empty emoji takes that back.
func (c *Client) React(ctx context.Context, id, emoji string) error {
	return c.outbox.React(ctx, id, emoji)
}

// MarkRead marks a conversation as read, up to and including the message with that ID or ShortID.
// The sender and the user's other devices learn of it from encrypted notes, each of which names 500 messages.
func (c *Client) MarkRead(ctx context.Context, through string) error {
	return c.outbox.MarkRead(ctx, through)
}

// Delete deletes a message, the user's own or a received one, for both users and for good.
func (c *Client) Delete(ctx context.Context, id string) error {
	stored, err := c.db.Find(ctx, id)
	if err != nil {
		return err
	}
	return c.outbox.Delete(ctx, stored.ID)
}

// Clear deletes the conversation with peer up to now, for both users and for good.
// That covers every stored message, even one dated by a clock that runs ahead.
func (c *Client) Clear(ctx context.Context, peer string) error {
	if _, err := c.link.NowMs(ctx, link.Route{}); err != nil { // The server also tells this device its own host.
		return err
	}
	chat, err := c.Chat(ctx, peer)
	if err != nil {
		return err
	}
	// A stored conversation has the name as blocks spell it, so it can be cleared even if peer's host is gone.
	if chat.activeAt().IsZero() {
		contact, err := c.Contact(ctx, peer)
		if err != nil {
			return err
		}
		chat.Peer = contact.Login
	}
	if err := c.me.CheckAddressable(chat.Peer); err != nil {
		return err
	}
	return c.outbox.Clear(ctx, chat.Peer)
}
