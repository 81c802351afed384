package outbox

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// boundaryLeadMs stays within the 30 seconds that a boundary may be ahead of a server's clock.
const boundaryLeadMs = 20_000

// errOvertaken says that the server has a version of the message which this device has not seen.
var errOvertaken = errors.New("another device keeps changing the message; try again")

// A Revision changes draft, which starts as the stored message, and returns the plaintext that follows old.
type Revision func(draft *envelope.Block, old string) (string, error)

// NewText returns the Revision that replaces the text, and keeps the files and what the message answers.
func (o *Outbox) NewText(text string) Revision {
	return o.edit(func(content *e2ee.Content) { content.Text = text })
}

// NoFiles returns the Revision that takes the files off.
func (o *Outbox) NoFiles() Revision { return o.edit(dropFiles) }

// SameText is the Revision that only encrypts and signs afresh.
func (o *Outbox) SameText(draft *envelope.Block, old string) (string, error) {
	draft.ReencryptedAtMs = max(o.Me.Clock.NowMs(), draft.ReencryptedAtMs+1)
	return old, nil
}

func dropFiles(content *e2ee.Content) { content.Files = nil }

func (o *Outbox) edit(change func(*e2ee.Content)) Revision {
	return func(draft *envelope.Block, old string) (string, error) {
		draft.Version = envelope.Version{RevisionTimeMs: max(o.Me.Clock.NowMs(), draft.RevisionTimeMs+1, draft.TimeMs)}
		return changeContent(draft, old, change)
	}
}

func changeContent(draft *envelope.Block, old string, change func(*e2ee.Content)) (string, error) {
	content := e2ee.ReadContent(old, draft)
	change(&content)
	if content.Text == "" && len(content.Files) == 0 {
		return "", errEmpty
	}
	if len(content.Files) == 0 {
		draft.Attachments = nil
	}
	plaintext, err := content.Plaintext()
	if err != nil {
		return "", link.Errorf(ErrBadDraft, "%w", err)
	}
	return plaintext, nil
}

// Revise sends the version that revision makes of one of the user's messages, and returns it.
// If a server has a newer one, it fetches that and starts again from it.
func (o *Outbox) Revise(ctx context.Context, id string, revision Revision) (history.Message, error) {
	for range link.MaxRounds {
		m, err := o.DB.Find(ctx, id)
		if err != nil {
			return m, err
		}
		p, err := o.resealed(ctx, link.Route{}, m.Signed, revision, nil)
		if err == nil {
			err = o.submitRevision(ctx, link.Route{}, p)
		}
		if !errors.Is(err, errOvertaken) {
			m.Signed, m.Undelivered = p.outgoing.Signed, nil
			return m, err
		}
		if err := o.Fetch(ctx); err != nil {
			return m, err
		}
	}
	return history.Message{}, errOvertaken
}

func (o *Outbox) submitRevision(ctx context.Context, route link.Route, p pair) error {
	answer, err := o.submit(ctx, route, p, nil)
	err = o.explainExpiring(err, p.incoming.ExpiresAtMs)
	if errors.Is(err, link.ErrExpired) {
		return link.Errorf(link.ErrNotFound, "the message has expired")
	}
	if err != nil {
		return err
	}
	switch answer.Outcome {
	case rules.Deleted, rules.ConversationDeleted:
		return link.Errorf(link.ErrNotFound, "the message has been deleted")
	case rules.Stale, rules.Duplicate: // A duplicate may be another device's text under the same version.
		return errOvertaken
	case rules.Applied: // A plain SHiNE server names no outcome, which counts as this one.
	}
	o.keep(ctx, answer.server, p.outgoing)
	return nil
}

// resealed returns the pair that revision makes of the user's own copy of a message or a note.
// The recipient's copy is encrypted to reader or, with nil, to their pinned key. It fails while their key is held.
func (o *Outbox) resealed(ctx context.Context, route link.Route, stored *envelope.Signed, revision Revision, reader ed25519.PublicKey) (pair, error) {
	if !o.Me.Is(stored.From) {
		return pair{}, fmt.Errorf("only %s, who wrote this message, can change it", stored.From)
	}
	old, err := o.Me.Open(stored)
	if err != nil {
		return pair{}, err
	}
	recipient, err := o.Keys.Recipient(ctx, route, stored.To)
	if err != nil {
		return pair{}, err
	}
	if _, err := o.Link.NowMs(ctx, route); err != nil {
		return pair{}, err
	}
	draft := stored.Block
	plaintext, err := revision(&draft, old)
	if err != nil {
		return pair{}, err
	}
	if reader == nil || o.Me.Is(stored.To) {
		reader = recipient.Key
	}
	return o.sealPair(draft, reader, plaintext)
}

// Delete deletes a message, the user's own or a received one.
func (o *Outbox) Delete(ctx context.Context, id envelope.ID) error {
	if _, err := o.Link.NowMs(ctx, link.Route{}); err != nil {
		return err
	}
	return o.submitDeletion(ctx, link.Route{}, o.Me.Tombstone(id))
}

// Clear deletes the conversation with peer, whose name is spelt as blocks spell it.
func (o *Outbox) Clear(ctx context.Context, peer string) error {
	timeMs, err := o.Link.NowMs(ctx, link.Route{})
	if err != nil {
		return err
	}
	var beyond []history.Message
	err = o.DB.View(ctx, func(tx *history.Tx) {
		timeMs = max(timeMs, tx.AfterLast(peer, timeMs, timeMs+boundaryLeadMs))
		beyond = tx.Page(peer, history.Page{SinceMs: timeMs})
	})
	if err != nil {
		return err
	}
	// No server would take a boundary late enough for these.
	for _, m := range beyond {
		if err := o.Delete(ctx, m.ID); err != nil {
			return err
		}
	}
	if err := o.submitDeletion(ctx, link.Route{}, o.Me.Boundary(peer, timeMs, rand.Uint32())); err != nil {
		return err
	}
	o.tryToWriteTimer(ctx, peer)
	return nil
}

// submitDeletion need not look at the outcome: after any of them, the content is gone.
func (o *Outbox) submitDeletion(ctx context.Context, route link.Route, b envelope.Block) error {
	signed, err := envelope.Sign(b, o.Me.Key())
	if err != nil {
		return err
	}
	op := wire.OpDeleteMessage
	if b.Type.IsBoundary() {
		op = wire.OpDeleteConversation
	}
	var server string
	err = o.Link.Reach(ctx, route, func(cn *link.Conn) error {
		server = cn.Server
		return cn.Call(ctx, op, wire.Submit{BlobB64: wire.EncodeBase64(signed.Raw)}, nil)
	})
	// A server refuses a deletion for its host only if it has never known that user, and so has nothing to delete.
	if err != nil && link.Code(err) != wire.CodeHostNotAllowed {
		return err
	}
	o.keep(ctx, server, history.Written{Signed: signed})
	return nil
}
