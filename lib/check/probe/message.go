package probe

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Message is one version of a message or a receipt, from which blocks and requests
// are made. It is a value: copy it and set fields to make another version.
type Message struct {
	From, To User
	TimeMs   uint64
	Nonce    uint32
	envelope.Version
	Format envelope.Format
	// ExpiresAtMs, unless it is 0, makes the copies format 1.2.
	ExpiresAtMs uint64
	// Receipt makes the copies types 3 and 4.
	Receipt bool
	Files   []File
	// Body goes into both copies as it is.
	Body string
}

// NewMessage returns an original, stamped now, with a random nonce.
func NewMessage(from, to User, body string) Message {
	return Message{From: from, To: to, TimeMs: NowMs(), Nonce: rand.Uint32(), Body: body}
}

// NowMs returns the time as blocks hold it.
func NowMs() uint64 { return uint64(time.Now().UnixMilli()) }

// Edit returns the next revision.
func (m Message) Edit(body string) Message {
	m.Version = envelope.Version{RevisionTimeMs: max(m.RevisionTimeMs, m.TimeMs) + 1}
	m.Body = body
	return m
}

// BaseKey returns "from|to|timeMs|nonce".
func (m Message) BaseKey() string {
	return fmt.Sprintf("%s|%s|%d|%d", m.From.Login, m.To.Login, m.TimeMs, m.Nonce)
}

// Key returns the messageKey of the block of type t.
func (m Message) Key(t envelope.Type) string { return fmt.Sprintf("%s|%d", m.BaseKey(), t) }

// Block returns the block of type t, signed by the user who should sign it. Types 5 to 8 are
// format 1.1, with no body or files. It panics if the block would break a rule of its format.
func (m Message) Block(t envelope.Type) []byte {
	b := envelope.Block{
		ID:   envelope.ID{From: m.From.Login, To: m.To.Login, TimeMs: m.TimeMs, Nonce: m.Nonce},
		Type: t, Version: m.Version,
	}
	if t <= envelope.ReceiptOutgoing {
		b.Format, b.ExpiresAtMs, b.Body = m.Format, m.ExpiresAtMs, []byte(m.Body)
		for _, f := range m.Files {
			b.Attachments = append(b.Attachments, envelope.Attachment{Hash: f.Hash, Size: f.Size})
		}
	}
	signer := m.From
	if t == envelope.MessageDeletedByRecipient || t == envelope.ConversationDeletedByTo {
		signer = m.To
	}
	signed, err := envelope.Sign(b, ed25519.PrivateKey(signer.Key))
	if err != nil {
		panic(fmt.Sprintf("probe: %s: %v", m.Key(t), err))
	}
	return signed.Raw
}

// Incoming returns the recipient's copy.
func (m Message) Incoming() []byte { return m.Block(m.incomingType()) }

// Outgoing returns the sender's copy.
func (m Message) Outgoing() []byte { return m.Block(m.incomingType() + 1) }

func (m Message) incomingType() envelope.Type {
	if m.Receipt {
		return envelope.ReceiptIncoming
	}
	return envelope.MessageIncoming
}

// Pair returns the SendMessagePair request.
func (m Message) Pair() Request {
	return Request{"SendMessagePair", Object{"incomingBlobB64": Base64(m.Incoming()), "outgoingBlobB64": Base64(m.Outgoing())}}
}

// Alone returns the ReceiveIncomingMessage request.
func (m Message) Alone() Request {
	return Request{"ReceiveIncomingMessage", Object{"incomingBlobB64": Base64(m.Incoming())}}
}

// Delete returns the request that carries Block(t): for types 5 and 6 it deletes this
// message, and for 7 and 8 all of the conversation that is older than TimeMs.
func (m Message) Delete(t envelope.Type) Request {
	op := "DeleteMessage"
	if t.IsBoundary() {
		op = "DeleteConversation"
	}
	return Request{op, Object{"blobB64": Base64(m.Block(t))}}
}
