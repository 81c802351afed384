package dynamo

import (
	"context"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const filePrefix = "file#"

func fileKey(hash envelope.Hash) item { return keyOf(filePrefix+hash.String(), only) }

func parseFile(it item) (store.File, error) {
	hash, err := envelope.ParseHash(strings.TrimPrefix(it.text("pk"), filePrefix))
	return store.File{
		Hash: hash, Size: uint64(it.number("size")), Refs: it.number("refs"), Live: it["live"] != nil,
		RemovingUntilMs: it.number("removingUntil"), Version: it.number("version"),
	}, it.damaged(err)
}

// changeFile moves a file's count, provided that a file that is needed has the right size, and is live if it must be.
func (s *Store) changeFile(change store.FileChange) action {
	e := expression{update: "ADD #refs :delta", values: item{":delta": number(change.Delta)}}
	if change.Needed {
		e.condition, e.values[":size"] = "#size = :size", number(change.Size)
		if !change.MayBeAwaited {
			e.condition += " AND attribute_exists(#live)"
		}
	}
	return s.update(fileKey(change.Hash), e)
}

// File implements store.Files.
func (s *Store) File(ctx context.Context, hash envelope.Hash) (store.File, error) {
	found, err := s.get(ctx, fileKey(hash))
	if found == nil {
		return store.File{Hash: hash}, err
	}
	return parseFile(found)
}

// SwapFile implements store.Files.
func (s *Store) SwapFile(ctx context.Context, f store.File) error {
	row := fileKey(f.Hash).with(item{
		"size": number(f.Size), "refs": number(f.Refs), "removingUntil": number(f.RemovingUntilMs), "version": number(f.Version + 1),
	})
	if f.Live {
		row["live"] = number(1)
	}
	expected := absent
	if f.Version != 0 {
		expected = expression{condition: "#version = :version AND #refs = :refs", values: item{":version": number(f.Version), ":refs": number(f.Refs)}}
	}
	return s.write(ctx, s.put(row, expected))
}

// EachFile implements store.Scanner.
func (s *Store) EachFile(ctx context.Context, visit func(store.File) error) error {
	return scan(ctx, s, filePrefix, parseFile, visit)
}
