// Package history is all that a device stores, behind typed methods. Only it knows the store's keys,
// which layout.go lists. It applies blocks by the server's own rules, and never connects.
package history

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
)

// PollInterval is how soon a device notices what another process has stored.
const PollInterval = time.Second

// linger is how long [DB.UpdateSoon] waits. It is enough for a caller on this machine to make its next request.
const linger = 5 * time.Millisecond

// DB is one device's store. Other processes may be using the same one.
type DB struct {
	// Changed fires when this process has stored an event.
	Changed Signal
	// Worked fires when this process has raised [Tx.Work].
	Worked Signal

	store Store
	me    *self.User
	// claimed says that the store is known to be me's, and of this format.
	claimed bool

	writing sync.Mutex
	mu      sync.Mutex
	next    *sharedCommit
	// lingering is the latest commit with a write of UpdateSoon's, until it is made.
	lingering atomic.Pointer[sharedCommit]
}

// Open marks an empty store as me's, and refuses anyone else's. It brings an older store up to date.
func Open(ctx context.Context, store Store, me *self.User) (*DB, error) {
	db := &DB{store: store, me: me}
	err := db.UpdateIfNeeded(ctx, func(tx *Tx) {
		me.SetHost(tx.Host())
		tx.claim()
	})
	db.claimed = err == nil
	return db, err
}

// View runs read once, on one consistent state. It writes only if something has expired, which it erases first.
func (db *DB) View(ctx context.Context, read func(*Tx)) error { return db.UpdateIfNeeded(ctx, read) }

// Read is View for a single value.
func Read[T any](ctx context.Context, db *DB, read func(*Tx) T) (value T, err error) {
	err = db.View(ctx, func(tx *Tx) { value = read(tx) })
	return value, err
}

// UpdateIfNeeded is Update for a write that seldom has anything to do. It tries it as a read first, so write may run twice.
func (db *DB) UpdateIfNeeded(ctx context.Context, write func(*Tx)) error {
	if shared := db.lingering.Load(); shared != nil {
		_ = db.finish(ctx, shared) // Its writers hear of a failure.
	}
	err := db.store.View(ctx, func(kv KV) error { return db.run(readOnly{kv}, write).err })
	if errors.Is(err, errWouldWrite) {
		return db.Update(ctx, write)
	}
	return storeFailure(err)
}

var errWouldWrite = errors.New("the transaction is read-only")

// readOnly fails at the first write.
type readOnly struct{ KV }

func (readOnly) Put(string, []byte) error { return errWouldWrite }
func (readOnly) Delete(string) error      { return errWouldWrite }

// sharedCommit lets writes that wait at the same time share one transaction, and so one sync of the disk.
type sharedCommit struct {
	writes []func(*Tx)
	done   chan struct{}
	err    error
}

// Update makes all of write's changes durable, or none. It cannot be cancelled,
// because it often records what a server has already done.
func (db *DB) Update(ctx context.Context, write func(*Tx)) error {
	return db.finish(ctx, db.join(write, false))
}

// UpdateSoon is Update for a write that a crash may lose. It waits a moment for another write to share a commit
// with, and meanwhile runs announce. From then on every transaction of this process sees the write.
func (db *DB) UpdateSoon(ctx context.Context, write func(*Tx), announce func()) error {
	shared := db.join(write, true)
	announce()
	select {
	case <-shared.done:
	case <-time.After(linger):
	}
	return db.finish(ctx, shared)
}

// join adds a write to the next commit.
func (db *DB) join(write func(*Tx), lingers bool) *sharedCommit {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.next == nil {
		db.next = &sharedCommit{done: make(chan struct{})}
	}
	db.next.writes = append(db.next.writes, write)
	if lingers {
		db.lingering.Store(db.next)
	}
	return db.next
}

// finish makes a commit, unless another of its writers has.
func (db *DB) finish(ctx context.Context, shared *sharedCommit) error {
	db.writing.Lock()
	defer db.writing.Unlock()
	select {
	case <-shared.done:
	default:
		db.mu.Lock()
		db.next = nil
		db.mu.Unlock()
		shared.err = db.commit(context.WithoutCancel(ctx), shared.writes)
		db.lingering.CompareAndSwap(shared, nil)
		close(shared.done)
	}
	return shared.err
}

func (db *DB) commit(ctx context.Context, writes []func(*Tx)) error {
	var tx *Tx
	err := db.store.Update(ctx, func(kv KV) error {
		tx = db.run(kv, writes...)
		return tx.err
	})
	if err != nil {
		return storeFailure(err)
	}
	if tx.announced {
		db.Changed.Fire()
	}
	if tx.worked {
		db.Worked.Fire()
	}
	return nil
}

func (db *DB) run(kv KV, steps ...func(*Tx)) *Tx {
	tx := &Tx{kv: kv, me: db.me}
	if db.claimed {
		tx.eraseExpired()
	}
	if tx.err != nil {
		return tx
	}
	for _, step := range steps {
		step(tx)
	}
	return tx
}

// storeFailure marks an error that says nothing about the message or the event in hand, so that neither is given up for it.
func storeFailure(err error) error {
	if err == nil {
		return nil
	}
	return link.Errorf(link.ErrStore, "%w", err)
}

// Signal wakes all who are waiting.
type Signal struct {
	mu    sync.Mutex
	fired chan struct{}
}

// Next returns a channel that the next Fire closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

// Fire closes the channel that Next has returned.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
