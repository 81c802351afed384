// Package memory is a store that lives in maps, for tests and the simulation. It is
// deterministic: the same calls give the same stamps and the same order of results.
package memory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Store implements store.Store under one lock.
type Store struct {
	arrivalLag time.Duration

	mu        sync.Mutex
	lastStamp store.Stamp
	stampsAt  map[store.Stamp]store.Stamp // how many stamps each millisecond has given
	users     map[string]store.User
	sessions  map[slot]store.Session
	closed    map[string][]store.ClosedSession
	records   map[store.Key]store.Record
	mailboxes map[string][]entry // in stamp order
	files     map[envelope.Hash]store.File
	jobs      map[store.Lane][]store.Job // in the order of compareJobs
	backoffs  map[store.Lane]store.Backoff
	throttles map[string]time.Time
	rows      map[store.RowKey]store.Row
}

// New returns an empty store. With no arrivalLag, stamps only rise, as on SQLite. With
// one, a stamp follows its submission's clock, so a slow commit appears behind later
// ones, as on DynamoDB. The caller must then let no commit take longer than the lag.
func New(arrivalLag time.Duration) *Store {
	return &Store{
		arrivalLag: arrivalLag,
		stampsAt:   map[store.Stamp]store.Stamp{},
		users:      map[string]store.User{},
		sessions:   map[slot]store.Session{},
		closed:     map[string][]store.ClosedSession{},
		records:    map[store.Key]store.Record{},
		mailboxes:  map[string][]entry{},
		files:      map[envelope.Hash]store.File{},
		jobs:       map[store.Lane][]store.Job{},
		backoffs:   map[store.Lane]store.Backoff{},
		throttles:  map[string]time.Time{},
		rows:       map[store.RowKey]store.Row{},
	}
}

// newStamp returns the first of store.StampsPerPlan unused stamps.
func (s *Store) newStamp(now time.Time) store.Stamp {
	base := store.StampAt(now)
	if s.arrivalLag == 0 {
		s.lastStamp = max(base, s.lastStamp+store.StampsPerPlan)
		return s.lastStamp
	}
	s.stampsAt[base] += store.StampsPerPlan
	return base + s.stampsAt[base]
}

// File implements store.Files.
func (s *Store) File(_ context.Context, hash envelope.Hash) (store.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file(hash), nil
}

func (s *Store) file(hash envelope.Hash) store.File {
	f := s.files[hash]
	f.Hash = hash
	return f
}

// SwapFile implements store.Files.
func (s *Store) SwapFile(_ context.Context, f store.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.files[f.Hash]; old.Version != f.Version || old.Refs != f.Refs {
		return store.ErrConflict
	}
	f.Version++
	s.files[f.Hash] = f
	return nil
}

// EachUser implements store.Scanner.
func (s *Store) EachUser(_ context.Context, visit func(store.User) error) error {
	return walk(&s.mu, s.users, strings.Compare, func(_ string, u store.User) error { return visit(cloneUser(u)) })
}

// UsersAfter implements store.Users.
func (s *Store) UsersAfter(_ context.Context, host, after string, limit int) (users []store.User, err error) {
	err = walk(&s.mu, s.users, strings.Compare, func(login string, u store.User) error {
		if _, at := envelope.SplitUser(login); login > after && at == host && len(users) < limit {
			users = append(users, cloneUser(u))
		}
		return nil
	})
	return users, err
}

// EachRecord implements store.Scanner.
func (s *Store) EachRecord(_ context.Context, visit func(store.Key, store.Record) error) error {
	return walk(&s.mu, s.records, compareKeys, visit)
}

// ScanRecords implements store.Scanner. All records are on one page.
func (s *Store) ScanRecords(ctx context.Context, _ string) (page []store.KeyedRecord, next string, err error) {
	err = s.EachRecord(ctx, func(key store.Key, r store.Record) error {
		page = append(page, store.KeyedRecord{Key: key, Record: r})
		return nil
	})
	return page, "", err
}

// EachFile implements store.Scanner.
func (s *Store) EachFile(_ context.Context, visit func(store.File) error) error {
	byBytes := func(a, b envelope.Hash) int { return slices.Compare(a[:], b[:]) }
	return walk(&s.mu, s.files, byBytes, func(_ envelope.Hash, f store.File) error { return visit(f) })
}

// walk visits a copy of table in order, without the lock, since visit may call the store.
func walk[K comparable, V any](mu *sync.Mutex, table map[K]V, compare func(a, b K) int, visit func(K, V) error) error {
	mu.Lock()
	table = maps.Clone(table)
	mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(table), compare) {
		if err := visit(key, table[key]); err != nil {
			return err
		}
	}
	return nil
}
