package storetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Audit checks what must hold of any store while nothing writes to it: a deletion has
// no content beside it, each block has its mailbox entry and each entry its block,
// each file's count equals a recount, and a file with references is live.
func Audit(ctx context.Context, s store.Store) error {
	entries := map[string]map[store.Stamp]store.Key{}
	refs := map[envelope.Hash]int64{}
	err := s.EachRecord(ctx, func(key store.Key, r store.Record) error {
		if err := auditRecord(key, r); err != nil {
			return fmt.Errorf("record %v %w", key, err)
		}
		for _, login := range []string{key.From, key.To} {
			if entries[login] == nil {
				entries[login] = map[store.Stamp]store.Key{}
			}
		}
		for _, d := range r.Deliveries(key) {
			if other, taken := entries[d.Login][d.Stamp]; taken {
				return fmt.Errorf("records %v and %v share a stamp in the mailbox of %s", key, other, d.Login)
			}
			entries[d.Login][d.Stamp] = key
		}
		for _, hash := range append(store.ListedFiles(r.Incoming), store.ListedFiles(r.Outgoing)...) {
			refs[hash]++
		}
		return nil
	})
	if err != nil {
		return err
	}
	for login, want := range entries {
		if err := auditMailbox(ctx, s, login, want); err != nil {
			return err
		}
	}
	return auditFiles(ctx, s, refs)
}

func auditRecord(key store.Key, r store.Record) error {
	deleted := r.Deletion != nil
	switch {
	case r.IsZero():
		return errors.New("is empty")
	case deleted && (r.Incoming != nil || r.Outgoing != nil):
		return errors.New("is deleted and still has content")
	case (r.ToStamp != 0) != (r.Incoming != nil || deleted):
		return fmt.Errorf("disagrees with its recipient's stamp %d", r.ToStamp)
	case (r.FromStamp != 0) != (r.Outgoing != nil || deleted && key.From != key.To):
		return fmt.Errorf("disagrees with its sender's stamp %d", r.FromStamp)
	}
	for _, d := range r.Deliveries(key) {
		if key.Of(d.Block) != key {
			return fmt.Errorf("holds the block %s", d.Block.Key())
		}
	}
	return nil
}

func auditMailbox(ctx context.Context, s store.Mailboxes, login string, want map[store.Stamp]store.Key) error {
	got, err := s.Mailbox(ctx, device(login), store.WholeMailbox, len(want)+1)
	if err != nil {
		return err
	}
	for _, e := range got {
		if want[e.Stamp] != e.Key {
			return fmt.Errorf("the mailbox of %s has an entry %d that record %v does not", login, e.Stamp, e.Key)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("the mailbox of %s has %d entries for %d blocks", login, len(got), len(want))
	}
	return nil
}

func auditFiles(ctx context.Context, s store.Scanner, refs map[envelope.Hash]int64) error {
	err := s.EachFile(ctx, func(f store.File) error {
		switch {
		case f.Refs != refs[f.Hash]:
			return fmt.Errorf("file %s counts %d references, and a recount gives %d", f.Hash, f.Refs, refs[f.Hash])
		case f.Refs > 0 && !f.Live && !f.Awaited():
			return fmt.Errorf("file %s has references, and is neither live nor awaited", f.Hash)
		}
		delete(refs, f.Hash)
		return nil
	})
	if err == nil && len(refs) > 0 {
		return fmt.Errorf("%d listed files have no row", len(refs))
	}
	return err
}
