package sim

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

var logins = []string{"alice", "bob", "carol"}

// keys are the same in every schedule, since making one takes longer than a request.
var keys = func() (keys []ed25519.PrivateKey) {
	for i := range logins {
		keys = append(keys, ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(i)}, ed25519.SeedSize)))
	}
	return keys
}()

type user struct {
	login   string
	key     ed25519.PrivateKey
	servers []*server
	record  store.User
}

func (w *world) populate() {
	for range 3 + w.random.IntN(3) {
		w.addServer()
	}
	for i := range 2 + w.random.IntN(2) {
		u := &user{login: logins[i], key: keys[i], record: store.User{Login: logins[i], ClientKey: keys[i].Public().(ed25519.PublicKey)}}
		for _, n := range w.random.Perm(len(w.servers))[:1+w.random.IntN(3)] {
			u.servers, u.record.AccessServers = append(u.servers, w.servers[n]), append(u.record.AccessServers, w.servers[n].url)
		}
		w.logf("user %s: %v", u.login, u.record.AccessServers)
		w.users = append(w.users, u)
		for range 1 + w.random.IntN(2) {
			w.addDevice(u, pick(w, u.servers...))
		}
	}
}

// message is the latest version that its author has signed.
type message struct {
	from, to *user
	envelope.Block
}

// writeScript signs what the users will do, and returns when the last of it begins. Each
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
			w.sendCopies(at, &message{from: m.to, to: m.from, Block: receipt})
		case roll < 18:
			tombstone := envelope.Block{ID: m.ID, Type: pick(w, envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient)}
			tombstone.RevisionTimeMs = nowMs
			w.send(at, m, wire.OpDeleteMessage, w.sign(m, tombstone))
		default:
			boundary := envelope.Block{ID: m.ID, Type: pick(w, envelope.ConversationDeletedByFrom, envelope.ConversationDeletedByTo)}
			boundary.TimeMs, boundary.Nonce = pick(w, m.TimeMs, m.TimeMs+1, nowMs, nowMs+25_000), w.random.Uint32()
			w.send(at, m, wire.OpDeleteConversation, w.sign(m, boundary))
		}
	}
	return at
}

func (w *world) compose(nowMs uint64) *message {
	m := &message{from: pick(w, w.users...), to: pick(w, w.users...)}
	if m.from == m.to { // so that notes to oneself are rarer
		m.to = pick(w, w.users...)
	}
	m.ID = envelope.ID{From: m.from.login, To: m.to.login, TimeMs: nowMs, Nonce: w.random.Uint32()}
	m.Type, m.Body, m.Attachments = envelope.MessageIncoming, []byte("hello"), w.someFiles()
	return m
}

func (w *world) someFiles() (attachments []envelope.Attachment) {
	for w.chance(0.25) && len(attachments) < 3 {
		attachments = append(attachments, attachmentOf(pick(w, contents...)))
	}
	return attachments
}

// sendCopies sends a pair. Sometimes the incoming copy also travels alone, as it does from an older server.
func (w *world) sendCopies(at time.Duration, m *message) {
	outgoing := m.Block
	outgoing.Type++
	in, out := w.sign(m, m.Block), w.sign(m, outgoing)
	w.send(at, m, wire.OpSendMessagePair, in, out)
	if w.chance(0.1) {
		w.send(at, m, wire.OpReceiveIncomingMessage, in)
	}
}

// sign gives b a blank signature, which the servers here accept, and now and then another letter case.
func (w *world) sign(m *message, b envelope.Block) *block {
	if w.chance(0.1) {
		b.From, b.To = strings.ToUpper(b.From), strings.ToUpper(b.To)
	}
	raw, err := b.Encode()
	if err != nil {
		panic(err)
	}
	text := wire.EncodeBase64(append(raw, make([]byte, ed25519.SignatureSize)...))
	if w.signed[text] == nil {
		w.signed[text] = newBlock(b, text, m.from, m.to)
		w.blocks = append(w.blocks, w.signed[text])
	}
	return w.signed[text]
}

// send is a client that tries one server after another until it gets its 200, and never again after that.
func (w *world) send(at time.Duration, m *message, op string, blocks ...*block) {
	payload := wire.Submit{IncomingBlobB64: blocks[0].text, OutgoingBlobB64: blocks[len(blocks)-1].text}
	switch op {
	case wire.OpReceiveIncomingMessage:
		payload.OutgoingBlobB64 = ""
	case wire.OpDeleteMessage, wire.OpDeleteConversation:
		payload = wire.Submit{BlobB64: blocks[0].text}
	}
	w.unsent++
	w.after(at, func() {
		for wait := time.Second; !w.ending; wait = min(2*wait, time.Minute) {
			s := pick(w, pick(w, m.from.servers, m.from.servers, m.to.servers, w.servers)...)
			w.logf("a client gives %s %s: %s", s.name, op, blocks[0].name)
			if len(blocks[0].Attachments) > 0 && !w.healed && w.chance(0.3) {
				w.after(w.upTo(100*time.Millisecond), s.cleanUp)
			}
			err := s.upload(blocks[0].Attachments)
			if err == nil {
				_, err = s.call(request{op: op, payload: payload})
			}
			if err == nil {
				w.note("requests accepted", s.name, blocks[0].name)
				w.unsent--
				return
			}
			if refusal, ok := errors.AsType[*wire.Error](err); ok && !refusal.Retryable() && refusal.Code != wire.CodeFileNotFound {
				w.failf("%s refused %s for good: %w", s.name, blocks[0].name, err)
			}
			w.sleep(w.upTo(wait))
		}
	})
}

func (u *user) servedBy(s *server) bool { return slices.Contains(u.servers, s) }
