package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

// parallelCommits lets SQLite share a sync between commits, and hides DynamoDB's round trips.
const parallelCommits = 8

type importer struct {
	admin.Data
	export io.ReaderAt
	now    func() time.Time

	// What the check found.
	files   map[envelope.Hash]*placedFile
	tailAt  int64           // where the last record ends
	rekeyed map[string]bool // users to whom the directory has since given another key

	lane   store.Lane
	queued map[jobIdentity]bool // what lane holds

	mu      sync.Mutex // guards summary during commits
	summary Summary
}

type placedFile struct {
	size, offset int64
	once         sync.Once
	err          error // of restoring it
}

type jobIdentity struct {
	key          store.Key
	pair, parked bool
}

// Import adds an export to what data holds. It reads the whole export first, and changes nothing
// unless that is sound. Blocks go through the usual rules, so a deletion or a newer version on
// either side wins, and an import that failed half way can simply be run again.
func Import(ctx context.Context, data admin.Data, export io.ReaderAt, now func() time.Time) (Summary, error) {
	im := &importer{Data: data, export: export, now: now, files: map[envelope.Hash]*placedFile{}, rekeyed: map[string]bool{}}
	if err := im.check(ctx); err != nil {
		return Summary{}, fmt.Errorf("nothing was imported: %w", err)
	}
	// Users come first, so that nobody can register a login whose messages are already here.
	for _, step := range []func(context.Context) error{im.users, im.records, im.deliveryState} {
		if err := step(ctx); err != nil {
			return Summary{}, fmt.Errorf("the import stopped half way, and can be run again: %w", err)
		}
	}
	return im.summary, nil
}

func (im *importer) check(ctx context.Context) error {
	inTail := false
	return check(im.export, func(l line, next int64) error {
		switch {
		case l.File != nil:
			im.files[l.File.Hash] = &placedFile{size: l.File.Size, offset: next}
		case l.Record != nil && inTail:
			return errors.New("the export has a record after its users")
		case l.Record != nil:
			im.tailAt = next
		case l.User != nil:
			inTail = true
			return im.checkUser(ctx, l.User)
		case l.Session != nil, l.Acks != nil, l.Job != nil:
			inTail = true
		}
		return ctx.Err()
	})
}

// checkUser keeps two people who chose one login on two servers out of each other's mailbox.
func (im *importer) checkUser(ctx context.Context, user *store.User) error {
	login := strings.ToLower(user.Login)
	switch here, err := im.Store.User(ctx, login); {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case here.ClientKey.Equal(user.ClientKey):
	case here.FetchedMs == 0:
		return fmt.Errorf("%s is registered here with another key than in the export", here.Login)
	default:
		im.rekeyed[login] = true
	}
	return nil
}

