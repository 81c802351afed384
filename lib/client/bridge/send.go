package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// MaxRecipients is the most users that one request may name.
const MaxRecipients = 100

// result is a client.Ticket, as the bridge shows it.
type result struct {
	To string `json:"to"`
	// Status is "sent", "queued" or "failed".
	Status  string `json:"status"`
	ID      string `json:"id,omitempty"`
	BaseKey string `json:"baseKey,omitempty"`
	Ticket  string `json:"ticket"`
	Error   string `json:"error,omitempty"`

	code int
}

func resultOf(ticket client.Ticket) result {
	out := result{To: ticket.To, Status: "sent", ID: ticket.ShortID(), BaseKey: ticket.MessageID, Ticket: ticket.ID, code: http.StatusOK}
	if ticket.Err != nil {
		out.Status, out.Error, out.code = "failed", ticket.Err.Error(), statusOf(ticket.Err)
	}
	if errors.Is(ticket.Err, client.ErrKeyChanged) {
		out.Error += fmt.Sprintf("; nothing was sent. If the new key is theirs, run: shinedm contact %s --trust FINGERPRINT", ticket.To)
	}
	if out.code >= 500 { // The message was given up, so the caller must not be invited to repeat it.
		out.code = http.StatusUnprocessableEntity
	}
	if ticket.Waiting {
		out.Status, out.code = "queued", http.StatusAccepted
	}
	return out
}

// overall returns the status that all results share. Otherwise it is 202 if none has failed, and 207 if any has.
func overall(results []result) int {
	status := results[0].code
	for _, r := range results {
		switch {
		case r.code == status:
		case max(r.code, status) == http.StatusAccepted:
			status = http.StatusAccepted
		default:
			return http.StatusMultiStatus
		}
	}
	return status
}

func (b *Bridge) send(w http.ResponseWriter, r *http.Request) error {
	draft, to, err := readRequest(r)
	if err != nil {
		return err
	}
	if draft.ReplyTo != "" && !strings.Contains(draft.ReplyTo, "|") {
		answered, err := b.findMessage(r.Context(), draft.ReplyTo)
		if err != nil {
			return err
		}
		draft.ReplyTo = answered.ID
	}
	return b.queue(w, r, draft, to)
}

// queue stores the message durably before anything else, and then waits a little to see what becomes of it.
func (b *Bridge) queue(w http.ResponseWriter, r *http.Request, draft client.Draft, to []string) error {
	if len(draft.Text) > e2ee.MaxTextSize {
		err := fmt.Errorf("the message is %d bytes long and the limit is %d; send it as a file instead", len(draft.Text), e2ee.MaxTextSize)
		return withStatus{http.StatusRequestEntityTooLarge, err}
	}
	if len(to) > MaxRecipients {
		return badRequest("a request names at most %d recipients, not %d", MaxRecipients, len(to))
	}
	tickets, err := b.client.Queue(r.Context(), r.Header.Get("Idempotency-Key"), draft, to...)
	if err != nil {
		return err
	}
	giveUp := time.Now().Add(b.options.Wait)
	results := make([]result, len(tickets))
	for i, ticket := range tickets {
		// Whatever keeps the bridge from learning more, the message is in the outbox.
		if later, err := b.client.AwaitTicket(r.Context(), ticket.ID, time.Until(giveUp)); err == nil {
			ticket = later
		}
		results[i] = resultOf(ticket)
	}
	answer(w, overall(results), map[string][]result{"results": results})
	return nil
}

func (b *Bridge) showTicket(w http.ResponseWriter, r *http.Request) error {
	ticket, err := b.client.Ticket(r.Context(), r.PathValue("ticket"))
	if err == nil {
		answer(w, http.StatusOK, resultOf(ticket))
	}
	return err
}

func (b *Bridge) withdraw(w http.ResponseWriter, r *http.Request) error {
	ticket, err := b.client.Withdraw(r.Context(), r.PathValue("ticket"))
	if err != nil {
		return err
	}
	if ticket.Waiting || ticket.Err == nil {
		return withStatus{http.StatusConflict, errors.New("the server has the message, or may have it")}
	}
	answer(w, http.StatusOK, resultOf(ticket))
	return nil
}
