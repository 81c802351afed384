package client

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// ticketsKept is how long the fate of a queued message, and so its idempotency key, is remembered.
const ticketsKept = 7 * 24 * time.Hour

// Errors of Queue.
var (
	// ErrKeyReused says that an idempotency key was used before, for another message.
	ErrKeyReused = errors.New("the idempotency key was already used for another message")
	// ErrBadDraft says that a draft, or the name of one of its recipients, can never be sent as it is.
	ErrBadDraft = errors.New("the message cannot be sent")
)

// Ticket follows one queued message to one recipient.
type Ticket struct {
	ID string
	To string
	// MessageID is the ID of the Message once it is sent, and empty until then.
	MessageID string
	// Waiting says that the message is still in the outbox.
	Waiting bool
	// Err says why the message was given up or, while it is Waiting, why the last try failed.
	Err error
}

// ShortID returns what Message.ShortID does, or nothing if the message has not been sent.
func (t Ticket) ShortID() string {
	if t.MessageID == "" {
		return ""
	}
	return shortID(t.MessageID)
}

// queuedMessage is a message in the outbox.
type queuedMessage struct {
	Ticket string `json:"ticket"`
	// Sealed is the plaintext, under outboxCipher.
	Sealed []byte                `json:"sealed"`
	Files  []envelope.Attachment `json:"files,omitempty"`
	Stamp  stamp                 `json:"stamp,omitzero"`
}

// outboxCipher keeps what waits in the outbox as secret as the account's key.
func outboxCipher(key ed25519.PrivateKey) cipher.AEAD {
	block, err := aes.NewCipher(derive(key, "shinedm outbox key"))
	if err != nil {
		panic(err) // 32 bytes are always an AES key.
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err) // The block is AES.
	}
	return aead
}

// plaintext tries the retired keys too, since the key may have been replaced while the message waited.
func (m queuedMessage) plaintext(account Account) (string, error) {
	for _, key := range account.Keys() {
		if text, err := outboxCipher(key).Open(nil, nil, m.Sealed, nil); err == nil {
			return string(text), nil
		}
	}
	return "", e2ee.ErrDecrypt
}

// stamp is the time and nonce under which a server may have seen a message. It is stored before the
// first try, so that every later try is the same message.
type stamp struct {
	TimeMs uint64 `json:"timeMs"`
	Nonce  uint32 `json:"nonce"`
}

// ticketRecord holds nothing of its message's content.
type ticketRecord struct {
	To string `json:"to"`
	// Digest covers the content and the idempotency key, which is not stored.
	Digest    string         `json:"digest,omitempty"`
	MessageID string         `json:"messageId,omitempty"`
	Failure   *storedFailure `json:"failure,omitempty"`
	// Stamp is that of a message which failed, although an earlier try may have got through.
	Stamp stamp `json:"stamp,omitzero"`
	// DoneMs is when the message left the outbox, or 0.
	DoneMs uint64 `json:"doneMs,omitempty"`
}

// storedFailure is an error as the store keeps it.
type storedFailure struct {
	Text string `json:"text"`
	// Kind is the text of one of storedKinds, or empty.
	Kind    string       `json:"kind,omitempty"`
	Refusal *ServerError `json:"refusal,omitempty"`
}

var storedKinds = []error{ErrNotFound, ErrKeyChanged, ErrCleared, ErrTooOld}

func storeFailure(err error) *storedFailure {
	failure := &storedFailure{Text: err.Error()}
	failure.Refusal, _ = errors.AsType[*ServerError](err)
	for _, kind := range storedKinds {
		if errors.Is(err, kind) {
			failure.Kind = kind.Error()
		}
	}
	return failure
}

func (f *storedFailure) Error() string { return f.Text }

func (f *storedFailure) Unwrap() error {
	if i := slices.IndexFunc(storedKinds, func(kind error) bool { return kind.Error() == f.Kind }); i >= 0 {
		return storedKinds[i]
	}
	if f.Refusal != nil {
		return f.Refusal
	}
	return nil
}

// Queue puts a draft in the Store's outbox, once for each recipient, and returns their tickets. It does not
// connect: RunOutbox sends them. The outbox holds texts and files encrypted.
//
// With an idempotency key, a repeat within 7 days queues nothing, and returns the same
// tickets. Only a message that was given up is tried again. key may be empty.
func (c *Client) Queue(ctx context.Context, key string, draft Draft, to ...string) ([]Ticket, error) {
	tickets, err := c.newTickets(key, draft, to)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDraft, err)
	}
	content, err := c.compose(ctx, draft, tickets[0].To, usualFileLimit)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDraft, err)
	}
	defer content.files.close()
	if err := e2ee.CheckText(content.plaintext); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDraft, err)
	}
	message := queuedMessage{Sealed: outboxCipher(c.account.Key).Seal(nil, nil, []byte(content.plaintext), nil), Files: content.files.listed()}
	digest := digestOf(key, draft, content)
	var reused bool
	err = c.commit(ctx, func(l *ledger) {
		records := make([]ticketRecord, len(tickets))
		for i, ticket := range tickets {
			reused = reused || l.get(inTickets+ticket.ID, &records[i]) && records[i].Digest != digest
		}
		for i, record := range records {
			if !reused && (record.To == "" || record.Failure != nil) {
				message.Ticket, message.Stamp = tickets[i].ID, record.Stamp
				record = ticketRecord{To: tickets[i].To, Digest: digest}
				l.enqueue(message, record, content.files)
			}
			tickets[i] = c.ticketOf(tickets[i].ID, record)
		}
	})
	if reused {
		return nil, ErrKeyReused
	}
	if err != nil {
		return nil, fmt.Errorf("storing the message in the outbox: %w", err)
	}
	c.outbox.queued.fire()
	return tickets, nil
}

