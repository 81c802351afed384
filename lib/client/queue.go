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

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// Errors of Queue.
var (
	// ErrKeyReused says that an idempotency key was used before, for another message.
	ErrKeyReused = errors.New("the idempotency key was already used for another message")
	// ErrBadDraft says that a draft, or the name of one of its recipients, can never be sent as it is.
	ErrBadDraft = errors.New("the message cannot be sent")
)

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

// Withdraw takes a waiting message out of the outbox, as one for a mistyped host needs. It leaves a message
// that a server may already have, so look at the ticket that it returns.
func (c *Client) Withdraw(ctx context.Context, id string) (Ticket, error) {
	ticket, err := c.Ticket(ctx, id)
	if err != nil {
		return ticket, err
	}
	err = c.commit(ctx, func(l *ledger) {
		for _, name := range l.under(inOutbox, placesOf(ticket.To)) {
			var message queuedMessage
			if l.get(inOutbox+name, &message) && message.Ticket == id && message.Stamp == (stamp{}) {
				l.dequeue(name, message, func(t *ticketRecord) { t.Failure = storeFailure(errors.New("the message was withdrawn")) })
			}
		}
	})
	if err != nil {
		return ticket, err
	}
	return c.Ticket(ctx, id)
}

// Queued returns how many messages are waiting in the outbox.
func (c *Client) Queued(ctx context.Context) (count int, err error) {
	err = c.view(ctx, func(l *ledger) { count = len(l.under(inOutbox, "")) })
	return count, err
}
