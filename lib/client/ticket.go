package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ticketsKept is how long the fate of a queued message, and so its idempotency key, is remembered.
const ticketsKept = 7 * 24 * time.Hour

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
