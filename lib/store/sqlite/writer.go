package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

const maxBatch = 256

// writer is the one connection that writes. It puts all the writes that are waiting
// into one transaction, so that they share a sync, and never waits for more.
type writer struct {
	*conn
	queue chan *write
	ended chan struct{}

	mu      sync.RWMutex
	stopped bool

	lastStamp store.Stamp
	// highestID is the highest stamp that a record has or that was retired, as the open transaction sees it.
	highestID int64
	tail      tail
	// busy says that the last transaction held more than one write.
	busy bool
}

type write struct {
	run  func(*writer) error
	err  error
	done chan struct{}
}

func startWriter(c *conn) *writer {
	_ = c.exec("PRAGMA cache_size = -16000") // KiB; only speed depends on it
	w := &writer{conn: c, queue: make(chan *write, maxBatch), ended: make(chan struct{})}
	w.tail.firstID = map[store.Key]int64{}
	go w.loop()
	return w
}

// write calls run in a transaction, and returns once that is on disk. If run returns a
// refusal it must have written nothing, because the transaction goes on. run is called again
// if another write in the same transaction fails, so it must set its results afresh each time.
func (s *Store) write(ctx context.Context, run func(*writer) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	job := &write{run: run, done: make(chan struct{})}
	if !s.writer.enqueue(job) {
		return errClosed
	}
	<-job.done
	return job.err
}

func (w *writer) enqueue(job *write) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if !w.stopped {
		w.queue <- job
	}
	return !w.stopped
}

// stop finishes what is queued. It reports false if it was called before.
func (w *writer) stop() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return false
	}
	w.stopped = true
	close(w.queue)
	<-w.ended
	return true
}

func (w *writer) loop() {
	defer close(w.ended)
	for first := range w.queue {
		for batch := []*write{first}; len(batch) > 0; {
			batch = w.commit(batch)
		}
	}
}

// commit runs a batch in one transaction, together with the writes that arrive meanwhile. If one
// write fails, it ends only that one, and returns the others, which were rolled back with it.
func (w *writer) commit(batch []*write) (again []*write) {
	failed, indexed := -1, false
	err := w.inTransaction("BEGIN IMMEDIATE", func() error {
		if err := w.catchUp(); err != nil {
			return err
		}
		for i := 0; i < len(batch); i++ {
			if batch[i].err = w.runRecovering(batch[i]); batch[i].err != nil && !refusal(batch[i].err) {
				failed = i
				return batch[i].err
			}
			if i == len(batch)-1 && len(w.queue) == 0 && w.busy {
				runtime.Gosched() // Requests that are ready to run may join, and so save a sync.
			}
			if len(w.queue) > 0 && len(batch) < maxBatch {
				batch = append(batch, <-w.queue)
			}
		}
		if indexed = w.tail.isDue(); indexed {
			return w.indexTail()
		}
		return nil
	})
	if w.busy = len(batch) > 1; err == nil {
		w.tail.committed(w.highestID, indexed)
	} else {
		// On a full disk, a checkpoint lets the next transaction reuse the WAL's space.
		_ = w.exec("PRAGMA wal_checkpoint(PASSIVE)")
	}
	if failed >= 0 {
		close(batch[failed].done)
		return slices.Delete(batch, failed, failed+1)
	}
	for _, job := range batch {
		job.err = cmp.Or(err, job.err) // Even a refusal may have been due to a write that is now undone.
		close(job.done)
	}
	return nil
}

// runRecovering turns a panic into the write's error, so that one bug does not end the server.
func (w *writer) runRecovering(job *write) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a write: %v\n%s", cause, debug.Stack())
		}
	}()
	return job.run(w)
}

// catchUp takes in what another process, or this one before it started, has written.
func (w *writer) catchUp() error {
	if err := w.row("SELECT max(stamp, (SELECT coalesce(max(id), 0) FROM records)) FROM highest_removed", nil, &w.highestID); err != nil {
		return err
	}
	w.lastStamp = max(w.lastStamp, store.Stamp(w.highestID))
	if w.highestID > w.tail.knownUpTo {
		return w.indexTail()
	}
	return nil
}

// refusal reports whether err is an answer that the store's contract foresees.
func refusal(err error) bool {
	return errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) ||
		errors.Is(err, store.ErrFileMissing) || errors.Is(err, store.ErrFileSize)
}

// stamps reserves n stamps above all earlier ones, whatever the clock does, and returns the first.
func (w *writer) stamps(now time.Time, n store.Stamp) store.Stamp {
	first := max(w.lastStamp+1, store.StampAt(now))
	w.lastStamp = first + n - 1
	return first
}

// retire keeps every process from giving out a stamp again, although no record has it.
func (w *writer) retire(stamp int64) error {
	w.highestID = max(w.highestID, stamp)
	return w.exec("UPDATE highest_removed SET stamp = ?1 WHERE stamp < ?1", stamp)
}