// newTickets names one ticket for each distinct recipient. The same key gives the same names.
func (c *Client) newTickets(key string, draft Draft, to []string) (tickets []Ticket, err error) {
	if key == "" {
		key = rand.Text()
	}
	for _, typed := range to {
		peer, err := c.UserName(typed)
		if err != nil {
			return nil, err
		}
		name := sha256.Sum256([]byte(strings.ToLower(peer) + "|" + key))
		ticket := Ticket{ID: fmt.Sprintf("%x", name[:16]), To: peer}
		if !slices.ContainsFunc(tickets, func(t Ticket) bool { return t.ID == ticket.ID }) {
			tickets = append(tickets, ticket)
		}
	}
	return tickets, draft.check(len(tickets))
}

// digestOf is the same for the same draft, although its files get new keys each time.
func digestOf(key string, draft Draft, content composed) string {
	if key == "" {
		return ""
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q", key, draft.Text, draft.ReplyTo)
	_, files := e2ee.Split(content.plaintext, content.files.listed())
	for _, file := range files {
		fmt.Fprintf(hash, " %q %s", file.Name, file.Hash)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (l *ledger) enqueue(message queuedMessage, record ticketRecord, files uploads) {
	var number uint64
	l.get(keyLastQueued, &number)
	l.put(keyLastQueued, number+1)
	l.put(inOutbox+placeAt(record.To, number+1), message)
	l.put(inTickets+message.Ticket, record)
	for _, file := range files {
		key := inOutboxFiles + file.Hash.String()
		if len(l.under(key, "/")) == 0 {
			ciphertext := make([]byte, file.Size)
			_, err := io.ReadFull(io.NewSectionReader(file.ciphertext, 0, int64(file.Size)), ciphertext)
			l.fail(err)
			l.putRaw(key, ciphertext)
		}
		l.put(key+"/"+message.Ticket, true)
	}
}

// dequeue takes a message out of the outbox, and lets settle fill in its ticket.
func (l *ledger) dequeue(name string, message queuedMessage, settle func(*ticketRecord)) {
	l.delete(inOutbox + name)
	for _, file := range message.Files {
		key := inOutboxFiles + file.Hash.String()
		if l.delete(key + "/" + message.Ticket); len(l.under(key, "/")) == 0 {
			l.delete(key)
		}
	}
	var record ticketRecord
	l.get(inTickets+message.Ticket, &record)
	record.DoneMs = l.client.clock.nowMs()
	settle(&record)
	l.put(inTickets+message.Ticket, record)
	l.put(fmt.Sprintf("%s%020d/%s", inTicketTimes, record.DoneMs, message.Ticket), true)
}

// forgetOldTickets removes up to limit of those that have been settled for too long.
func (l *ledger) forgetOldTickets(limit int) {
	oldestMs := l.client.clock.nowMs() - uint64(ticketsKept.Milliseconds())
	for _, name := range l.first(inTicketTimes, "", fmt.Sprintf("%020d", oldestMs), limit) {
		_, ticket, _ := strings.Cut(name, "/")
		var record ticketRecord
		if l.get(inTickets+ticket, &record) && record.DoneMs > 0 && record.DoneMs < oldestMs { // It may have been queued again.
			l.delete(inTickets + ticket)
		}
		l.delete(inTicketTimes + name)
	}
}

func (c *Client) ticketOf(id string, record ticketRecord) Ticket {
	ticket := Ticket{ID: id, To: record.To, MessageID: record.MessageID, Waiting: record.DoneMs == 0}
	if record.Failure != nil {
		ticket.Err = record.Failure
	} else if ticket.Waiting {
		ticket.Err = c.outbox.trouble(record.To)
	}
	return ticket
}

// Ticket returns the present state of a ticket. It does not connect.
func (c *Client) Ticket(ctx context.Context, id string) (Ticket, error) {
	var record ticketRecord
	if err := c.view(ctx, func(l *ledger) { l.get(inTickets+id, &record) }); err != nil {
		return Ticket{}, err
	}
	if record.To == "" {
		return Ticket{}, notFound(fmt.Sprintf("there is no ticket %.80q", id))
	}
	return c.ticketOf(id, record), nil
}

// AwaitTicket returns a ticket once its message has left the outbox, a try has failed, or patience has run out.
func (c *Client) AwaitTicket(ctx context.Context, id string, patience time.Duration) (Ticket, error) {
	for giveUp := time.After(patience); ; {
		tried := c.outbox.tried.next()
		ticket, err := c.Ticket(ctx, id)
		if err != nil || !ticket.Waiting || ticket.Err != nil {
			return ticket, err
		}
		select {
		case <-tried:
		case <-giveUp:
			return ticket, nil
		case <-ctx.Done():
			return ticket, ctx.Err()
		}
	}
}

// Queued returns how many messages are waiting in the outbox.
func (c *Client) Queued(ctx context.Context) (count int, err error) {
	err = c.view(ctx, func(l *ledger) { count = len(l.under(inOutbox, "")) })
	return count, err
}
