package core

import (
	"context"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// undeliveredPage keeps a reply within the 128 KB that API Gateway takes.
	undeliveredPage = 100
	maxCursorLength = 512
)

type waitingStore interface {
	WaitingForwards(ctx context.Context, login string) ([]store.Job, error)
}

// TellUndelivered posts DeliveryFailed to the signer's connections. It needs only Connections,
// Sockets and Log. A device that misses the event finds the block with ListUndelivered.
func (d *Deps) TellUndelivered(ctx context.Context, u store.Undelivered) {
	listeners, err := d.Connections.Listeners(ctx, u.Login)
	if err != nil {
		d.Log.Warn("could not find who is connected", "error", err)
	}
	event := encodeEvent(wire.EventDeliveryFailed, undeliveredOnWire(u))
	posts := make([]Post, len(listeners))
	for i, l := range listeners {
		posts[i] = Post{ConnID: l.ConnID, Frame: event}
	}
	d.Sockets.Post(ctx, posts)
}

func undeliveredOnWire(u store.Undelivered) wire.Undelivered {
	baseKey := u.MessageKey[:max(strings.LastIndex(u.MessageKey, "|"), 0)]
	return wire.Undelivered{MessageKey: u.MessageKey, BaseKey: baseKey, Server: u.Server, Error: u.Code}
}

func (c *Core) listUndelivered(ctx context.Context, call *call, p *wire.ListUndelivered) (any, error) {
	session, err := c.caller(ctx, call)
	if err != nil {
		return nil, err
	}
	if len(p.After) > maxCursorLength {
		return nil, wire.Refuse(wire.CodeBadFields, "after must be the next of an earlier reply")
	}
	// The waiting forwards are read first, so that one which fails meanwhile is among them or in the list.
	var waiting []store.Undelivered
	if p.After == "" || p.Waiting {
		if waiting, err = c.waitingForwards(ctx, session.Login); err != nil {
			return nil, doing("reading the waiting forwards", err)
		}
	}
	page, err := c.deps.Store.ListRows(ctx, store.UndeliveredList(session.Login), p.After, undeliveredPage)
	if err != nil {
		return nil, doing("listing the undelivered blocks", err)
	}
	entries, err := c.stillUndelivered(ctx, page)
	if err != nil {
		return nil, doing("checking the undelivered blocks", err)
	}
	list := wire.UndeliveredList{Messages: []wire.Undelivered{}}
	if p.After == "" {
		list.Pending = len(waiting)
	}
	if len(page) == undeliveredPage {
		list.Next = page[len(page)-1].Name
	}
	if p.Waiting {
		entries, list.Next = addWaiting(entries, waiting, p.After, list.Next)
	}
	for _, u := range entries {
		list.Messages = append(list.Messages, undeliveredOnWire(u))
	}
	return list, nil
}

// addWaiting adds the waiting forwards that belong on a page, which runs from after to next, or to the end
// if next is empty. It returns the page, cut to its size, and where it now ends.
func addWaiting(page, waiting []store.Undelivered, after, next string) ([]store.Undelivered, string) {
	for _, u := range waiting {
		if name := u.Name(); name > after && (next == "" || name <= next) {
			page = append(page, u)
		}
	}
	// Of two entries for one block and server the first stays, so a failure is named by its cause.
	slices.SortStableFunc(page, func(a, b store.Undelivered) int { return strings.Compare(a.Name(), b.Name()) })
	page = slices.CompactFunc(page, func(a, b store.Undelivered) bool { return a.Name() == b.Name() })
	if len(page) > undeliveredPage {
		return page[:undeliveredPage], page[undeliveredPage-1].Name()
	}
	return page, next
}

// stillUndelivered returns the entries that still hold, and removes the others. An edit or
// a deletion leaves them behind, so that it costs no more than it otherwise would.
func (c *Core) stillUndelivered(ctx context.Context, page []store.Row) (list []store.Undelivered, err error) {
	if len(page) == 0 {
		return nil, nil
	}
	entries, keys := make([]store.Undelivered, len(page)), make([]store.Key, len(page))
	for i, row := range page {
		if entries[i], err = store.ParseUndelivered(row); err != nil {
			return nil, err
		}
		keys[i] = entries[i].Key
	}
	records, cleared, err := store.CurrentOrCleared(ctx, c.deps.Store, keys, c.deps.Now())
	for i := 0; i < len(page) && err == nil; i++ {
		if entries[i].Holds(records[i], cleared[i], c.deps.Now()) {
			list = append(list, entries[i])
			continue
		}
		var removed store.Row
		if removed, err = c.deps.Store.RemoveRow(ctx, page[i].RowKey); removed.Exists() && removed != page[i] {
			_, err = c.deps.Store.PutRow(ctx, removed) // A later version has failed just now.
		}
	}
	return list, err
}

// waitingForwards returns the forwards of a user's messages and deletions that are still being tried.
func (c *Core) waitingForwards(ctx context.Context, login string) (waiting []store.Undelivered, err error) {
	if now := c.deps.Now(); !c.pendingCounts.Allow(login, now, 1) {
		wait := c.pendingCounts.Wait(login, now, 1)
		return nil, wire.RateLimited(wait, "ask for the waiting forwards at most twice a second")
	}
	jobs, err := c.deps.Store.WaitingForwards(ctx, login)
	if err != nil {
		return nil, err
	}
	for page := range slices.Chunk(jobs, undeliveredPage) {
		records, err := store.Current(ctx, c.deps.Store, store.KeysOf(page), c.deps.Now())
		if err != nil {
			return nil, err
		}
		for i, record := range records {
			u, _ := store.NewUndelivered(page[i], record, c.config.Hosts.Own)
			if record.Reported() != nil && u.Login == login {
				u.Code = wire.CodeWaiting
				waiting = append(waiting, u)
			}
		}
	}
	return waiting, nil
}
