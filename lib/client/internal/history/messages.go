package history

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// Message is a stored message, still encrypted, with what is known about it.
type Message struct {
	*envelope.Signed
	Read bool
	// Reactions are the notes that hold each user's last reaction.
	Reactions   []*envelope.Signed
	Undelivered *Undelivered
}

// Message returns the message id, and whether there is one to show.
func (tx *Tx) Message(id envelope.ID) (Message, bool) { return tx.message(tx.place(id)) }

func (tx *Tx) message(place string) (Message, bool) {
	m := Message{Signed: tx.signed(inMessages + place), Read: tx.has(inRead + place), Reactions: tx.reactionNotes(place)}
	if !strings.HasSuffix(place, incomingSuffix) {
		m.Undelivered = value[*Undelivered](tx, inUndelivered+place)
	}
	return m, visible(m.Signed)
}

// Find returns the message with that baseKey or ShortID.
func (db *DB) Find(ctx context.Context, id string) (Message, error) {
	short, full := strings.ToLower(strings.TrimSpace(id)), ""
	if strings.Contains(short, "|") {
		full, short = short, ShortID(short)
	}
	var found []Message
	err := db.View(ctx, func(tx *Tx) {
		for _, place := range tx.under(inShortIDs+short+"/", "") {
			m, ok := tx.message(place)
			if ok && (full == "" || m.Lower().BaseKey() == full) {
				found = append(found, m)
			}
		}
	})
	switch {
	case err != nil:
		return Message{}, err
	case len(found) == 0:
		return Message{}, link.Errorf(link.ErrNotFound, "there is no message %.160q; it may have been deleted", id)
	case len(found) > 1:
		return Message{}, fmt.Errorf("%s stands for more than one message; use the full id, such as %q", short, found[0].BaseKey())
	}
	return found[0], nil
}

// ResolveIn returns the ID that id stands for, which must be one of the conversation with peer.
// Only a ShortID needs its message to be stored.
func (db *DB) ResolveIn(ctx context.Context, peer, id string) (envelope.ID, error) {
	full, err := ParseID(strings.TrimSpace(id))
	if err != nil {
		m, err := db.Find(ctx, id)
		if err != nil {
			return full, err
		}
		full = m.ID
	}
	isMine := db.me.Is(full.From) || db.me.Is(full.To)
	if !isMine || !strings.EqualFold(db.me.Peer(full), peer) {
		return full, link.Errorf(link.ErrNotFound, "the message %.160q is not in the conversation with %s", id, peer)
	}
	return full, nil
}

// Page picks a run of a conversation's messages. Every field is optional.
type Page struct {
	After, Before *envelope.ID
	SinceMs       uint64
	// Limit is the most messages on the page. They are the last ones, unless FromStart is set.
	Limit     int
	FromStart bool
}

// Page returns messages with peer, oldest first.
func (tx *Tx) Page(peer string, page Page) (found []Message) {
	from, to := placeAt(peer, page.SinceMs), placesEnd(peer)
	if page.After != nil {
		from = max(from, justAfter(tx.place(*page.After)))
	}
	if page.Before != nil {
		to = tx.place(*page.Before)
	}
	limit := page.Limit
	if limit <= 0 {
		limit = math.MaxInt
	}
	pick := tx.last
	if page.FromStart {
		pick = tx.first
	}
	for len(found) < limit { // Some places have nothing to show, so one read may not fill the page.
		places := pick(inMessages, from, to, limit-len(found))
		if len(places) == 0 {
			break
		}
		if page.FromStart {
			found, from = append(found, tx.messages(places)...), justAfter(places[len(places)-1])
		} else {
			found, to = append(tx.messages(places), found...), places[0]
		}
	}
	return found
}

func (tx *Tx) messages(places []string) (found []Message) {
	for _, place := range places {
		if m, ok := tx.message(place); ok {
			found = append(found, m)
		}
	}
	return found
}

// AfterLast returns the time just after the last message with peer from fromMs to before toMs, or 0.
func (tx *Tx) AfterLast(peer string, fromMs, toMs uint64) uint64 {
	for _, place := range tx.last(inMessages, placeAt(peer, fromMs), placeAt(peer, toMs), 1) {
		return tx.idAt(place).TimeMs + 1
	}
	return 0
}
