package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// parallelCommits lets SQLite share a sync between commits, and hides DynamoDB's round trips.
const parallelCommits = 8

// record is a deletion, one copy, or the incoming and then the outgoing copy.
type record struct {
	Blocks [][]byte `json:"blocks"`
}

func (r *record) validate() error {
	_, err := r.parse()
	return err
}

func (r *record) parse() (blocks []*envelope.Signed, err error) {
	for _, raw := range r.Blocks {
		block, err := envelope.Parse(raw)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, block)
	}
	pair := len(blocks) == 2 && blocks[0].Type.IsIncoming() && blocks[1].Type == blocks[0].Type+1 && blocks[0].Lower() == blocks[1].Lower()
	if !pair && len(blocks) != 1 {
		return nil, errors.New("a record is one block, or the two copies of one message")
	}
	return blocks, nil
}

func (e *exporter) records(ctx context.Context) error {
	return e.EachCurrent(ctx, e.now, func(_ store.Key, r store.Record) error {
		var out record
		if r.Deletion != nil {
			r.Incoming, r.Outgoing = nil, nil // only a damaged record has them
		}
		for _, block := range []*envelope.Signed{r.Incoming, r.Outgoing, r.Deletion} {
			if block == nil {
				continue
			}
			out.Blocks = append(out.Blocks, block.Raw)
			for _, a := range block.Attachments {
				if err := e.file(ctx, a); err != nil {
					return fmt.Errorf("exporting file %s: %w", a.Hash, err)
				}
			}
		}
		e.summary.Records++
		return e.write("record", &out)
	})
}

func (im *importer) records(ctx context.Context) error {
	commits, ctx := errgroup.WithContext(ctx)
	commits.SetLimit(parallelCommits)
	err := each(ctx, im.export, 0, func(r *record) error {
		commits.Go(func() error { return im.record(ctx, r) })
		return nil
	})
	return cmp.Or(commits.Wait(), err)
}

// record brings in files only for blocks that stand, so a deleted or expired message's files stay away too.
func (im *importer) record(ctx context.Context, r *record) error {
	blocks, err := r.parse()
	if err != nil {
		return err
	}
	blocks = slices.DeleteFunc(blocks, func(b *envelope.Signed) bool { return store.HasExpired(b, im.now()) })
	if len(blocks) == 0 {
		return nil
	}
	commit := func() (store.Change, error) {
		return im.Store.Commit(ctx, store.Submission{Blocks: blocks, Host: im.host, WithoutFiles: true, Now: im.now()})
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

func listedFiles(blocks []*envelope.Signed) (hashes []envelope.Hash) {
	for _, block := range blocks {
		hashes = append(hashes, store.ListedFiles(block)...)
	}
	return hashes
}
