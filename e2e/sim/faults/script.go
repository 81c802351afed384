package faults

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// message is the latest version that its author has signed.
type message struct {
	from, to *user
	envelope.Block
}

// writeScript plans what the users will do, and returns when the last of it begins. Each
// act is sent on its own, so an edit or a deletion can overtake what it refers to.
func (w *world) writeScript() (at time.Duration) {
	var sent []*message
	for range 5 + w.random.IntN(10) {
		at += w.upTo(pick(w, 0, 50*time.Millisecond, 2*time.Second, 30*time.Second))
		nowMs := uint64(start.Add(at).UnixMilli())
		roll := w.random.IntN(20)
		if roll < 6 || len(sent) == 0 {
			m := w.compose(nowMs)
			sent = append(sent, m)
			w.sendCopies(at, m)
			continue
		}
		switch m := pick(w, sent...); {
		case roll < 11:
			m.Version = envelope.Version{RevisionTimeMs: max(nowMs, m.RevisionTimeMs+1)}
			m.Attachments = w.someFiles()
			w.sendCopies(at, m)
		case roll < 13:
			m.ReencryptedAtMs = max(nowMs, m.ReencryptedAtMs+1)
			w.sendCopies(at, m)
		case roll < 14:
			receipt := envelope.Block{ID: envelope.ID{From: m.To, To: m.From, TimeMs: nowMs, Nonce: w.random.Uint32()}, Type: envelope.ReceiptIncoming, Body: []byte("read")}
			receipt.ExpiresAtMs = w.someExpiry(nowMs)
			w.sendCopies(at, &message{from: m.to, to: m.from, Block: receipt})
		case roll < 18:
			tombstone := envelope.Block{ID: m.ID, Type: pick(w, envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient)}
			tombstone.RevisionTimeMs = nowMs
			w.sendSigned(at, m, tombstone)
		default:
			boundary := envelope.Block{ID: m.ID, Type: pick(w, envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo)}
			boundary.TimeMs, boundary.Nonce = pick(w, m.TimeMs, m.TimeMs+1, nowMs, nowMs+25_000), w.random.Uint32()
			w.sendSigned(at, m, boundary)
		}
	}
	return at
}

func (w *world) compose(nowMs uint64) *message {
	m := &message{from: pick(w, w.users...), to: pick(w, w.users...)}
	if m.from == m.to { // so that notes to oneself are rarer
		m.to = pick(w, w.users...)
	}
	m.ID = envelope.ID{From: m.from.nameFor(m.to), To: m.to.nameFor(m.from), TimeMs: nowMs, Nonce: w.random.Uint32()}
	m.Type, m.Body, m.Attachments = envelope.MessageIncoming, []byte("hello"), w.someFiles()
	m.ExpiresAtMs = w.someExpiry(nowMs)
	return m
}

func (w *world) someFiles() (attachments []envelope.Attachment) {
	for w.chance(0.25) && len(attachments) < 3 {
		attachments = append(attachments, attachmentOf(pick(w, contents...)))
	}
	return attachments
}

// sendCopies sends a pair. Sometimes the incoming copy also travels alone, as it does from an older server.
func (w *world) sendCopies(at time.Duration, latest *message) {
	m := *latest
	w.meanwhile(at, func() {
		pair := w.signPair(&m)
		if w.send(pair...); w.chance(0.1) {
			w.send(pair[0])
		}
	})
}

func (w *world) sendSigned(at time.Duration, m *message, deletion envelope.Block) {
	w.meanwhile(at, func() { w.send(w.sign(m, deletion)) })
}

// meanwhile starts a user's task, which must end before the world is at rest.
func (w *world) meanwhile(at time.Duration, task func()) {
	w.unfinished++
	w.after(at, func() {
		task()
		w.unfinished--
	})
}

func (w *world) signPair(m *message) []*block {
	incoming, outgoing := m.Block, m.Block
	if incoming.Type.IsOutgoing() {
		incoming.Type--
	}
	outgoing.Type = incoming.Type + 1
	return []*block{w.sign(m, incoming), w.sign(m, outgoing)}
}

// sign signs b with its signer's present key, now and then in another letter case.
func (w *world) sign(m *message, b envelope.Block) *block {
	signer := m.from
	if b.Type == envelope.MessageDeletedByRecipient || b.Type == envelope.ConversationDeletedByTo {
		signer = m.to
	}
	if w.chance(0.1) {
		b.From, b.To = strings.ToUpper(b.From), strings.ToUpper(b.To)
	}
	signed := newBlock(b, signer.key, m.from, m.to)
	if w.signed[signed.text] == nil {
		w.signed[signed.text] = signed
		w.blocks = append(w.blocks, signed)
	}
	return w.signed[signed.text]
}

// submission returns the request for a pair, or for one block.
func submission(blocks ...*block) request {
	switch b := blocks[0]; {
	case len(blocks) == 2:
		return request{op: wire.OpSendMessagePair, payload: wire.Submit{IncomingBlobB64: b.text, OutgoingBlobB64: blocks[1].text}}
	case b.Type.IsTombstone():
		return request{op: wire.OpDeleteMessage, payload: wire.Submit{BlobB64: b.text}}
	case b.Type.IsBoundary():
		return request{op: wire.OpDeleteConversation, payload: wire.Submit{BlobB64: b.text}}
	default:
		return request{op: wire.OpReceiveIncomingMessage, payload: wire.Submit{IncomingBlobB64: b.text}}
	}
}

// send is a client that tries one server after another until it gets its 200, and never again after that.
func (w *world) send(blocks ...*block) {
	b := blocks[0]
	w.meanwhile(0, func() {
		w.untilDone(func() error {
			s := pick(w, pick(w, b.from.servers, b.from.servers, b.to.servers, w.serversOf(b.from.host, b.to.host))...)
			w.logf("a client gives %s %s", s.name, b.name)
			if len(b.Attachments) > 0 && !w.healed && w.chance(0.3) {
				w.after(w.upTo(100*time.Millisecond), s.cleanUp)
			}
			err := s.upload(b.Attachments)
			if err == nil {
				var reply json.RawMessage
				asked := w.moment()
				reply, err = s.call(submission(blocks...))
				s.checkTaken(b, asked, reply)
			}
			switch refusal, refused := errors.AsType[*wire.Error](err); {
			case err == nil:
				w.note("requests accepted", s.name, b.name)
			case refused && refusal.Code == wire.CodeExpired && s.mayHaveExpired(b):
				w.note("blocks refused as expired", s.name, b.name)
				return nil
			case !refused || refusal.Retryable() || refusal.Code == wire.CodeFileNotFound:
			default:
				w.failf("%s refused %s for good: %w", s.name, b.name, err)
			}
			return err
		})
	})
}

// untilDone repeats an attempt, with growing pauses.
func (w *world) untilDone(attempt func() error) {
	for wait := time.Second; !w.ending && attempt() != nil; wait = min(2*wait, time.Minute) {
		w.sleep(w.upTo(wait))
	}
}
