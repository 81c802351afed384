package client

import (
	"context"
	"errors"
	"sync"
)

// storeError is a failure of the Store. It says nothing about the message or the event in hand, so neither is given up for it.
type storeError struct{ error }

func (s storeError) Unwrap() error { return s.error }

func ofStore(err error) error {
	if err == nil {
		return nil
	}
	return storeError{err}
}

func (c *Client) view(ctx context.Context, read func(*ledger)) error {
	return ofStore(c.store.View(ctx, c.inLedger(read)))
}

func (c *Client) update(ctx context.Context, write func(*ledger)) error {
	return ofStore(c.store.Update(ctx, c.inLedger(write)))
}

func (c *Client) inLedger(use func(*ledger)) func(Tx) error {
	return func(tx Tx) error {
		l := &ledger{tx: paged(tx), client: c, me: c.me}
		use(l)
		return l.err
	}
}

var errWouldWrite = errors.New("the transaction is read-only")

// readOnly fails at the first write.
type readOnly struct{ PagedTx }

func (readOnly) Put(string, []byte) error { return errWouldWrite }
func (readOnly) Delete(string) error      { return errWouldWrite }

// updateIfNeeded is update for a write that seldom has anything to do. It tries it as a read first, so write may run twice.
func (c *Client) updateIfNeeded(ctx context.Context, write func(*ledger)) error {
	err := c.store.View(ctx, func(tx Tx) error { return c.inLedger(write)(readOnly{paged(tx)}) })
	if errors.Is(err, errWouldWrite) {
		return c.update(ctx, write)
	}
	return ofStore(err)
}

// commits lets writes that wait at the same time share one transaction, and so one sync of the disk.
type commits struct {
	writing sync.Mutex
	mu      sync.Mutex
	next    *sharedCommit
}

type sharedCommit struct {
	writes []func(*ledger)
	done   bool
	err    error
}

// commit is update for a change to the history. It cannot be cancelled, and it wakes those who wait for a change.
func (c *Client) commit(ctx context.Context, write func(*ledger)) error {
	group := &c.commits
	group.mu.Lock()
	if group.next == nil {
		group.next = &sharedCommit{}
	}
	shared := group.next
	shared.writes = append(shared.writes, write)
	group.mu.Unlock()

	group.writing.Lock()
	defer group.writing.Unlock()
	if !shared.done {
		group.mu.Lock()
		group.next = nil
		group.mu.Unlock()
		shared.done, shared.err = true, c.update(context.WithoutCancel(ctx), func(l *ledger) {
			for _, write := range shared.writes {
				write(l)
			}
		})
		c.changed.fire()
	}
	return shared.err
}

// signal wakes all who are waiting.
type signal struct {
	mu    sync.Mutex
	fired chan struct{}
}

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
