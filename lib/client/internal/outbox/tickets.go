package outbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Ticket is package client's, which documents it.
type Ticket struct {
	ID          string
	To          string
	MessageID   string
	Waiting     bool
	Err         error
	Undelivered *history.Undelivered
}

// storedKinds are the errors that a failure still matches after it has been stored.
var storedKinds = []error{link.ErrNotFound, link.ErrKeyChanged, link.ErrTooOld, link.ErrExpired, ErrCleared, ErrWithheld}

func storedFailure(err error) *history.Failure {
	failure := &history.Failure{Text: err.Error()}
	failure.Refusal, _ = errors.AsType[*wire.Error](err)
	for _, kind := range storedKinds {
		if errors.Is(err, kind) {
			failure.Kind = kind.Error()
		}
	}
	return failure
}

func failureError(failure *history.Failure) error {
	for _, kind := range storedKinds {
		if kind.Error() == failure.Kind {
			return link.Errorf(kind, "%s", failure.Text)
		}
	}
	if failure.Refusal != nil {
		return link.Errorf(failure.Refusal, "%s", failure.Text)
	}
	return errors.New(failure.Text)
}

func (o *Outbox) ticket(tx *history.Tx, id string) Ticket {
	stored := tx.Ticket(id)
	ticket := Ticket{ID: id, To: stored.To, MessageID: stored.MessageID, Waiting: stored.DoneMs == 0}
	if stored.Failure != nil {
		ticket.Err = failureError(stored.Failure)
	} else if trouble, ok := o.troubles.Load(strings.ToLower(stored.To)); ok && ticket.Waiting {
		ticket.Err = trouble.(error)
		if errors.Is(ticket.Err, link.ErrKeyChanged) && tx.Pin(stored.To).Held == nil { // It has been trusted since.
			ticket.Err = nil
		}
	}
	if id, err := history.ParseID(stored.MessageID); err == nil {
		ticket.Undelivered = tx.UndeliveredAt(id)
	}
	return ticket
}

// Troubled returns the first ticket of each lane that is held up, and the last limit that were given up.
func (o *Outbox) Troubled(ctx context.Context, limit int) ([]Ticket, error) {
	return history.Read(ctx, o.DB, func(tx *history.Tx) (troubled []Ticket) {
		var ids []string
		for _, peer := range tx.QueuedPeers() {
			for _, first := range tx.QueuedFor(peer, 1) {
				ids = append(ids, first.Ticket)
			}
		}
		listed := map[string]bool{} // One that was given up may have been queued again.
		for _, id := range append(ids, tx.FailedTickets(limit)...) {
			if ticket := o.ticket(tx, id); ticket.Err != nil && !listed[id] {
				troubled, listed[id] = append(troubled, ticket), true
			}
		}
		return troubled
	})
}

// Ticket returns the present state of a ticket.
func (o *Outbox) Ticket(ctx context.Context, id string) (Ticket, error) {
	ticket, err := history.Read(ctx, o.DB, func(tx *history.Tx) Ticket { return o.ticket(tx, id) })
	if err != nil {
		return Ticket{}, err
	}
	if ticket.To == "" {
		return Ticket{}, link.Errorf(link.ErrNotFound, "there is no ticket %.80q", id)
	}
	return ticket, nil
}

// AwaitTicket returns a ticket once its message has left the outbox, a try has failed, or patience has run out.
func (o *Outbox) AwaitTicket(ctx context.Context, id string, patience time.Duration) (Ticket, error) {
	giveUp := time.After(patience)
	for first := true; ; first = false {
		tried := o.tried.Next()
		var ticket Ticket
		var err error
		if found, ok := o.stampedEarly.Load(id); ok && first { // Reading the store now would hold up its lane.
			ticket = Ticket{ID: id, To: found.(*early).to, Waiting: true}
		} else {
			ticket, err = o.Ticket(ctx, id)
		}
		if err != nil || !ticket.Waiting || ticket.Err != nil {
			return ticket, err
		}
		select {
		case <-tried:
			if messageID, ok := o.justSent.Load(id); ok { // Asking the store would have it commit that at once.
				return Ticket{ID: id, To: ticket.To, MessageID: messageID.(string)}, nil
			}
		case <-giveUp:
			return o.Ticket(ctx, id)
		case <-ctx.Done():
			return ticket, ctx.Err()
		}
	}
}
