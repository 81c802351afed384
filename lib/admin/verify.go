package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// verifyRounds is how often a fault must be seen. A walk is no snapshot, so live traffic
// makes counts disagree for a moment, but seldom again in just the same way.
const verifyRounds = 3

// Verify recounts file references and mailbox entries from the stored blocks, and looks for every
// file that one lists. With deep it checks the files' hashes too. It returns a sentence for each fault.
func (d Data) Verify(ctx context.Context, deep bool) (faults []string, err error) {
	for round := range verifyRounds {
		a := &audit{Data: d, deep: deep, listed: map[envelope.Hash]listing{}, entries: map[string]int{}, expiries: map[expiry]bool{}}
		for _, step := range []func(context.Context) error{a.recount, a.checkExpiries, a.checkMailboxes, a.checkFileRows, a.checkBytes, a.checkRows, a.checkKeys} {
			if err := step(ctx); err != nil {
				return nil, err
			}
		}
		slices.Sort(a.faults)
		if round > 0 {
			a.faults = slices.DeleteFunc(a.faults, func(fault string) bool {
				_, seenBefore := slices.BinarySearch(faults, fault)
				return !seenBefore
			})
		}
		if faults = a.faults; len(faults) == 0 {
			break
		}
	}
	return faults, nil
}

type audit struct {
	Data
	deep     bool
	listed   map[envelope.Hash]listing
	entries  map[string]int // blocks that belong to each login
	expiries map[expiry]bool
	faults   []string
}

// expiry is a time at which a copy under a key expires.
type expiry struct {
	key store.Key
	ms  int64
}

// listing is what the stored blocks say of a file.
type listing struct {
	refs, size int64
	hasRow     bool
}

func (a *audit) fault(format string, args ...any) {
	a.faults = append(a.faults, fmt.Sprintf(format, args...))
}

func (a *audit) recount(ctx context.Context) error {
	host, err := store.StoredHost(ctx, a.Store)
	if err != nil {
		return err
	}
	return a.Store.EachRecord(ctx, func(key store.Key, r store.Record) error {
		if b := cmp.Or(r.Incoming, r.Outgoing, r.Deletion); b != nil && store.KeyAt(host, b.ID, b.Type) != key {
			a.fault("block %s is not stored where the address host %q puts it", b.Key(), host)
		}
		if r.Deletion != nil && (r.Incoming != nil || r.Outgoing != nil) {
			a.fault("message %s is deleted, but its content is still stored", key.BaseKey())
		}
		for _, ms := range r.Expiries() {
			a.expiries[expiry{key, ms}] = true
		}
		for _, d := range r.Deliveries(key) {
			a.entries[d.Login]++
		}
		for _, block := range []*envelope.Signed{r.Incoming, r.Outgoing} {
			for _, hash := range store.ListedFiles(block) {
				i := slices.IndexFunc(block.Attachments, func(one envelope.Attachment) bool { return one.Hash == hash })
				a.listed[hash] = listing{refs: a.listed[hash].refs + 1, size: int64(block.Attachments[i].Size)}
			}
		}
		return nil
	})
}

// checkExpiries looks for the job that is to erase each copy that expires.
func (a *audit) checkExpiries(ctx context.Context) error {
	expires := func(lane store.Lane) bool { return lane.Kind() == store.LaneExpire }
	err := store.EachJob(ctx, a.Store, expires, func(job store.Job) error {
		if job.DueMs != store.Parked {
			delete(a.expiries, expiry{job.Key, job.ExpiresMs})
		}
		return nil
	})
	for e := range a.expiries {
		a.fault("message %s expires, but the job that erases it is parked or missing", e.key.BaseKey())
	}
	return err
}

func (a *audit) checkMailboxes(ctx context.Context) error {
	for login, missing := range a.entries {
		err := a.EachMailboxPage(ctx, store.SessionID{Login: login}, func(page []store.Entry) error {
			missing -= len(page)
			return nil
		})
		if err != nil {
			return err
		}
		if missing > 0 { // an entry too many delivers nothing, and is what a new message looks like
			a.fault("the mailbox of %s lacks %d of its blocks", login, missing)
		}
	}
	return nil
}

func (a *audit) checkFileRows(ctx context.Context) error {
	return a.Store.EachFile(ctx, func(row store.File) error {
		l, listed := a.listed[row.Hash]
		if row.Refs != l.refs {
			a.fault("file %s: its reference count is off by %+d", row.Hash, row.Refs-l.refs)
		}
		if row.Awaited() && row.Refs > 0 { // The server never had it.
			delete(a.listed, row.Hash)
		} else if listed {
			l.hasRow = row.Live
			a.listed[row.Hash] = l
		}
		return nil
	})
}

// checkRows looks at the invitations, blocks, suspensions, moves, aliases and undelivered blocks.
func (a *audit) checkRows(ctx context.Context) error {
	return a.Store.EachRow(ctx, func(row store.Row) error {
		sound := true
		switch kind, owner := row.Owner(); kind {
		case store.InviteList:
			sound = row.Count >= 0 && row.ExpiresMs > 0 && len(row.Name) == len(store.InviteHash(""))
		case store.RowsBlocks, store.RowsAnswered:
			sound = envelope.ValidLogin(owner) && envelope.ValidUser(row.Name)
		case store.RowsSuspended:
			sound = envelope.ValidUser(owner)
		case store.RowsMoved:
			known := row.RowKey == store.LeftRow(owner) || row.RowKey == store.MoveCompleteRow(owner)
			sound = known && envelope.ValidUser(owner) && row.Count > 0
		case store.AliasList:
			_, err := wire.ServerURL(row.Name)
			sound = err == nil
		case store.RowsUndelivered:
			u, err := store.ParseUndelivered(row)
			sound = err == nil && u.Row().RowKey == row.RowKey
		}
		if !sound {
			a.fault("row %q of %q is damaged", row.Name, row.List)
		}
		return nil
	})
}

// checkKeys looks at the signatures that link each user's keys. Those of a cached record are its source's affair.
func (a *audit) checkKeys(ctx context.Context) error {
	return a.Store.EachUser(ctx, func(u store.User) error {
		if u.FetchedMs != 0 {
			return nil
		}
		next := u.ClientKey
		for i, previous := range u.PreviousKeys {
			if !previous.LeadsTo(u.Login, next) {
				a.fault("user %s: a signature of previous key %d does not hold", u.Login, i+1)
			}
			next = previous.Key
		}
		return nil
	})
}

func (a *audit) checkBytes(ctx context.Context) error {
	for hash, l := range a.listed {
		if !l.hasRow {
			a.fault("file %s: a message lists it, but the store does not count it as present", hash)
		}
		switch err := a.readFile(ctx, hash, l.size); {
		case errors.Is(err, store.ErrNotFound):
			a.fault("file %s is missing", hash)
		case IsLost(err):
			a.fault("file %s is damaged", hash)
		case err != nil:
			return err
		}
	}
	return nil
}

func (a *audit) readFile(ctx context.Context, hash envelope.Hash, size int64) error {
	switch info, err := a.Blobs.Stat(ctx, hash); {
	case err == nil && info.Size != size:
		return files.ErrSizeMismatch
	case err != nil || !a.deep:
		return cmp.Or(err, ctx.Err())
	}
	body, err := a.Blobs.Open(ctx, hash)
	if err != nil {
		return err
	}
	defer body.Close()
	return files.CopyChecked(io.Discard, body, hash, size)
}
