package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxRounds bounds how often a block is made anew because something newer was there first.
const maxRounds = 5

// maxFramePayload leaves room in a frame for what surrounds its blocks.
const maxFramePayload = wire.MaxFrameSize - 200

var errEmpty = errors.New("the message is empty")

// Draft is a message that has not been sent. It needs a text or a file.
type Draft struct {
	Text string
	// Files are up to 12. They are read one at a time, each whole into memory, and are not closed.
	Files []fs.File
	// ReplyTo is the ID or ShortID of the message that this one answers, or empty. Only a ShortID needs that message to be stored.
	ReplyTo string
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
func (c *Client) SendDraft(ctx context.Context, draft Draft, to ...string) ([]Result, error) {
	if err := draft.check(len(to)); err != nil {
		return nil, err
	}
	var results []Result
	var keys []ed25519.PublicKey
	for _, typed := range to {
		recipient, err := c.recipient(ctx, typed)
		name := cmp.Or(recipient.Login, typed)
		if !slices.ContainsFunc(results, func(r Result) bool { return strings.EqualFold(r.To, name) }) {
			results, keys = append(results, Result{To: name, Err: err}), append(keys, recipient.Key)
		}
	}
	if !slices.ContainsFunc(results, func(r Result) bool { return r.Err == nil }) {
		return results, nil
	}
	limit, err := c.fileLimit(ctx)
	if err != nil {
		return nil, err
	}
	content, err := c.compose(ctx, draft, results[0].To, limit)
	if err != nil {
		return nil, err
	}
	defer content.files.close()
	for i := range results {
		if results[i].Err == nil {
			results[i] = c.sendTo(ctx, results[i].To, keys[i], content)
		}
	}
	return results, nil
}

// composed is a Draft whose files have been encrypted.
type composed struct {
	plaintext string
	files     uploads
}

// compose returns content whose files the caller must close. peer matters only to a reply.
func (c *Client) compose(ctx context.Context, draft Draft, peer string, fileLimit int64) (content composed, err error) {
	var answered *envelope.ID
	if draft.ReplyTo != "" {
		id, err := c.resolveIn(ctx, peer, draft.ReplyTo)
		if err != nil {
			return content, err
		}
		answered = &id
	}
	var described []e2ee.File
	if described, content.files, err = encryptFiles(draft.Files, fileLimit); err != nil {
		return content, err
	}
	content.plaintext = e2ee.ComposeReply(e2ee.Compose(draft.Text, described), answered)
	return content, nil
}

func (c *Client) sendTo(ctx context.Context, peer string, key ed25519.PublicKey, content composed) Result {
	draft := envelope.Block{ID: envelope.ID{From: c.nameFor(peer), To: peer, Nonce: rand.Uint32()}, Attachments: content.files.listed()}
	sent, forwarded, err := c.sendNew(ctx, peer, content.files, func(timeMs uint64) (pair, error) {
		draft.TimeMs = timeMs
		return c.sealPair(draft, key, content.plaintext)
	})
	if err != nil {
		return Result{To: peer, Err: err}
	}
	return Result{To: peer, Message: c.open(storedMessage{Signed: sent}), Forwarded: forwarded}
}

// pair is the two copies of a message or a receipt.
type pair struct{ incoming, outgoing *envelope.Signed }

// sendNew submits the pair that build makes for a time, and stamps it later if the
// conversation was cleared past that time before it arrived. It returns this user's copy.
func (c *Client) sendNew(ctx context.Context, peer string, files uploads, build func(timeMs uint64) (pair, error)) (own *envelope.Signed, forwarded bool, err error) {
	var notBefore uint64
	for range maxRounds {
		timeMs, err := c.serverNowMs(ctx)
		if err == nil {
			err = c.view(ctx, func(l *ledger) { timeMs = max(notBefore, l.stamp(peer, timeMs)) })
		}
		if err != nil {
			return nil, false, err
		}
		p, err := build(timeMs)
		if err != nil {
			return nil, false, err
		}
		switch reply, err := c.submitAndKeep(ctx, p, files); {
		case err != nil:
			return nil, false, err
		case reply.Outcome != rules.ConversationDeleted:
			return p.outgoing, reply.ForwardedServers > 0, nil
		case reply.maybeSeen: // Then it was cleared with the rest, and a new stamp would bring it back.
			return nil, false, ErrCleared
		default:
			notBefore = reply.BoundaryMs
		}
	}
	return nil, false, errors.New("the conversation keeps being cleared; try again")
}

// submitAndKeep submits a new pair, and stores this user's copy if the server holds it.
func (c *Client) submitAndKeep(ctx context.Context, p pair, files uploads) (reply submission, err error) {
	mark := c.markUnechoed(ctx)
	err = c.submitNew(ctx, mark.live, c.withServer, p, files, &reply)
	if err != nil && mark.live == nil {
		return reply, err
	}
	c.warnUnkept(mark.settle(ctx, c, func(l *ledger) {
		switch {
		case err != nil && reply.maybeSeen:
			l.put(inResend+mark.live.cn.server, true)
		case err == nil && reply.Outcome != rules.ConversationDeleted && !reply.superseded():
			l.applyNow(p.outgoing)
		}
	}))
	return reply, err
}

// maxLeadMs is how far ahead of this clock a message is stamped so that it follows what it answers.
const maxLeadMs = 60_000

// stamp returns a time that puts a new block after the conversation's boundary and its messages.
func (l *ledger) stamp(peer string, nowMs uint64) uint64 {
	timeMs := max(nowMs, l.afterLast(peer, nowMs, nowMs+maxLeadMs))
	if boundary := l.chat(peer).BoundaryMs; boundary != nil {
		return max(timeMs, *boundary)
	}
	return timeMs
}

// afterLast returns the time just after the last message from fromMs to before toMs, or 0.
func (l *ledger) afterLast(peer string, fromMs, toMs uint64) uint64 {
	for _, place := range l.last(inMessages, placeAt(peer, fromMs), placeAt(peer, toMs), 1) {
		return l.idAt(place).TimeMs + 1
	}
	return 0
}

// sealPair makes both copies of the message, or the note, that draft describes.
func (c *Client) sealPair(draft envelope.Block, recipient ed25519.PublicKey, plaintext string) (p pair, err error) {
	incoming, outgoing := envelope.MessageIncoming, envelope.MessageOutgoing
	if draft.Type.IsReceipt() {
		incoming, outgoing = envelope.ReceiptIncoming, envelope.ReceiptOutgoing
	}
	seal := func(t envelope.Type, reader ed25519.PublicKey) (_ *envelope.Signed, err error) {
		draft.Type = t
		if draft.Body, err = e2ee.Seal(reader, draft.Key(), draft.RevisionTimeMs, plaintext); err != nil {
			return nil, err
		}
		return envelope.Sign(draft, c.account.Key)
	}
	if p.incoming, err = seal(incoming, recipient); err == nil {
		p.outgoing, err = seal(outgoing, c.account.publicKey())
	}
	return p, err
}

// submission is a server's answer to a pair.
type submission struct {
	wire.Submitted
	// maybeSeen says that an earlier attempt may have been applied.
	maybeSeen bool
}

// superseded reports whether a retry found that the message had arrived, and had been changed or deleted since.
func (s submission) superseded() bool { return s.Outcome == rules.Deleted || s.Outcome == rules.Stale }

// submitAt hands the files and then the pair to one and the same server.
func (c *Client) submitAt(ctx context.Context, cn *conn, p pair, files uploads, reply *submission) (err error) {
	for _, u := range files {
		upload := func() error { return c.upload(ctx, cn, u, p.incoming) }
		if err = waitOutLimits(ctx, upload); refusedWith(err, wire.CodeBadUploadURL) { // The server has restarted since it gave the URL.
			err = waitOutLimits(ctx, upload)
		}
		if err != nil {
			return fmt.Errorf("uploading %s: %w", u.name, err)
		}
	}
	payload := wire.Submit{IncomingBlobB64: wire.EncodeBase64(p.incoming.Raw), OutgoingBlobB64: wire.EncodeBase64(p.outgoing.Raw)}
	if cn.events != nil { // Only submitNew sends on a receiver's connection.
		payload.Echo = new(false)
	}
	if len(payload.IncomingBlobB64)+len(payload.OutgoingBlobB64) <= maxFramePayload || cn.isOlderServer() {
		err = cn.call(ctx, wire.OpSendMessagePair, payload, &reply.Submitted)
	} else {
		err = c.rpc(ctx, cn, wire.OpSendMessagePair, payload, &reply.Submitted)
	}
	// Only a refusal is sure to have changed nothing.
	if refusal, ok := errors.AsType[*ServerError](err); err != nil && (!ok || refusal.Status >= 500) {
		reply.maybeSeen = true
	}
	return err
}

// keep stores a block that a server has accepted from this device.
func (c *Client) keep(ctx context.Context, b *envelope.Signed) {
	c.warnUnkept(c.commit(ctx, func(l *ledger) { l.applyNow(b) }))
}

// warnUnkept does not fail the call: the block is sent, and this device will be given it later.
func (c *Client) warnUnkept(err error) {
	if err != nil {
		c.options.Warn(fmt.Errorf("the server has the change, but this device could not store it: %w", err))
	}
}
