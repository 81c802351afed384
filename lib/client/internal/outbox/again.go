package outbox

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// This file sends what was sent before. Its callers decide whether this device may.

// SignAgain sends a stored deletion, or a message that this device wrote, under the present key, so that it is forwarded afresh.
func (o *Outbox) SignAgain(ctx context.Context, route link.Route, b *envelope.Signed) error {
	if !b.Type.IsMessage() {
		return o.submitDeletion(ctx, route, b.Block)
	}
	p, err := o.resealedUnasked(ctx, b, o.SameText)
	if err != nil {
		return err
	}
	return o.submitRevision(ctx, route, p)
}

func (o *Outbox) resealedUnasked(ctx context.Context, b *envelope.Signed, revision Revision) (pair, error) {
	reader, err := history.Read(ctx, o.DB, func(tx *history.Tx) ed25519.PublicKey { return tx.Reader(b) })
	if err != nil {
		return pair{}, err
	}
	if reader == nil {
		return pair{}, errors.New("this device did not write the message")
	}
	return o.resealed(ctx, link.Route{Once: true}, b, revision, reader)
}

// Resubmit hands a pair to cn's server again, at its stored version. b is the user's own copy. The server
// must have the files that b lists, or get them in files. With textOnly the pair goes without them.
func (o *Outbox) Resubmit(ctx context.Context, cn *link.Conn, b *envelope.Signed, files []link.File, textOnly bool) error {
	p, err := o.resealedUnasked(ctx, b, func(draft *envelope.Block, old string) (string, error) {
		if textOnly {
			return changeContent(draft, old, dropFiles)
		}
		return old, nil
	})
	if err != nil {
		return err
	}
	_, err = o.submitAt(ctx, cn, p, files, false)
	return err
}

// TextOnly returns the user's own copy of a message at the same version, without its files.
func (o *Outbox) TextOnly(b *envelope.Signed) (*envelope.Signed, error) {
	old, err := o.Me.Open(b)
	if err != nil {
		return nil, err
	}
	draft := b.Block
	plaintext, err := changeContent(&draft, old, dropFiles)
	if err != nil {
		return nil, err
	}
	return o.seal(draft, envelope.MessageOutgoing, o.Me.PublicKey(), plaintext)
}

// SendWithheld queues a withheld message again, under the present key, and tries to send it now.
// If that fails for a reason that may pass, it stays queued.
func (o *Outbox) SendWithheld(ctx context.Context, message history.Queued) error {
	plaintext, _, err := o.openQueued(message)
	if err != nil {
		return err
	}
	message.Sealed = o.sealQueued(plaintext)
	err = o.DB.Update(ctx, func(tx *history.Tx) {
		if slices.ContainsFunc(tx.Withheld(), func(other history.Queued) bool { return other.Ticket == message.Ticket }) {
			tx.Enqueue(message, history.Ticket{To: message.To, Digest: tx.Ticket(message.Ticket).Digest}, nil)
		}
	})
	if err != nil {
		return err
	}
	o.queued.Fire()
	for lane := o.newLane(ctx, link.Route{}, message.To); ; {
		err := o.deliver(ctx, lane)
		ticket, storeErr := o.Ticket(ctx, message.Ticket)
		if err != nil || storeErr != nil || !ticket.Waiting {
			return errors.Join(err, storeErr, ticket.Err)
		}
	}
}
