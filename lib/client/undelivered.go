package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// forwardsPoll is how often AwaitForwards asks.
	forwardsPoll = 250 * time.Millisecond
	// maxUndeliveredPages ends a list that a server never ends.
	maxUndeliveredPages = 100
)

// Undelivered says that another server did not take a block which the user's own had accepted.
type Undelivered struct {
	Server string `json:"server"`
	// Code is that of the server's refusal, or UNREACHABLE. It is the other server's text.
	Code string `json:"code"`
}

// Cause says in plain words what went wrong.
func (u Undelivered) Cause() string {
	switch u.Code {
	case wire.CodeTooLarge:
		return "a file is too large for the recipient's server"
	case wire.CodeNotAccepted:
		return "the recipient does not accept your messages"
	case wire.CodeUserDeleted:
		return "the recipient's account has been deleted"
	case wire.CodeUserNotFound, wire.CodeNotOurUser:
		return "the recipient's server does not know one of you"
	case wire.CodeHostNotAllowed:
		return "the recipient's server takes no messages from yours"
	case wire.CodeUnreachable:
		return "the recipient's server could not be reached"
	case wire.CodeExpired:
		return "it was too old by the time it could be passed on"
	case wire.CodeQuotaExceeded:
		return "you have no room left on the recipient's server"
	case wire.CodeUserSuspended:
		return "the recipient's server has suspended you"
	case wire.CodeStorageFull:
		return "the recipient's server is out of room"
	case wire.CodeBadSignature:
		return "the recipient's server has another key for you"
	}
	return fmt.Sprintf("the recipient's server refused it as %.40q", u.Code)
}

// undeliveredRecord is an Undelivered, as the server Source lists it.
type undeliveredRecord struct {
	Undelivered
	Source     string `json:"source"`
	MessageKey string `json:"messageKey"`
}

func (l *ledger) undelivered(place string) *Undelivered {
	var record undeliveredRecord
	if strings.HasSuffix(place, incomingSuffix) || !l.get(inUndelivered+place, &record) {
		return nil
	}
	return &record.Undelivered
}

// AwaitForwards waits until the user's server has passed on all that the user sent, or has given up on it.
// If patience runs out first, it returns how many forwards are left. Messages that failed have Undelivered set afterwards.
func (c *Client) AwaitForwards(ctx context.Context, patience time.Duration) (left int, err error) {
	giveUp := time.Now().Add(patience)
	err = c.withSession(ctx, func(cn *conn, _ session) error {
		if err := cn.needs(wire.FeatureUndelivered, "say what it has passed on"); err != nil {
			return err
		}
		for {
			list, err := listUndelivered(ctx, cn.call)
			if err != nil {
				return err
			}
			if left = list.Pending; left == 0 || time.Now().After(giveUp) {
				return c.storeUndelivered(ctx, cn.server, list.Messages)
			}
			if err := sleep(ctx, forwardsPoll); err != nil {
				return err
			}
		}
	})
	return left, err
}

// listUndelivered joins the list's pages.
func listUndelivered(ctx context.Context, call func(ctx context.Context, op string, payload, reply any) error) (all wire.UndeliveredList, err error) {
	for pages := 0; pages == 0 || all.Next != "" && pages < maxUndeliveredPages; pages++ {
		var page wire.UndeliveredList
		err := waitOutLimits(ctx, func() error { return call(ctx, wire.OpListUndelivered, wire.ListUndelivered{After: all.Next}, &page) })
		if err != nil {
			return all, fmt.Errorf("asking what was not delivered: %w", err)
		}
		all = wire.UndeliveredList{Messages: append(all.Messages, page.Messages...), Pending: max(all.Pending, page.Pending), Next: page.Next}
	}
	return all, nil
}

// checkUndelivered brings the marks on messages up to date, and sends again what failed only for its old key.
func (r *receiver) checkUndelivered(ctx context.Context) error {
	if !r.cn.info.Offers(wire.FeatureUndelivered) {
		return nil
	}
	list, err := listUndelivered(ctx, r.call)
	if err != nil {
		return err
	}
	if err := r.storeUndelivered(ctx, r.cn.server, list.Messages); err != nil {
		return err
	}
	if len(r.account.Retired) == 0 || !r.resigning.TryLock() {
		return nil
	}
	defer r.resigning.Unlock()
	for _, failed := range list.Messages {
		if failed.Error == wire.CodeBadSignature {
			if err := r.signAgain(ctx, failed.MessageKey); err != nil && !errors.Is(err, ErrNotFound) {
				r.warnOnce(fmt.Errorf("cannot sign %.160q again with the new key: %w", failed.MessageKey, err))
			}
		}
	}
	return nil
}

// storeUndelivered replaces what source listed before. A deletion has no message to mark, so it is a warning.
func (c *Client) storeUndelivered(ctx context.Context, source string, list []wire.Undelivered) error {
	var warnings []error
	defer c.changed.fire()
	err := c.updateIfNeeded(ctx, func(l *ledger) {
		warnings = nil
		listed := map[string]bool{}
		for _, failed := range list {
			id, kind, err := envelope.ParseMessageKey(failed.MessageKey)
			if err != nil || listed[l.place(id)] {
				continue
			}
			place, record := l.place(id), undeliveredRecord{Undelivered{failed.Server, failed.Error}, source, failed.MessageKey}
			listed[place] = true
			var known undeliveredRecord
			if l.get(inUndelivered+place, &known) && known == record {
				continue
			}
			l.put(inUndelivered+place, record)
			if kind.IsMessage() {
				l.announce(eventRecord{Kind: EventUndelivered, ID: id.BaseKey()})
			} else {
				warnings = append(warnings, fmt.Errorf("a deletion has not reached %s: %s", l.peer(id), record.Cause()))
			}
		}
		for _, place := range l.under(inUndelivered, "") {
			var known undeliveredRecord
			if !listed[place] && l.get(inUndelivered+place, &known) && known.Source == source {
				l.delete(inUndelivered + place)
			}
		}
	})
	for _, warning := range warnings {
		c.options.Warn(warning)
	}
	return err
}

// signAgain sends the stored block with that key under the present key. It signs
// only what a retired key has signed, so a server cannot have it delete anything new.
func (c *Client) signAgain(ctx context.Context, messageKey string) error {
	id, kind, err := envelope.ParseMessageKey(messageKey)
	if err != nil {
		return err
	}
	var b *envelope.Signed
	err = c.view(ctx, func(l *ledger) {
		switch {
		case kind.IsBoundary():
			b = l.signed(inBoundaries + strings.ToLower(l.peer(id)))
		case kind.IsTombstone():
			b = l.keptBlock(inDeleted, l.place(id))
		default:
			b = l.block(l.place(id))
		}
	})
	if err != nil || b == nil || !c.isMe(b.Signer()) || b.Verify(c.account.publicKey()) {
		return err
	}
	switch {
	case kind.IsBoundary():
		return c.submitDeletion(ctx, wire.OpDeleteConversation, b.Block)
	case kind.IsTombstone():
		return c.deleteMessage(ctx, b.ID)
	}
	recipient, err := c.recipient(ctx, b.To)
	if err == nil {
		_, err = c.revise(ctx, b.BaseKey(), recipient.Key, c.sameText)
	}
	return err
}
