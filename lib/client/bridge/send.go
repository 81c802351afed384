package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// MaxRecipients is the most users that one request may name.
const MaxRecipients = 100

// result is a client.Ticket, as the bridge shows it.
type result struct {
	To string `json:"to"`
	// Status is "sent", "queued" or "failed".
	Status      string            `json:"status"`
	ID          string            `json:"id,omitempty"`
	BaseKey     string            `json:"baseKey,omitempty"`
	Ticket      string            `json:"ticket"`
	Error       string            `json:"error,omitempty"`
	Undelivered *form.Undelivered `json:"undelivered,omitempty"`

	code int
}

func resultOf(ticket client.Ticket) result {
	out := result{To: ticket.To, Status: "sent", ID: ticket.ShortID(), BaseKey: ticket.MessageID, Ticket: ticket.ID, code: http.StatusOK}
	if ticket.Err != nil {
		out.Status, out.Error, out.code = "failed", ticket.Err.Error(), statusOf(ticket.Err)
	}
	if errors.Is(ticket.Err, client.ErrKeyChanged) {
		out.Error += fmt.Sprintf("; nothing is sent until the key is trusted. Ask %[1]s for their fingerprint, and post it to "+
			"/contacts/%[1]s/trust, or run: shinedm contact %[1]s --trust FINGERPRINT", ticket.To)
	}
	if ticket.Undelivered != nil {
		out.Status, out.Error, out.code = "failed", "not delivered: "+ticket.Undelivered.Cause(), http.StatusUnprocessableEntity
		out.Undelivered = form.OfUndelivered(ticket.Undelivered)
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

func (b *Bridge) send(w http.ResponseWriter, r *http.Request) error { return b.sendAs(w, r, readDraft) }

// sendAs stores the message that read finds in the body, durably, and then waits a little to see what becomes of it.
func (b *Bridge) sendAs(w http.ResponseWriter, r *http.Request, read func(body) (client.Draft, []string, error)) error {
	var tickets []client.Ticket
	err := b.withBody(w, r, func(content body) error {
		draft, to, err := read(content)
		if err != nil {
			return err
		}
		tickets, err = b.queue(r, draft, form.Recipients(append([]string{r.PathValue("to")}, to...)...))
		return err
	})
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

func (b *Bridge) queue(r *http.Request, draft client.Draft, to []string) ([]client.Ticket, error) {
	if err := checkLength(draft.Text); err != nil {
		return nil, err
	}
	if len(to) > MaxRecipients {
		return nil, badRequest("a request names at most %d recipients, not %d", MaxRecipients, len(to))
	}
	if draft.ReplyTo != "" && !strings.Contains(draft.ReplyTo, "|") {
		answered, err := b.findMessage(r.Context(), draft.ReplyTo)
		if err != nil {
			return nil, err
		}
		draft.ReplyTo = answered.ID
	}
	var err error
	draft.Originals, err = strconv.ParseBool(cmp.Or(r.URL.Query().Get("original"), "false"))
	if err != nil {
		return nil, badRequest("original is true or false")
	}
	tickets, err := b.client.Queue(r.Context(), r.Header.Get("Idempotency-Key"), draft, to...)
	if errors.Is(err, client.ErrBadPhoto) {
		return nil, fmt.Errorf("%w. Send a JPEG, or add ?original=true to send it as it is", err)
	}
	return tickets, err
}

func checkLength(text string) error {
	if len(text) <= e2ee.MaxTextSize {
		return nil
	}
	err := fmt.Errorf("the message is %d bytes long and the limit is %d; send it as a file instead", len(text), e2ee.MaxTextSize)
	return withStatus{http.StatusRequestEntityTooLarge, err}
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
