package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
)

// This file notices that a user has left this server, and passes on what they never fetched.

// mailboxPage is how many entries one round of a move reads.
const mailboxPage = 500

// FollowRecord starts or ends a user's departure. changes are their due account jobs. It needs no Directory.
func (c Custodian) FollowRecord(ctx context.Context, user store.User, changes []store.Job) error {
	changes = slices.DeleteFunc(slices.Clone(changes), func(job store.Job) bool { return !job.Moved })
	if len(changes) == 0 {
		return nil
	}
	name := strings.ToLower(user.Login)
	served, err := store.Serves(ctx, c.Store, c.Self, user.AccessServers)
	if err != nil {
		return err
	}
	if served {
		return store.RemoveList(ctx, c.Store, store.MovedList(name))
	}
	for _, change := range changes {
		wasServed, err := store.Serves(ctx, c.Store, c.Self, strings.Fields(change.FormerServers))
		if err != nil {
			return err
		}
		if wasServed {
			return c.Leave(ctx, user)
		}
	}
	departure, err := store.ReadDeparture(ctx, c.Store, name)
	if err != nil || departure == (store.Departure{}) {
		return err
	}
	return c.greet(ctx, user)
}

// Leave records that a user has dropped this server, and has what they never fetched passed on.
func (c Custodian) Leave(ctx context.Context, user store.User) error {
	name, now := strings.ToLower(user.Login), c.Now()
	if err := c.greet(ctx, user); err != nil {
		return err
	}
	// A send that still went by the old record may commit after the first job has read to the end.
	late := store.PassOnJob(name, store.StampAt(now.Add(-store.LateSendsEnd)), now)
	late.DueMs = now.Add(store.LateSendsEnd).UnixMilli()
	if err := c.enqueue(ctx, store.PassOnJob(name, 0, now), late); err != nil {
		return err
	}
	if _, err := c.Store.PutRow(ctx, store.Row{RowKey: store.LeftRow(name), Count: now.UnixMilli()}); err != nil {
		return fmt.Errorf("recording that %s has left: %w", name, err)
	}
	return nil
}

// greet asks a user's servers to look them up. That forward also shows whether one of them is this server by another name.
func (c Custodian) greet(ctx context.Context, user store.User) error {
	return c.enqueue(ctx, store.RefreshJobs(store.User{}, user, c.Self, c.Now())...)
}

// passOn forwards what no device has fetched in one page of a user's mailbox.
func (c Custodian) passOn(ctx context.Context, job store.Job) error {
	name := job.Lane.Target()
	user, err := c.Store.User(ctx, name)
	if err != nil {
		return fmt.Errorf("reading the record of %s: %w", name, err)
	}
	page, err := c.page(ctx, name, store.Span{From: job.From, To: store.EndOfMailbox})
	if err != nil || len(page) == 0 {
		return err
	}
	keys, err := c.unfetched(ctx, name, page)
	if err != nil {
		return err
	}
	forwards, err := c.forwardsTo(ctx, user, keys)
	if err != nil {
		return err
	}
	if err := c.enqueue(ctx, forwards...); err != nil || len(page) < mailboxPage {
		return err
	}
	job.From = page[len(page)-1].Stamp + 1
	return jobs.Continue(job)
}

func (c Custodian) page(ctx context.Context, name string, span store.Span) ([]store.Entry, error) {
	page, err := c.Store.Mailbox(ctx, store.SessionID{Login: name}, span, mailboxPage)
	if err != nil {
		return nil, fmt.Errorf("reading the mailbox of %s: %w", name, err)
	}
	return page, nil
}

// unfetched returns the keys of those entries of a page that none of the user's sessions has acknowledged.
func (c Custodian) unfetched(ctx context.Context, name string, page []store.Entry) (keys []store.Key, err error) {
	sessions, err := c.Store.Sessions(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading the sessions of %s: %w", name, err)
	}
	fetched, span := map[store.Stamp]bool{}, store.Span{From: page[0].Stamp, To: page[len(page)-1].Stamp + 1}
	for _, session := range sessions {
		entries, err := c.Store.Mailbox(ctx, session.AckID(), span, len(page))
		if err != nil {
			return nil, fmt.Errorf("reading what %s has fetched: %w", name, err)
		}
		for _, entry := range entries {
			fetched[entry.Stamp] = fetched[entry.Stamp] || entry.Acked
		}
	}
	for _, entry := range page {
		if !fetched[entry.Stamp] && !slices.Contains(keys, entry.Key) {
			keys = append(keys, entry.Key)
		}
	}
	return keys, nil
}

// forwardsTo returns the forwards of records to one of their users' servers. It leaves out what no server takes from
// a peer, and so only a device can carry: an outgoing copy with no incoming one, and a block under a replaced key.
func (c Custodian) forwardsTo(ctx context.Context, user store.User, keys []store.Key) (forwards []store.Job, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	records, err := store.Current(ctx, c.Store, keys, c.Now())
	if err != nil {
		return nil, fmt.Errorf("reading what is to be passed on: %w", err)
	}
	name, signers := strings.ToLower(user.Login), map[string]store.User{}
	for i, record := range records {
		blocks := record.Blocks()
		if len(blocks) == 0 || blocks[0].Type.IsOutgoing() {
			continue
		}
		signer := keys[i].Name(blocks[0].Signer())
		if _, known := signers[signer]; !known {
			signers[signer], err = c.Store.User(ctx, signer)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("reading the record of %s: %w", signer, err)
			}
		}
		route := store.Route{To: user.AccessServers, Self: c.Self}
		if keys[i].From == name {
			route.From = user.AccessServers
		}
		if signers[signer].HasSigned(blocks[0]) {
			forwards = append(forwards, route.Forwards(keys[i], blocks, c.Now())...)
		}
	}
	return forwards, nil
}
