package memory

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
)

func compareRowKeys(a, b store.RowKey) int {
	return cmp.Or(cmp.Compare(a.List, b.List), cmp.Compare(a.Name, b.Name))
}

// Rows implements store.Rows.
func (s *Store) Rows(_ context.Context, keys ...store.RowKey) ([]store.Row, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := make([]store.Row, len(keys))
	for i, key := range keys {
		rows[i] = s.rows[key]
	}
	return rows, nil
}

// ListRows implements store.Rows.
func (s *Store) ListRows(_ context.Context, list, after string, limit int) (rows []store.Row, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, row := range s.rows {
		if key.List == list && key.Name > after {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return compareRowKeys(a.RowKey, b.RowKey) })
	return rows[:min(limit, len(rows))], nil
}

// PutRow implements store.Rows.
func (s *Store) PutRow(_ context.Context, row store.Row) (old store.Row, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.rows[row.RowKey] = s.rows[row.RowKey], row
	return old, nil
}

// AddRow implements store.Rows.
func (s *Store) AddRow(_ context.Context, row store.Row) (store.Row, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.rows[row.RowKey].Exists() {
		s.rows[row.RowKey] = row
	}
	return s.rows[row.RowKey], nil
}

// RemoveRow implements store.Rows.
func (s *Store) RemoveRow(_ context.Context, key store.RowKey) (store.Row, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.rows, key)
	return s.rows[key], nil
}

// Add implements store.Rows.
func (s *Store) Add(_ context.Context, delta store.Row) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.rows[delta.RowKey]
	delta.Value, delta.Count = old.Value, old.Count+delta.Count
	s.rows[delta.RowKey] = delta
	return delta.Count, nil
}

// AddInvitedUser implements store.Users.
func (s *Store) AddInvitedUser(_ context.Context, u store.User, invite store.RowKey) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	login, row := strings.ToLower(u.Login), s.rows[invite]
	if _, taken := s.users[login]; taken {
		return store.ErrConflict
	}
	if row.Count < 1 {
		return store.ErrNotFound
	}
	row.Count--
	s.rows[invite], s.users[login] = row, cloneUser(u)
	return nil
}

// erase writes a change that only removes blocks, and gives their bytes back to those who were charged.
func (s *Store) erase(change store.Change) {
	s.write(change)
	for payer, delta := range store.ChargesOf(change) {
		if row := s.rows[store.UsageRow(payer)]; row.Exists() {
			row.Count += delta
			s.rows[row.RowKey] = row
		}
	}
}

// EachRow implements store.Scanner.
func (s *Store) EachRow(_ context.Context, visit func(store.Row) error) error {
	return walk(&s.mu, s.rows, compareRowKeys, func(_ store.RowKey, row store.Row) error { return visit(row) })
}
