package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

type importer struct {
	admin.Data
	export source
	now    func() time.Time

	// What the check found.
	files    map[envelope.Hash]*placedFile
	tailAt   int64           // where the last record ends
	rekeyed  map[string]bool // users who have another key here, or are deleted
	host     string          // the export's address host
	identity identity        // the export's, or zero

	// changed has the users who need an account job once all is in, and when.
	changed map[string]int64

	lane   store.Lane
	queued map[jobIdentity]bool // what lane holds

	mu      sync.Mutex // guards summary during commits
	summary Summary
}

// Import adds an export to what data holds. It reads the whole export first, and changes nothing
// unless that is sound. Blocks go through the usual rules, so a deletion or a newer version on
// either side wins, and an import that failed half way can simply be run again.
func Import(ctx context.Context, data admin.Data, export io.ReaderAt, now func() time.Time) (Summary, error) {
	im := &importer{Data: data, now: now, files: map[envelope.Hash]*placedFile{}, rekeyed: map[string]bool{}, changed: map[string]int64{}}
	if err := im.check(ctx, export); err != nil {
		return Summary{}, fmt.Errorf("nothing was imported: %w", err)
	}
	// Users come first, so that nobody can register a login whose messages are already here.
	for _, pass := range []func(context.Context) error{im.pinHost, im.users, im.records, im.state, im.followUp, im.newGeneration} {
		if err := pass(ctx); err != nil {
			return Summary{}, fmt.Errorf("the import stopped half way, and can be run again: %w", err)
		}
	}
	return im.summary, nil
}

func (im *importer) check(ctx context.Context, export io.ReaderAt) (err error) {
	if im.export, err = openSource(export); err != nil {
		return err
	}
	inTail, addressed := false, false
	err = im.export.check(func(l line, next int64) error {
		switch l := l.(type) {
		case *header:
			im.summary.CreatedMs = l.CreatedMs
		case *file:
			im.files[l.Hash] = &placedFile{file: *l, offset: next}
		case *record:
			if inTail {
				return errors.New("the export has a record after its users")
			}
			blocks, _ := l.parse() // The line has been validated.
			im.tailAt, addressed = next, addressed || blocks[0].Addressed()
		case *user:
			inTail = true
			return im.checkUser(ctx, l)
		case *addressHost:
			im.host = l.Host
		case *identity:
			im.identity = *l
		case stateLine:
			inTail = true
		}
		return ctx.Err()
	})
	switch {
	case err == nil && im.host != "":
		_, err = store.CheckHost(ctx, im.Store, im.host)
	case err == nil && addressed:
		err = errors.New("the export has blocks with addresses, but no address host")
	}
	return err
}

func (im *importer) pinHost(ctx context.Context) error {
	if im.host == "" {
		return nil
	}
	return store.PinHost(ctx, im.Store, im.host)
}

// followUp has the server erase what the import brought of deleted users, and count the usage again.
func (im *importer) followUp(ctx context.Context) error {
	for login, dueMs := range im.changed {
		job := store.AccountJob(login, im.now())
		job.DueMs = dueMs
		if _, err := im.Store.Enqueue(ctx, "", im.now(), []store.Job{job}); err != nil {
			return err
		}
	}
	_, err := im.Store.RemoveRow(ctx, store.LastSweepRow)
	return err
}

func (im *importer) state(ctx context.Context) error {
	return each(ctx, im.export, im.tailAt, func(l stateLine) error { return l.restore(ctx, im) })
}

// each visits the lines of type L, from offset to the end marker.
func each[L line](ctx context.Context, export source, offset int64, visit func(L) error) error {
	for r := export.readFrom(offset); ctx.Err() == nil; {
		l, err := r.next()
		if _, isEnd := l.(*end); err != nil || isEnd {
			return err
		}
		if wanted, ok := l.(L); ok {
			if err := visit(wanted); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (im *importer) count(n *int) {
	im.mu.Lock()
	defer im.mu.Unlock()
	*n++
}
