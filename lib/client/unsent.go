package client

import (
	"context"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/reconcile"
)

// Undelivered says that a block which the user's own server had accepted may not have reached the other user.
type Undelivered struct {
	Server string `json:"server"`
	// Code is that of Server's refusal, or UNREACHABLE, or LOST if Server was put back from a backup. It is a server's text.
	Code string `json:"code"`
}

// Cause says in plain words what went wrong.
func (u Undelivered) Cause() string { return reconcile.Cause(u.Code) }

// AwaitForwards waits until the user's server has passed on all that the user sent, or has given up on it.
// If patience runs out first, it returns how many forwards are left. Messages that failed have Undelivered set afterwards.
func (c *Client) AwaitForwards(ctx context.Context, patience time.Duration) (left int, err error) {
	return c.loop.AwaitForwards(ctx, link.Route{}, patience)
}

// UnsentKind says what an Unsent is.
type UnsentKind string

// The kinds of Unsent.
const (
	// UnsentMessage is in the history, with Undelivered set.
	UnsentMessage UnsentKind = "message"
	// UnsentQueued was in the outbox when the account's key was replaced on another device.
	UnsentQueued UnsentKind = "queued"
	// UnsentDeletion deletes one message. It holds on the user's own side.
	UnsentDeletion UnsentKind = "deletion"
	// UnsentClear deletes the conversation. It holds on the user's own side.
	UnsentClear UnsentKind = "clear"
)

// Unsent is something in the user's name that has not reached Peer, and that only the user can send again.
// After a stolen key has been replaced, it may be the thief's.
type Unsent struct {
	// ID is a Message's or, for UnsentQueued, a Ticket's.
	ID   string
	Peer string
	Kind UnsentKind
	// Text is empty for a deletion or a clear.
	Text string
	// Undelivered is nil for UnsentQueued.
	Undelivered *Undelivered
}

// ShortID returns 8 characters that stand for ID in SendAgain and Dismiss.
func (u Unsent) ShortID() string { return history.ShortID(u.ID) }

// unsent is an Unsent with what is stored of it: one of the two.
type unsent struct {
	Unsent
	marked *history.Unsent
	queued *history.Queued
}

// Unsent returns all that waits for the user to call SendAgain or Dismiss. It does not connect: call Sync first, or run Listen.
func (c *Client) Unsent(ctx context.Context) (all []Unsent, err error) {
	found, err := history.Read(ctx, c.db, c.allUnsent)
	for _, one := range found {
		if one.marked == nil || !one.marked.Dismissed {
			all = append(all, one.Unsent)
		}
	}
	return all, err
}

func (c *Client) allUnsent(tx *history.Tx) (all []unsent) {
	for _, marked := range tx.AllUnsent() {
		b := marked.Block
		if b == nil {
			continue
		}
		one := Unsent{ID: b.BaseKey(), Peer: c.me.Peer(b.ID), Undelivered: &Undelivered{Server: marked.Server, Code: marked.Code}}
		switch {
		case b.Type.IsBoundary():
			one.Kind = UnsentClear
		case b.Type.IsTombstone():
			one.Kind = UnsentDeletion
		default:
			one.Kind, one.Text = UnsentMessage, c.open(history.Message{Signed: b}).Text
		}
		all = append(all, unsent{Unsent: one, marked: &marked})
	}
	for _, queued := range tx.Withheld() {
		one := Unsent{ID: queued.Ticket, Peer: queued.To, Kind: UnsentQueued, Text: c.outbox.QueuedText(queued)}
		all = append(all, unsent{Unsent: one, queued: &queued})
	}
	return all
}

func (c *Client) findUnsent(ctx context.Context, id string) (unsent, error) {
	all, err := history.Read(ctx, c.db, c.allUnsent)
	if err != nil {
		return unsent{}, err
	}
	id = strings.TrimSpace(id)
	for _, one := range all {
		if strings.EqualFold(one.ID, id) || strings.EqualFold(one.ShortID(), id) {
			return one, nil
		}
	}
	return unsent{}, link.Errorf(ErrNotFound, "nothing unsent has the id %.160q", id)
}

// SendAgain signs the Unsent with that ID or ShortID with the present key, and sends it.
func (c *Client) SendAgain(ctx context.Context, id string) error {
	one, err := c.findUnsent(ctx, id)
	if err != nil {
		return err
	}
	if one.queued != nil {
		return c.outbox.SendWithheld(ctx, *one.queued)
	}
	if one.Kind == UnsentMessage {
		_, err := c.outbox.Revise(ctx, one.ID, c.outbox.SameText)
		return err
	}
	return c.outbox.SignAgain(ctx, link.Route{}, one.marked.Block)
}

// Dismiss takes an Unsent off this device's list. A queued message is erased. One in the history stays there,
// marked as undelivered, until it is deleted. It does not connect.
func (c *Client) Dismiss(ctx context.Context, id string) error {
	one, err := c.findUnsent(ctx, id)
	if err != nil {
		return err
	}
	return c.db.Update(ctx, func(tx *history.Tx) {
		if one.queued != nil {
			tx.DropWithheld(one.ID)
			return
		}
		one.marked.Dismissed = true
		tx.MarkUndelivered(one.marked.ID, one.marked.Undelivered)
	})
}
