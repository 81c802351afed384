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
		return nil, wire.BadRequest("BAD_FIELDS", "after must be the next of an earlier reply")
	}
	list := wire.UndeliveredList{Messages: []wire.Undelivered{}}
	// Counting comes first, so that a forward which fails meanwhile is in the count or in the list.
	if p.After == "" {
		if list.Pending, err = c.countPending(ctx, session.Login); err != nil {
			return nil, doing("counting the waiting forwards", err)
		}
	}
	page, err := c.deps.Store.ListRows(ctx, store.UndeliveredList(session.Login), p.After, undeliveredPage)
	if err != nil || len(page) == 0 {
		return list, doing("listing the undelivered blocks", err)
	}
	if len(page) == undeliveredPage {
		list.Next = page[len(page)-1].Name
	}
	list.Messages, err = c.stillUndelivered(ctx, page)
	return list, doing("checking the undelivered blocks", err)
}

// stillUndelivered returns the entries that still hold, and removes the others. An edit or
// a deletion leaves them behind, so that it costs no more than it otherwise would.
func (c *Core) stillUndelivered(ctx context.Context, page []store.Row) (list []wire.Undelivered, err error) {
	entries, keys := make([]store.Undelivered, len(page)), make([]store.Key, len(page))
	for i, row := range page {
		if entries[i], err = store.ParseUndelivered(row); err != nil {
			return nil, err
		}
		keys[i] = entries[i].Key
	}
	records, cleared, err := store.CurrentOrCleared(ctx, c.deps.Store, keys)
	list = []wire.Undelivered{}
	for i := 0; i < len(page) && err == nil; i++ {
		if entries[i].Holds(records[i], cleared[i]) {
			list = append(list, undeliveredOnWire(entries[i]))
			continue
		}
		var removed store.Row
		if removed, err = c.deps.Store.RemoveRow(ctx, page[i].RowKey); removed.Exists() && removed != page[i] {
			_, err = c.deps.Store.PutRow(ctx, removed) // A later version has failed just now.
		}
	}
	return list, err
}

// countPending counts the forwards of a user's messages and deletions that are still being tried.
func (c *Core) countPending(ctx context.Context, login string) (count int, err error) {
	if now := c.deps.Now(); !c.pendingCounts.Allow(login, now, 1) {
		return 0, wire.RateLimited(c.pendingCounts.Wait(login, now, 1), "ask for the waiting forwards at most twice a second")
	}
	var keys []store.Key
	err = store.EachJob(ctx, c.deps.Store, store.Lane.IsForwarding, func(job store.Job) error {
		if k := job.Key; job.DueMs != store.Parked && (k.Kind == store.KindMessage || k.Kind == store.KindBoundary) && k.Involves(login) {
			keys = append(keys, k)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for page := range slices.Chunk(keys, undeliveredPage) {
		records, err := store.Current(ctx, c.deps.Store, page)
		if err != nil {
			return 0, err
		}
		for i, r := range records {
			if b := r.Reported(); b != nil && page[i].Name(b.Signer()) == login {
				count++
			}
		}
	}
	return count, nil
}
