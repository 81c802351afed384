package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	maxReadPerNote = 500
	// maxEmojiSize, in bytes, has room for the longest joined emoji.
	maxEmojiSize = 64
)

// Draft is package client's, which documents it.
type Draft struct {
	Text      string
	Files     []fs.File
	ReplyTo   string
	Originals bool
}

func (d Draft) check(recipients int) error {
	switch {
	case recipients == 0:
		return errors.New("the message has no recipient")
	case d.Text == "" && len(d.Files) == 0:
		return errEmpty
	case len(d.Files) > envelope.MaxAttachments:
		return fmt.Errorf("a message takes at most %d files, not %d", envelope.MaxAttachments, len(d.Files))
	case d.ReplyTo != "" && recipients > 1:
		return errors.New("a reply has one recipient: the other user of its conversation")
	}
	return nil
}

// compose encrypts a draft's files, which the caller must close. peer matters only to a reply.
func (o *Outbox) compose(ctx context.Context, draft Draft, peer string, fileLimit int64) (plaintext string, files sealedFiles, err error) {
	var answered *envelope.ID
	if draft.ReplyTo != "" {
		id, err := o.DB.ResolveIn(ctx, peer, draft.ReplyTo)
		if err != nil {
			return "", nil, err
		}
		answered = &id
	}
	described, files, err := encryptFiles(draft, fileLimit)
	if err != nil {
		return "", nil, err
	}
	plaintext, err = e2ee.Content{Text: draft.Text, Files: described, Answers: answered}.Plaintext()
	if err != nil {
		files.close()
		return "", nil, link.Errorf(ErrBadDraft, "%w", err)
	}
	return plaintext, files, nil
}

// Result is what became of a Draft for one recipient.
type Result struct {
	To string
	// Sent is this user's copy.
	Sent      *history.Written
	Forwarded bool
	Err       error
}

// Send sends a draft to each distinct recipient, and waits. An error means that nothing was sent.
func (o *Outbox) Send(ctx context.Context, draft Draft, to []string) (results []Result, err error) {
	if err := draft.check(len(to)); err != nil {
		return nil, err
	}
	for _, typed := range to {
		recipient, err := o.Keys.Recipient(ctx, link.Route{}, typed)
		name := cmp.Or(recipient.Login, typed)
		if !slices.ContainsFunc(results, func(r Result) bool { return strings.EqualFold(r.To, name) }) {
			results = append(results, Result{To: name, Err: err})
		}
	}
	if !slices.ContainsFunc(results, func(r Result) bool { return r.Err == nil }) {
		return results, nil
	}
	var fileLimit int64
	err = o.Link.Reach(ctx, link.Route{}, func(cn *link.Conn) error {
		fileLimit = cmp.Or(cn.Info.MaxFileSize, link.UsualFileLimit)
		return nil
	})
	if err != nil {
		return nil, err
	}
	plaintext, files, err := o.compose(ctx, draft, results[0].To, fileLimit)
	if err != nil {
		return nil, err
	}
	defer files.close()
	for i, result := range results {
		if result.Err == nil {
			it := &item{draft: envelope.Block{Attachments: files.listed()}, plaintext: plaintext, files: files, life: lifetime{timed: true}}
			result.Err = o.sendNow(ctx, &delivery{peer: result.To}, it)
			result.Sent, result.Forwarded = it.sent, it.answer.ForwardedServers > 0
			results[i] = result
		}
	}
	return results, nil
}

// sendNow delivers one item that is only in memory. It stamps it later if the
// conversation was cleared past its time before it arrived.
func (o *Outbox) sendNow(ctx context.Context, d *delivery, it *item) error {
	d.load = func(*history.Tx) []*item { return []*item{it} }
	for range link.MaxRounds {
		if err := cmp.Or(o.deliver(ctx, d), it.failure); err != nil || it.sent != nil {
			return err
		}
	}
	return errors.New("the conversation keeps being cleared; try again")
}

// SendNote sends a note that never expires to peer, with a time no earlier than notBefore.
func (o *Outbox) SendNote(ctx context.Context, route link.Route, peer string, note history.Note, notBefore uint64) error {
	return o.sendNote(ctx, &delivery{route: route, peer: peer, notBefore: notBefore}, note, lifetime{})
}

func (o *Outbox) sendNote(ctx context.Context, d *delivery, note history.Note, life lifetime) error {
	plaintext, err := json.Marshal(note)
	if err != nil {
		return fmt.Errorf("encoding a note: %w", err)
	}
	it := &item{draft: envelope.Block{Type: envelope.ReceiptIncoming}, plaintext: e2ee.PadNote(string(plaintext)), life: life}
	err = o.sendNow(ctx, d, it)
	if errors.Is(err, link.ErrExpired) { // So has all that it is about.
		return nil
	}
	return err
}

// React sets the user's reaction to the message with that baseKey or short id.
func (o *Outbox) React(ctx context.Context, id, emoji string) error {
	if len(emoji) > maxEmojiSize || !utf8.ValidString(emoji) || strings.ContainsFunc(emoji, unicode.IsSpace) {
		return link.Errorf(ErrBadDraft, "%.80q is not a reaction: give one emoji", emoji)
	}
	m, err := o.DB.Find(ctx, id)
	if err != nil {
		return err
	}
	var notBefore uint64
	for _, earlier := range m.Reactions {
		if o.Me.Is(earlier.From) {
			notBefore = earlier.TimeMs + 1 // The later note wins.
		}
	}
	note := history.Note{React: &history.Reaction{From: m.From, TimeMs: m.TimeMs, Nonce: m.Nonce, Emoji: emoji}}
	return o.sendNote(ctx, &delivery{peer: o.Me.Peer(m.ID), notBefore: notBefore}, note, lifetimeOfNote(m.ExpiresAtMs))
}

// MarkRead tells the sender and the user's other devices that a conversation is read, up to and including a message.
func (o *Outbox) MarkRead(ctx context.Context, through string) error {
	last, err := o.DB.Find(ctx, through)
	if err != nil {
		return err
	}
	unread, err := history.Read(ctx, o.DB, func(tx *history.Tx) []history.Unread { return tx.UnreadThrough(last.ID) })
	if err != nil {
		return err
	}
	peer := o.Me.Peer(last.ID)
	for _, batch := range readBatches(unread) {
		var note history.Note
		var latestMs uint64
		for _, m := range batch {
			note.Read, latestMs = append(note.Read, [2]uint64{m.TimeMs, uint64(m.Nonce)}), max(latestMs, m.ExpiresAtMs)
		}
		err := o.sendNote(ctx, &delivery{peer: peer}, note, lifetimeOfNote(latestMs))
		if link.Status(err) != 0 && link.Classify(err) != link.Passing {
			// A sender who has left, or who blocks this user, can never be told. The messages have been read all the same.
			return errors.Join(err, o.DB.Update(ctx, func(tx *history.Tx) { tx.MarkRead(peer, unread) }))
		}
		if err != nil && !errors.Is(err, ErrCleared) {
			return err
		}
	}
	return nil
}

// readBatches keeps the messages that expire apart from the others, so that no lasting note names them.
func readBatches(unread []history.Unread) [][]history.Unread {
	var lasting, expiring []history.Unread
	for _, m := range unread {
		if m.ExpiresAtMs == 0 {
			lasting = append(lasting, m)
		} else {
			expiring = append(expiring, m)
		}
	}
	return slices.AppendSeq(slices.Collect(slices.Chunk(lasting, maxReadPerNote)), slices.Chunk(expiring, maxReadPerNote))
}