// each visits the lines from offset to the end marker.
func (im *importer) each(ctx context.Context, offset int64, visit func(line) error) error {
	for r := newReader(im.export, offset); ctx.Err() == nil; {
		l, err := r.next()
		if err != nil || l.End != nil {
			return err
		}
		if err := visit(l); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (im *importer) users(ctx context.Context) error {
	return im.each(ctx, im.tailAt, func(l line) error {
		if l.User == nil {
			return nil
		}
		err := im.Store.AddUser(ctx, *l.User)
		if errors.Is(err, store.ErrConflict) {
			return im.checkUser(ctx, l.User) // again, as someone may just have registered
		}
		im.summary.Users++
		return err
	})
}

func (im *importer) records(ctx context.Context) error {
	commits, ctx := errgroup.WithContext(ctx)
	commits.SetLimit(parallelCommits)
	err := im.each(ctx, 0, func(l line) error {
		if l.Record != nil {
			commits.Go(func() error { return im.record(ctx, l.Record) })
		}
		return nil
	})
	return cmp.Or(commits.Wait(), err)
}

// record brings in files only for blocks that stand, so a deleted message's files stay away too.
func (im *importer) record(ctx context.Context, r *record) error {
	blocks, err := r.parse()
	if err != nil {
		return err
	}
	commit := func() (store.Change, error) {
		return im.Store.Commit(ctx, store.Submission{Blocks: blocks, Now: im.now()})
	}
	change, err := commit()
	switch {
	case errors.Is(err, store.ErrFileMissing):
		if err = im.restoreFiles(ctx, listedFiles(blocks)); err == nil {
			change, err = commit()
		}
	case err == nil && change.Outcome != rules.ConversationDeleted: // whose references last until its erasure runs
		err = im.mendFiles(ctx, listedFiles(blocks))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", blocks[0].Key(), err)
	}
	if change.Outcome == rules.Applied {
		im.count(&im.summary.Records)
	}
	return nil
}

func (im *importer) count(n *int) {
	im.mu.Lock()
	defer im.mu.Unlock()
	*n++
}

func listedFiles(blocks []*envelope.Signed) (hashes []envelope.Hash) {
	for _, block := range blocks {
		hashes = append(hashes, store.ListedFiles(block)...)
	}
	return hashes
}

// mendFiles restores those files that a stored copy lists, in case the store has lost their bytes.
// That copy may be a newer version than the export's.
func (im *importer) mendFiles(ctx context.Context, hashes []envelope.Hash) error {
	var referenced []envelope.Hash
	for _, hash := range hashes {
		row, err := im.Store.File(ctx, hash)
		if err != nil {
			return err
		}
		if row.Refs > 0 {
			referenced = append(referenced, hash)
		}
	}
	return im.restoreFiles(ctx, referenced)
}

func (im *importer) restoreFiles(ctx context.Context, hashes []envelope.Hash) error {
	for _, hash := range hashes {
		f := im.files[hash]
		if f == nil {
			return fmt.Errorf("the export lacks file %s", hash)
		}
		if f.once.Do(func() { f.err = im.restore(ctx, hash, f) }); f.err != nil {
			return fmt.Errorf("file %s: %w", hash, f.err)
		}
	}
	return nil
}

func (im *importer) restore(ctx context.Context, hash envelope.Hash, f *placedFile) error {
	_, err := im.Blobs.Stat(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		if err = im.Blobs.Put(ctx, hash, f.size, &fileBytes{lines: newReader(im.export, f.offset)}); err == nil {
			im.count(&im.summary.Files)
		}
	}
	if admin.IsLost(err) {
		im.count(&im.summary.LostFiles)
		return im.admitLost(ctx, hash, f.size)
	} else if err != nil {
		return err
	}
	return files.Catalog{Store: im.Store, Blobs: im.Blobs, Now: im.now}.Adopt(ctx, []envelope.Hash{hash})
}

// admitLost lets a message in without its file, as it was on the exporting server. The
// alternative is to lose its text as well. Verify names the file, and an upload mends it.
func (im *importer) admitLost(ctx context.Context, hash envelope.Hash, size int64) error {
	row, err := im.Store.File(ctx, hash)
	if err != nil || row.Live {
		return err
	}
	return im.Store.SwapFile(ctx, store.File{Hash: hash, Size: uint64(size), Live: true, Version: row.Version})
}

func (im *importer) deliveryState(ctx context.Context) error {
	return im.each(ctx, im.tailAt, func(l line) error {
		switch {
		case l.Session != nil:
			return im.session(ctx, *l.Session)
		case l.Acks != nil:
			return im.acks(ctx, l.Acks)
		case l.Job != nil:
			return im.job(ctx, l.Job)
		}
		return nil
	})
}

func (im *importer) session(ctx context.Context, s store.Session) error {
	if im.rekeyed[s.ID.Login] {
		im.summary.SkippedSessions++
		return nil
	}
	s.Unsettled = nil
	if err := im.Store.AddSession(ctx, s); !errors.Is(err, store.ErrConflict) {
		im.summary.Sessions++
		return err
	}
	_, err := im.Store.Session(ctx, s.ID)
	if errors.Is(err, store.ErrNotFound) { // another device has the slot
		im.summary.SkippedSessions++
		return nil
	}
	return err
}

func (im *importer) acks(ctx context.Context, a *acks) error {
	// Marks are kept by slot, so those of a skipped session would wipe out its successor's.
	if _, err := im.Store.Session(ctx, a.Session); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	keys, err := a.keys()
	if err != nil {
		return err
	}
	records, err := im.Store.Records(ctx, keys)
	if err != nil {
		return err
	}
	var stamps []store.Stamp
	for i, r := range records {
		for _, d := range r.Deliveries(keys[i]) {
			if d.Login == a.Session.Login && ackOf(d.Block) == a.Blocks[i] {
				stamps = append(stamps, d.Stamp)
			}
		}
	}
	im.summary.Acks += len(stamps)
	return im.Store.Ack(ctx, a.Session, stamps)
}

// job makes a pending job due at once, and skips one that its lane already holds.
func (im *importer) job(ctx context.Context, j *job) error {
	if j.Lane != im.lane {
		im.lane, im.queued = j.Lane, map[jobIdentity]bool{}
		err := im.EachJobIn(ctx, j.Lane, func(have store.Job) error {
			im.queued[jobIdentity{have.Key, have.Pair, have.DueMs == store.Parked}] = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	identity := jobIdentity{j.Key, j.Pair, j.Parked}
	if im.queued[identity] {
		return nil
	}
	im.queued[identity] = true
	fresh := store.Job{Lane: j.Lane, Key: j.Key, Pair: j.Pair, CreatedMs: j.CreatedMs, LastError: j.LastError}
	if j.Parked {
		fresh.DueMs = store.Parked
	}
	im.summary.Jobs++
	_, err := im.Store.Enqueue(ctx, "", im.now(), []store.Job{fresh})
	return err
}
