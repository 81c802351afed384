// Package history is all that a device stores, behind typed methods. Only it knows the store's keys,
// which layout.go lists. It applies blocks by the server's own rules, and never connects.
package history

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
)

// PollInterval is how soon a device notices what another process has stored.
const PollInterval = time.Second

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
	done   bool
	err    error
}

// Update makes all of write's changes durable, or none. It cannot be cancelled,
// because it often records what a server has already done.
func (db *DB) Update(ctx context.Context, write func(*Tx)) error {
	db.mu.Lock()
	if db.next == nil {
		db.next = &sharedCommit{}
	}
	shared := db.next
	shared.writes = append(shared.writes, write)
	db.mu.Unlock()

	db.writing.Lock()
	defer db.writing.Unlock()
	if !shared.done {
		db.mu.Lock()
		db.next = nil
		db.mu.Unlock()
		shared.done, shared.err = true, db.commit(context.WithoutCancel(ctx), shared.writes)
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
