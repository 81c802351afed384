// Package outbox sends. Every new message and note takes one path, [Outbox.deliver], whether its caller
// waits for it or it was queued in the store. Every pair is encrypted in one place, to the key that trust names.
package outbox

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Package client documents these errors.
var (
	ErrCleared   = errors.New("the conversation was cleared while the message was on its way, so it was not sent again")
	ErrKeyReused = errors.New("the idempotency key was already used for another message")
	ErrBadDraft  = errors.New("the message cannot be sent")
	ErrBadPhoto  = link.Errorf(ErrBadDraft, "the picture cannot be cleaned")
	ErrWaitsHere = errors.New("the recipient lists no server, so the message waits on the sender's")
	ErrWithheld  = errors.New("the message was written under a key that was then replaced on another device, " +
		"so it waits for you to send or drop it")

	errEmpty = link.Errorf(ErrBadDraft, "the message is empty")
)

// Outbox is one device's way to send. Its exported fields are set before its first use.
type Outbox struct {
	Me   *self.User
	Link *link.Link
	DB   *history.DB
	Keys *trust.Keys
	Warn func(error)
	// Fetch stores what the server holds for this device. It is called when a message turns out to have a newer version.
	Fetch func(context.Context) error

	queued, tried history.Signal
	troubles      sync.Map // login in lower case -> the error of the lane's last try
	// stampedEarly has, by ticket, an *early for each message that Queue has stamped and no lane has taken yet.
	stampedEarly sync.Map
	// justSent has, by ticket, the IDs of the messages that a server has taken, until that is stored.
	justSent      sync.Map
	running       atomic.Bool
	writingTimers sync.Map // the logins, in lower case, to whom a timer note is on its way
}

// pair is the two copies of a message or a note.
type pair struct {
	incoming *envelope.Signed
	outgoing history.Written
}

// sealPair makes both copies of the message, or the note, that draft describes.
func (o *Outbox) sealPair(draft envelope.Block, recipient ed25519.PublicKey, plaintext string) (pair, error) {
	incomingType, outgoingType := envelope.MessageIncoming, envelope.MessageOutgoing
	if draft.Type.IsReceipt() {
		incomingType, outgoingType = envelope.ReceiptIncoming, envelope.ReceiptOutgoing
	}
	incoming, err := o.seal(draft, incomingType, recipient, plaintext)
	if err != nil {
		return pair{}, err
	}
	outgoing, err := o.seal(draft, outgoingType, o.Me.PublicKey(), plaintext)
	return pair{incoming, history.Written{Signed: outgoing, SealedTo: recipient}}, err
}

func (o *Outbox) seal(draft envelope.Block, kind envelope.Type, reader ed25519.PublicKey, plaintext string) (*envelope.Signed, error) {
	draft.Type, draft.Format = kind, envelope.Format11
	body, err := e2ee.Seal(reader, draft.Key(), draft.RevisionTimeMs, plaintext)
	if err != nil {
		return nil, err
	}
	draft.Body = body
	return envelope.Sign(draft, o.Me.Key())
}

// answer is what became of a pair.
type answer struct {
	wire.Submitted
	// server is the one that answered.
	server string
	// cn is the connection that it answered on.
	cn *link.Conn
	// maybeSeen says that a try may have been applied, although no answer said so.
	maybeSeen bool
}

// isStored reports whether the server now holds this version, and not a newer one or a deletion.
func (a answer) isStored() bool {
	return a.Outcome != rules.Stale && a.Outcome != rules.Deleted && a.Outcome != rules.ConversationDeleted
}

// submit gives a pair to the first server that takes it. On route's preferred connection, which is
// the one that listens, it may ask for no echo. That spares an event and an ack.
func (o *Outbox) submit(ctx context.Context, route link.Route, p pair, files []link.File) (last answer, err error) {
	var maybeSeen bool
	err = o.Link.Reach(ctx, route, func(cn *link.Conn) (err error) {
		last, err = o.submitAt(ctx, cn, p, files, cn != route.Prefer || !cn.Acks.SparesEcho())
		maybeSeen = maybeSeen || last.maybeSeen
		return err
	})
	last.maybeSeen = maybeSeen
	return last, err
}

// submitAt hands the files and then the pair to one and the same server.
func (o *Outbox) submitAt(ctx context.Context, cn *link.Conn, p pair, files []link.File, echo bool) (answer, error) {
	a := answer{server: cn.Server, cn: cn}
	if err := o.upload(ctx, cn, files, p.incoming); err != nil {
		return a, err
	}
	if err := o.checkUnexpired(p.incoming); err != nil {
		return a, err
	}
	payload := wire.Submit{IncomingBlobB64: wire.EncodeBase64(p.incoming.Raw), OutgoingBlobB64: wire.EncodeBase64(p.outgoing.Raw)}
	if !echo {
		payload.Echo = new(false)
	}
	call := cn.Call
	if len(payload.IncomingBlobB64)+len(payload.OutgoingBlobB64) > link.MaxFramePayload && !cn.IsPlain() {
		call = cn.CallOverHTTP
	}
	err := call(ctx, wire.OpSendMessagePair, payload, &a.Submitted)
	a.maybeSeen = link.MayHaveRun(err)
	return a, err
}

func (o *Outbox) upload(ctx context.Context, cn *link.Conn, files []link.File, warrant *envelope.Signed) error {
	for _, file := range files {
		once := func() error {
			if err := o.checkUnexpired(warrant); err != nil {
				return err
			}
			return cn.Upload(ctx, file, warrant)
		}
		err := link.WaitOutLimits(ctx, once)
		if link.Code(err) == wire.CodeBadUploadURL { // The server has restarted since it gave the URL.
			err = link.WaitOutLimits(ctx, once)
		}
		if err != nil {
			return fmt.Errorf("uploading %s: %w", file.Name, err)
		}
	}
	return nil
}

// keep stores a block that server has accepted from this device.
func (o *Outbox) keep(ctx context.Context, server string, b history.Written) {
	o.warnUnkept(o.DB.Update(ctx, func(tx *history.Tx) {
		tx.UnmarkForNewVersion(b.ID)
		tx.Sent(server, b)
	}))
}

// warnUnkept does not fail the call: the block is sent, and this device will be given it later.
func (o *Outbox) warnUnkept(err error) {
	if err != nil {
		o.Warn(fmt.Errorf("the server has the change, but this device could not store it: %w", err))
	}
}
