package history

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// ticketsKept is how long the fate of a queued message, and so its idempotency key, is remembered.
	ticketsKept = 7 * 24 * time.Hour
	// pieceSize bounds the memory that storing or sending a queued file takes.
	pieceSize = 1 << 20
	// LaneBatch is how many messages to one user share the commits before and after their sending.
	LaneBatch = 32
)

// Queued is a message in the outbox.
type Queued struct {
	Ticket string `json:"ticket"`
	// Sealed is the plaintext, encrypted under a key that comes from the user's key of that time.
	Sealed []byte                `json:"sealed"`
	Files  []envelope.Attachment `json:"files,omitempty"`
	Stamp  Stamp                 `json:"stamp,omitzero"`
	// ExpiresAtMs is set if a timer was in force when the message was queued.
	ExpiresAtMs uint64 `json:"expiresAtMs,omitempty"`
	// To is set only while the message is withheld, since its Ticket may be forgotten before it is.
	To string `json:"to,omitempty"`

	key string
}

// Stamp is the time, nonce and expiry under which a server may have seen a message. It is stored before the
// first try, so that every later try is the same message.
type Stamp struct {
	TimeMs      uint64 `json:"timeMs"`
	Nonce       uint32 `json:"nonce"`
	ExpiresAtMs uint64 `json:"expiresAtMs,omitempty"`
}

// expiry returns when the message leaves the outbox unsent, or 0.
func (q Queued) expiry() uint64 { return cmp.Or(q.Stamp.ExpiresAtMs, q.ExpiresAtMs) }

