package client

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/outbox"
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
	// Undelivered is set if the message was sent, and the recipient's server is known not to have taken it.
	Undelivered *Undelivered
}

func ticketOf(t outbox.Ticket) Ticket {
	ticket := Ticket{ID: t.ID, To: t.To, MessageID: t.MessageID, Waiting: t.Waiting, Err: t.Err}
	if t.Undelivered != nil {
		ticket.Undelivered = &Undelivered{Server: t.Undelivered.Server, Code: t.Undelivered.Code}
	}
	return ticket
}

// ShortID returns what Message.ShortID does, or nothing if the message has not been sent.
func (t Ticket) ShortID() string {
	if t.MessageID == "" {
		return ""
	}
	return history.ShortID(t.MessageID)
}

// Queue puts a draft in the Store's outbox, once for each recipient, and returns their tickets. It does not
// connect: RunOutbox sends them. The outbox holds texts and files encrypted.
//
// With an idempotency key, a repeat within 7 days queues nothing, and returns the same
// tickets. Only a message that was given up is tried again. key may be empty.
func (c *Client) Queue(ctx context.Context, key string, draft Draft, to ...string) (tickets []Ticket, err error) {
	queued, err := c.outbox.Queue(ctx, key, outbox.Draft(draft), to)
	for _, ticket := range queued {
		tickets = append(tickets, ticketOf(ticket))
	}
	return tickets, err
}

// RunOutbox sends what Queue has stored, until ctx ends or the account can send no more, and returns that error.
// Each recipient gets their messages in order, and once, across any crash; none holds up another. Run it once for a Store.
// Messages wait for an outage to end and for a held key to be trusted. One that is refused
// for good is given up, with a warning, and its Ticket says why. Only one whose files wait for room is passed by later ones.
func (c *Client) RunOutbox(ctx context.Context) error { return c.outbox.Run(ctx) }

// Queued returns how many messages are waiting in the outbox.
func (c *Client) Queued(ctx context.Context) (int, error) {
	return history.Read(ctx, c.db, (*history.Tx).QueuedCount)
}

// Ticket returns the present state of a ticket. It does not connect.
func (c *Client) Ticket(ctx context.Context, id string) (Ticket, error) {
	ticket, err := c.outbox.Ticket(ctx, id)
	return ticketOf(ticket), err
}

// TroubledTickets returns the first ticket of each recipient whose messages are held up, and then
// the last limit that were given up. It does not connect.
func (c *Client) TroubledTickets(ctx context.Context, limit int) (tickets []Ticket, err error) {
	troubled, err := c.outbox.Troubled(ctx, limit)
	for _, ticket := range troubled {
		tickets = append(tickets, ticketOf(ticket))
	}
	return tickets, err
}

// AwaitTicket returns a ticket once its message has left the outbox, a try has failed, or patience has run out.
func (c *Client) AwaitTicket(ctx context.Context, id string, patience time.Duration) (Ticket, error) {
	ticket, err := c.outbox.AwaitTicket(ctx, id, patience)
	return ticketOf(ticket), err
}

// Withdraw takes a waiting message out of the outbox, as one for a mistyped host needs. It leaves a message
// that a server may already have, so look at the ticket that it returns.
func (c *Client) Withdraw(ctx context.Context, id string) (Ticket, error) {
	ticket, err := c.outbox.Withdraw(ctx, id)
	return ticketOf(ticket), err
}
