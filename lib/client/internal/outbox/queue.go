package outbox

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// queueCipher keeps what waits in the outbox as secret as the account's key.
func queueCipher(key ed25519.PrivateKey) cipher.AEAD {
	block, err := aes.NewCipher(self.Derive(key, "shinedm outbox key"))
	if err != nil {
		panic(err) // 32 bytes are always an AES key.
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err) // The block is AES.
	}
	return aead
}

func (o *Outbox) sealQueued(plaintext string) []byte {
	return queueCipher(o.Me.Key()).Seal(nil, nil, []byte(plaintext), nil)
}

// openQueued also returns the user's key under which the message was queued.
func (o *Outbox) openQueued(message history.Queued) (plaintext string, under ed25519.PublicKey, err error) {
	for _, key := range o.Me.Keys {
		if text, err := queueCipher(key).Open(nil, nil, message.Sealed, nil); err == nil {
			return string(text), self.Public(key), nil
		}
	}
	return "", nil, e2ee.ErrDecrypt
}

// QueuedText returns what a person wrote in a withheld message.
func (o *Outbox) QueuedText(message history.Queued) string {
	plaintext, _, _ := o.openQueued(message) // One that cannot be opened has no text.
	id := envelope.ID{From: o.Me.NameFor(message.To), To: message.To}
	return e2ee.ReadContent(plaintext, &envelope.Block{ID: id, Attachments: message.Files}).Text
}

// Queue stores a draft once for each distinct recipient, and returns their tickets. key is an idempotency key, or empty.
func (o *Outbox) Queue(ctx context.Context, key string, draft Draft, to []string) ([]Ticket, error) {
	tickets, err := o.newTickets(key, draft, to)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDraft, err)
	}
	plaintext, files, err := o.compose(ctx, draft, tickets[0].To, link.UsualFileLimit)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadDraft, err)
	}
	defer files.close()
	message := history.Queued{Sealed: o.sealQueued(plaintext), Files: files.listed()}
	digest := digestOf(key, draft, plaintext, files)
	var reused bool
	err = o.DB.Update(ctx, func(tx *history.Tx) {
		reused = slices.ContainsFunc(tickets, func(ticket Ticket) bool {
			known := tx.Ticket(ticket.ID)
			return known.To != "" && known.Digest != digest
		})
		if reused {
			return
		}
		for i, ticket := range tickets {
			known := tx.Ticket(ticket.ID)
			if known.To == "" || known.Failure != nil {
				message.Ticket, message.Stamp = ticket.ID, known.Stamp
				message.ExpiresAtMs = tx.Expiry(ticket.To, tx.ServerMs())
				tx.DropWithheld(ticket.ID)
				o.stampEarly(tx, ticket.To, &message, plaintext)
				tx.Enqueue(message, history.Ticket{To: ticket.To, Digest: digest}, files)
			}
			tickets[i] = o.ticket(tx, ticket.ID)
		}
	})
	if reused {
		return nil, ErrKeyReused
	}
	if err != nil {
		return nil, fmt.Errorf("storing the message in the outbox: %w", err)
	}
	o.queued.Fire()
	return tickets, nil
}

// newTickets names one ticket for each distinct recipient. The same key gives the same names.
func (o *Outbox) newTickets(key string, draft Draft, to []string) (tickets []Ticket, err error) {
	if key == "" {
		key = rand.Text()
	}
	for _, typed := range to {
		peer, err := o.Me.Resolve(typed)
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
func digestOf(key string, draft Draft, plaintext string, files sealedFiles) string {
	if key == "" {
		return ""
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q", key, draft.Text, draft.ReplyTo)
	_, described := e2ee.Split(plaintext, files.listed())
	for _, file := range described {
		fmt.Fprintf(hash, " %q %s", file.Name, file.Hash)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Withdraw takes a waiting message out of the outbox, unless a server may already have it.
func (o *Outbox) Withdraw(ctx context.Context, id string) (Ticket, error) {
	err := o.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		for _, message := range tx.QueuedFor(tx.Ticket(id).To, math.MaxInt) {
			if message.Ticket == id && message.Stamp == (history.Stamp{}) {
				tx.Dequeue(message, "", storedFailure(errors.New("the message was withdrawn")))
			}
		}
	})
	if err != nil {
		return Ticket{}, err
	}
	return o.Ticket(ctx, id)
}

// WithholdDoubtful sets aside all that was queued under a key which was then replaced elsewhere. A thief may have typed it.
func (o *Outbox) WithholdDoubtful(ctx context.Context) error {
	if len(o.Me.Keys) == 1 {
		return nil
	}
	return o.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		for _, peer := range tx.QueuedPeers() {
			o.loadQueued(ctx, tx, peer, math.MaxInt)
		}
	})
}