// Ticket is the fate of a queued message. It holds nothing of its content.
type Ticket struct {
	To string `json:"to"`
	// Digest covers the content and the idempotency key, which is not stored.
	Digest    string   `json:"digest,omitempty"`
	MessageID string   `json:"messageId,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
	// Stamp is that of a message which failed, although an earlier try may have got through.
	Stamp Stamp `json:"stamp,omitzero"`
	// DoneMs is when the message left the outbox, or 0.
	DoneMs uint64 `json:"doneMs,omitempty"`
}

// Failure is an error as the store keeps it.
type Failure struct {
	Text string `json:"text"`
	// Kind is the text of an error that callers test for, or empty.
	Kind    string      `json:"kind,omitempty"`
	Refusal *wire.Error `json:"refusal,omitempty"`
}

// Ticket returns one with no recipient if there is none.
func (tx *Tx) Ticket(id string) Ticket { return value[Ticket](tx, inTickets+id) }

// Enqueue puts a message at the end of its recipient's lane, in place of a withheld one with its ticket.
// files may be left out if the outbox has them already.
func (tx *Tx) Enqueue(message Queued, ticket Ticket, files []link.File) {
	for _, file := range files {
		if !tx.hasUnder(inOutboxFiles + file.Hash.String() + "/") {
			tx.putPieces(file.Hash.String(), file.Ciphertext, int64(file.Size))
		}
		tx.put(inOutboxFiles+file.Hash.String()+"/"+message.Ticket, true)
	}
	tx.unset(inWithheld + message.Ticket)
	number := value[uint64](tx, keyLastQueued) + 1
	tx.put(keyLastQueued, number)
	message.To = ""
	tx.put(inOutbox+placeAt(ticket.To, number), message)
	tx.expireAt(message.expiry(), inOutbox+placeAt(ticket.To, number))
	tx.put(inTickets+message.Ticket, ticket)
}

// QueuedPeers returns, in lower case, the users to whom messages are waiting.
func (tx *Tx) QueuedPeers() (peers []string) {
	for from := ""; ; {
		names := tx.first(inOutbox, from, afterAll, 1)
		if len(names) == 0 {
			return peers
		}
		peer, _, _ := strings.Cut(names[0], "/")
		peers, from = append(peers, peer), placesEnd(peer)
	}
}

// QueuedFor returns the first limit messages that wait for peer.
func (tx *Tx) QueuedFor(peer string, limit int) (queued []Queued) {
	for _, name := range tx.first(inOutbox, placesOf(peer), placesEnd(peer), limit) {
		message := value[Queued](tx, inOutbox+name)
		message.key = inOutbox + name
		queued = append(queued, message)
	}
	return queued
}

// DeferIfQueued keeps the events of a message that has come from a server while it is still in the outbox, as after a
// crash. They are announced when it leaves, so that it does not overtake those that were queued before it.
func (tx *Tx) DeferIfQueued(b *envelope.Signed, events []Event) (deferred bool) {
	if len(events) == 0 || b.Type != envelope.MessageOutgoing {
		return false
	}
	stamp := stampOf(b)
	deferred = slices.ContainsFunc(tx.QueuedFor(tx.me.Canonical(b.To), LaneBatch), func(q Queued) bool { return q.Stamp == stamp })
	if deferred {
		tx.put(deferredKey(stamp), append(value[[]Event](tx, deferredKey(stamp)), events...))
	}
	return deferred
}

func (tx *Tx) announceDeferred(stamp Stamp) {
	var events []Event
	if tx.get(deferredKey(stamp), &events) {
		tx.delete(deferredKey(stamp))
		tx.Announce(events...)
	}
}

func stampOf(b *envelope.Signed) Stamp { return Stamp{b.TimeMs, b.Nonce, b.ExpiresAtMs} }

func deferredKey(stamp Stamp) string {
	return inDeferred + padded(stamp.TimeMs) + "/" + padded(uint64(stamp.Nonce))
}

// HasQueued reports whether any message is waiting.
func (tx *Tx) HasQueued() bool { return tx.hasUnder(inOutbox) }

// QueuedCount returns how many messages are waiting in all.
func (tx *Tx) QueuedCount() int { return len(tx.under(inOutbox, "")) }

// Restamp stores the Stamp of a message that QueuedFor has returned, unless that has left the outbox.
func (tx *Tx) Restamp(message Queued) {
	if tx.has(message.key) && tx.set(message.key, message) {
		tx.expireAt(message.expiry(), message.key)
	}
}

// Dequeue takes a message out of the outbox. Its ticket gets the ID under which it was sent, or else the failure.
func (tx *Tx) Dequeue(message Queued, messageID string, failure *Failure) {
	tx.releaseFiles(message)
	tx.closeTicket(message, messageID, failure)
}

// Withhold takes a message out of its lane, and keeps it until the user sends or drops it.
func (tx *Tx) Withhold(message Queued, failure *Failure) {
	message.To = tx.closeTicket(message, "", failure).To
	tx.put(inWithheld+message.Ticket, message)
	tx.expireAt(message.expiry(), inWithheld+message.Ticket)
}

// Withheld returns the messages that wait for the user.
func (tx *Tx) Withheld() (all []Queued) {
	for _, ticket := range tx.under(inWithheld, "") {
		all = append(all, value[Queued](tx, inWithheld+ticket))
	}
	return all
}

// DropWithheld erases the withheld message with that ticket, if there is one.
func (tx *Tx) DropWithheld(ticket string) {
	var message Queued
	if tx.get(inWithheld+ticket, &message) {
		tx.releaseFiles(message)
		tx.delete(inWithheld + ticket)
	}
}

func (tx *Tx) closeTicket(message Queued, messageID string, failure *Failure) Ticket {
	tx.delete(message.key)
	tx.announceDeferred(message.Stamp)
	ticket := tx.Ticket(message.Ticket)
	ticket.DoneMs, ticket.MessageID, ticket.Failure = tx.me.Clock.NowMs(), messageID, failure
	if failure != nil {
		ticket.Stamp = message.Stamp
	}
	tx.put(inTickets+message.Ticket, ticket)
	tx.put(inTicketTimes+padded(ticket.DoneMs)+"/"+message.Ticket, true)
	if failure != nil {
		tx.put(inFailedTickets+padded(ticket.DoneMs)+"/"+message.Ticket, true)
	}
	return ticket
}

// FailedTickets returns the last limit that were given up, oldest first. Some may have been queued again since.
func (tx *Tx) FailedTickets(limit int) (ids []string) {
	for _, name := range tx.last(inFailedTickets, padded(tx.me.Clock.InMs(-ticketsKept)), afterAll, limit) {
		_, id, _ := strings.Cut(name, "/")
		ids = append(ids, id)
	}
	return ids
}

// ForgetOldTickets removes up to limit of those that have been settled for too long.
func (tx *Tx) ForgetOldTickets(limit int) {
	oldestMs := tx.me.Clock.InMs(-ticketsKept)
	for _, name := range tx.first(inTicketTimes, "", padded(oldestMs), limit) {
		_, id, _ := strings.Cut(name, "/")
		if doneMs := tx.Ticket(id).DoneMs; doneMs > 0 && doneMs < oldestMs { // It may have been queued again.
			tx.delete(inTickets + id)
		}
		tx.delete(inTicketTimes + name)
		tx.unset(inFailedTickets + name)
	}
}

func (tx *Tx) releaseFiles(message Queued) {
	for _, file := range message.Files {
		listers := inOutboxFiles + file.Hash.String() + "/"
		tx.delete(listers + message.Ticket)
		if !tx.hasUnder(listers) {
			tx.deleteUnder(inFilePieces + file.Hash.String() + "/")
		}
	}
}

func pieceKey(hash string, offset int64) string {
	return inFilePieces + hash + "/" + padded(uint64(offset/pieceSize))
}

func (tx *Tx) putPieces(hash string, ciphertext io.ReaderAt, size int64) {
	for offset := int64(0); offset < size; offset += pieceSize {
		piece := make([]byte, min(pieceSize, size-offset))
		_, err := io.ReadFull(io.NewSectionReader(ciphertext, offset, int64(len(piece))), piece)
		tx.fail(err)
		tx.putRaw(pieceKey(hash, offset), piece)
	}
}

// QueuedFile returns the ciphertext of a queued message's file, which it reads from the store one piece at a time.
func (db *DB) QueuedFile(ctx context.Context, file envelope.Attachment) io.ReaderAt {
	return &pieceReader{ctx: ctx, db: db, hash: file.Hash.String()}
}

type pieceReader struct {
	ctx  context.Context
	db   *DB
	hash string

	// mu guards the piece. An HTTP request that was given up may still be reading while the next begins.
	mu    sync.Mutex
	key   string
	piece []byte
}

func (r *pieceReader) ReadAt(p []byte, offset int64) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		if key := pieceKey(r.hash, at); key != r.key {
			piece, err := Read(r.ctx, r.db, func(tx *Tx) []byte { return tx.raw(key) })
			if err != nil {
				return n, err
			}
			r.key, r.piece = key, piece
		}
		if at%pieceSize >= int64(len(r.piece)) {
			return n, io.EOF
		}
		n += copy(p[n:], r.piece[at%pieceSize:])
	}
	return n, nil
}
