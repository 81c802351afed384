package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shine-dm/shinedm/lib/client"
)

// disk is a device's store, which its programs share and which can be copied.
type disk struct {
	mu     sync.Mutex
	values map[string][]byte
}

func newDisk() *disk { return &disk{values: map[string][]byte{}} }

func (d *disk) clone() *disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &disk{values: maps.Clone(d.values)}
}

var errKilled = errors.New("the program was killed")

// mount is the client.Store of one program. Once that has been killed, it writes nothing more.
type mount struct {
	*disk
	alive context.Context
}

func (m mount) View(ctx context.Context, read func(client.Tx) error) error {
	return m.Update(ctx, read)
}

func (m mount) Update(ctx context.Context, write func(client.Tx) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.alive.Err() != nil {
		return errKilled
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	tx := transaction{values: m.values, before: map[string][]byte{}}
	err := write(tx)
	if err != nil {
		for key, value := range tx.before {
			tx.set(key, value)
		}
	}
	return err
}

// transaction writes in place, and keeps what it replaces.
type transaction struct{ values, before map[string][]byte }

func (t transaction) Get(key string) ([]byte, error) { return t.values[key], nil }
func (t transaction) Delete(key string) error        { return t.Put(key, nil) }

func (t transaction) Put(key string, value []byte) error {
	if _, kept := t.before[key]; !kept {
		t.before[key] = t.values[key]
	}
	t.set(key, value)
	return nil
}

func (t transaction) set(key string, value []byte) {
	if t.values[key] = value; value == nil {
		delete(t.values, key)
	}
}

func (t transaction) Keys(from, to string) (keys []string, _ error) {
	for key := range t.values {
		if from <= key && key < to {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, nil
}
