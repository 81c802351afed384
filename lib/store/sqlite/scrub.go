package sqlite

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
)

// pagesPerScrub is how many pages one transaction scrubs, so that other writers get their turn.
const pagesPerScrub = 4096

// Scrub removes the last traces of what was erased since it last ran. Erasing zeroes a row, but SQLite
// may have left older copies of it in the unused part of pages that it rearranged. Scrub reads the whole
// file and zeroes those parts. It is safe to interrupt.
func (s *Store) Scrub(ctx context.Context) error {
	var due bool
	if err := s.read(ctx, func(c *conn) error { return c.row("SELECT count(*) FROM scrub_due", nil, &due) }); err != nil || !due {
		return err
	}
	// The first page holds only the schema.
	for first, pages := int64(2), int64(2); first <= pages; first += pagesPerScrub {
		err := s.write(ctx, func(w *writer) error {
			err := w.row("PRAGMA page_count", nil, &pages)
			for number := first; number < min(first+pagesPerScrub, pages+1) && err == nil; number++ {
				err = w.scrubPage(number, pages)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("scrubbing the database: %w", err)
		}
	}
	return s.read(ctx, func(c *conn) error { return c.exec("DELETE FROM scrub_due; PRAGMA wal_checkpoint(TRUNCATE);") })
}

func (w *writer) scrubPage(number, pages int64) error {
	var page []byte
	if err := w.row("SELECT data FROM sqlite_dbpage WHERE pgno = ?", []any{number}, &page); err != nil {
		return err
	}
	unused := unusedPart(page, pages)
	if bytes.Count(unused, []byte{0}) == len(unused) {
		return nil
	}
	clear(unused)
	return w.exec("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page, number)
}

// unusedPart returns what lies between a leaf page's list of cells and the cells themselves
// (https://sqlite.org/fileformat.html#b_tree_pages). Only leaves hold rows, and SQLite zeroes their other gaps.
func unusedPart(page []byte, pages int64) []byte {
	const indexLeaf, tableLeaf, headerSize = 0x0a, 0x0d, 8
	// Pages outside the trees begin with the number of another page, which a leaf's first bytes are too high for.
	if !slices.Contains([]byte{indexLeaf, tableLeaf}, page[0]) || int64(binary.BigEndian.Uint32(page)) <= pages {
		return nil
	}
	start, end := headerSize+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if start > end || end > len(page) {
		return nil
	}
	return page[start:end]
}
