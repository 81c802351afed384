package sqlite

import (
	"fmt"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// Indexing a record at once would write three scattered pages for it. So a new record is only appended to
// its table, and the tail of such rows is indexed in one go, in which they share pages. The tail is as durable
// as any row, and every query reads it too. A row that replaces another, and a boundary, are indexed at once.

// The tail is indexed by the write that finds it this long or this old. All other
// writes wait for that one, so a longer tail would save few more pages and raise the p99.
const (
	maxTailRows = 1024
	maxTailAge  = time.Second
)

// selectRecords returns a query for the records "r" that meet a condition, both in an index and in the
// tail. lowestID is an expression that no such record's id is below.
func selectRecords(columns, index, condition, lowestID string) string {
	return fmt.Sprintf("SELECT %s FROM records r INDEXED BY %s WHERE indexed AND %s UNION ALL %s",
		columns, index, condition, selectFromTail(columns, condition, lowestID))
}

func selectFromTail(columns, condition, lowestID string) string {
	return fmt.Sprintf("SELECT %s FROM records r NOT INDEXED WHERE id >= max(%s, (SELECT id + 1 FROM indexed_up_to)) AND %s AND NOT indexed",
		columns, lowestID, condition)
}

// tail remembers which keys this process has put in the tail, so that finding one takes no scan.
// It only says where to start looking, so an entry whose write was rolled back does no harm.
type tail struct {
	mu sync.RWMutex
	// firstID has, for each key, the lowest id that a row of the tail can have with it.
	firstID map[store.Key]int64
	// knownUpTo is the id up to which firstID is complete. Another process may have written rows above it.
	knownUpTo int64

	indexedAt time.Time // Only the writer uses it.
}

// find returns each key's firstID, or 0 if it has none, and knownUpTo. A reader
// must call it before its transaction begins, since the tail may be indexed at any time.
func (t *tail) find(keys []store.Key) (firstIDs []int64, knownUpTo int64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	firstIDs = make([]int64, len(keys))
	for i, key := range keys {
		firstIDs[i] = t.firstID[key]
	}
	return firstIDs, t.knownUpTo
}

func (t *tail) add(key store.Key, id int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.firstID[key]; first == 0 || id < first {
		t.firstID[key] = id
	}
}

// committed notes a transaction's end: the highest id ever used, and whether it left the tail empty.
func (t *tail) committed(highest int64, indexed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.knownUpTo = highest; indexed {
		clear(t.firstID)
		t.indexedAt = time.Now()
	}
}

func (t *tail) isDue() bool {
	return len(t.firstID) >= maxTailRows || len(t.firstID) > 0 && time.Since(t.indexedAt) > maxTailAge
}

func (w *writer) indexTail() error {
	// An error undoes the whole transaction, so OR FAIL spares SQLite a journal for this statement.
	if err := w.exec("UPDATE OR FAIL records SET indexed = 1 WHERE id > (SELECT id FROM indexed_up_to) AND NOT indexed"); err != nil {
		return fmt.Errorf("indexing the newest records: %w", err)
	}
	return w.exec("UPDATE indexed_up_to SET id = ?1 WHERE id < ?1", w.highestID)
}
