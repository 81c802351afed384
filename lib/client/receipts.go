package client

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// maxReceipts keeps one MarkRead well within a signer's rate limit.
const maxReceipts = 100

// MarkRead marks a conversation as read, up to and including the message with that ID or ShortID.
// The sender and the user's other devices learn of it from notes, each of which names 500 messages.
// A sender who has never sent a note may not know them, and also gets a receipt for each of the last 100.
func (c *Client) MarkRead(ctx context.Context, through string) error {
	last, err := c.find(ctx, through)
	if err != nil {
		return err
	}
	mine := c.fromMe(last.ID)
	var unread []envelope.ID
	var knowsNotes bool
	err = c.view(ctx, func(l *ledger) {
		peer := mine.To
		knowsNotes = l.has(inSendsNote + strings.ToLower(peer))
		for _, place := range l.between(inUnread, placesOf(peer), justAfter(l.place(last.ID))) {
			id := l.idAt(place)
			id.From, id.To = mine.To, mine.From // Receipts spell the logins as the conversation does.
			unread = append(unread, id)
		}
	})
	if err != nil {
		return err
	}
	err = c.tellRead(ctx, mine, unread, knowsNotes)
	if refusal, ok := errors.AsType[*ServerError](err); !ok || refusal.Retryable() {
		return err
	}
	// A sender who has left, or who blocks this user, can never be told. The messages have been read all the same.
	return errors.Join(err, c.commit(ctx, func(l *ledger) {
		chat := &conversation{ledger: l, chatRecord: l.chat(mine.To)}
		for _, id := range unread {
			chat.markRead(id)
		}
		l.put(inChats+strings.ToLower(mine.To), chat.chatRecord)
	}))
}

func (c *Client) tellRead(ctx context.Context, mine envelope.ID, unread []envelope.ID, knowsNotes bool) error {
	if !knowsNotes {
		if err := c.sendReceipts(ctx, unread[max(0, len(unread)-maxReceipts):]); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(unread, maxReadPerNote) {
		var read note
		for _, id := range batch {
			read.Read = append(read.Read, [2]uint64{id.TimeMs, uint64(id.Nonce)})
		}
		if err := c.sendNote(ctx, mine, read); err != nil && !errors.Is(err, ErrCleared) {
			return err
		}
	}
	return nil
}

func (c *Client) sendReceipts(ctx context.Context, read []envelope.ID) error {
	for _, id := range read {
		_, _, err := c.sendNew(ctx, id.From, nil, func(timeMs uint64) (pair, error) { return c.receiptFor(id, timeMs) })
		if err != nil && !errors.Is(err, ErrCleared) {
			return err
		}
	}
	return nil
}

func (c *Client) receiptFor(read envelope.ID, timeMs uint64) (pair, error) {
	body := append([]byte{byte(len(read.To))}, read.To...)
	body = append(append(body, byte(len(read.From))), read.From...)
	body = binary.BigEndian.AppendUint64(body, read.TimeMs)
	body = binary.BigEndian.AppendUint32(body, read.Nonce)
	body = binary.BigEndian.AppendUint16(body, uint16(envelope.MessageIncoming))

	id := envelope.ID{From: read.To, To: read.From, TimeMs: timeMs, Nonce: rand.Uint32()}
	incoming, incomingErr := envelope.Sign(envelope.Block{ID: id, Type: envelope.ReceiptIncoming, Body: body}, c.account.Key)
	outgoing, outgoingErr := envelope.Sign(envelope.Block{ID: id, Type: envelope.ReceiptOutgoing, Body: body}, c.account.Key)
	return pair{incoming, outgoing}, errors.Join(incomingErr, outgoingErr)
}

// parseReceipt returns the message that a receipt's body names.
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
