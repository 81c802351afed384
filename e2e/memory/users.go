package memory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// User implements store.Users.
func (s *Store) User(_ context.Context, login string) (store.User, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, ok := s.users[login]
	if !ok {
		return store.User{}, store.ErrNotFound
	}
	return cloneUser(u), nil
}

// AddUser implements store.Users.
func (s *Store) AddUser(_ context.Context, u store.User) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	login := strings.ToLower(u.Login)
	if _, taken := s.users[login]; taken {
		return store.ErrConflict
	}
	s.users[login] = cloneUser(u)
	return nil
}

// PutUser implements store.Users.
func (s *Store) PutUser(_ context.Context, u store.User) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users[strings.ToLower(u.Login)] = cloneUser(u)
	return nil
}

// ChangeUser implements store.Users.
func (s *Store) ChangeUser(_ context.Context, login string, change func(*store.User) ([]store.Job, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, ok := s.users[login]
	if !ok {
		return store.ErrNotFound
	}
	u = cloneUser(u)
	jobs, err := change(&u)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		job.ID = s.newStamp(time.UnixMilli(job.CreatedMs))
		s.addJob(job)
	}
	s.users[login] = cloneUser(u)
	return nil
}

// SearchUsers implements store.Users.
func (s *Store) SearchUsers(_ context.Context, prefix string, limit int) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []string
	for _, login := range slices.Sorted(maps.Keys(s.users)) {
		if strings.HasPrefix(login, prefix) && !s.users[login].Deleted && !store.IsForeign(login) && len(found) < limit {
			found = append(found, s.users[login].Login)
		}
	}
	return found, nil
}

func cloneUser(u store.User) store.User {
	u.ClientKey, u.AccessServers = slices.Clone(u.ClientKey), slices.Clone(u.AccessServers)
	u.PreviousKeys = slices.Clone(u.PreviousKeys)
	return u
}

type slot struct {
	login  string
	number int
}

func slotOf(id store.SessionID) slot { return slot{id.Login, id.Slot} }

// Session implements store.Sessions.
func (s *Store) Session(_ context.Context, id store.SessionID) (store.Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session(id)
}

func (s *Store) session(id store.SessionID) (store.Session, error) {
	session, ok := s.sessions[slotOf(id)]
	if !ok || session.ID != id {
		return store.Session{}, store.ErrNotFound
	}
	return cloneSession(session), nil
}

// Sessions implements store.Sessions.
func (s *Store) Sessions(_ context.Context, login string) ([]store.Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []store.Session
	for number := range store.MaxSessions {
		if session, ok := s.sessions[slot{login, number}]; ok {
			list = append(list, cloneSession(session))
		}
	}
	return list, nil
}

// AddSession implements store.Sessions.
func (s *Store) AddSession(_ context.Context, session store.Session) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.sessions[slotOf(session.ID)]; taken {
		return store.ErrConflict
	}
	s.sessions[slotOf(session.ID)] = cloneSession(session)
	return nil
}

// UpdateSession implements store.Sessions.
func (s *Store) UpdateSession(_ context.Context, id store.SessionID, change func(*store.Session)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	session, err := s.session(id)
	if err != nil {
		return err
	}
	change(&session)
	s.sessions[slotOf(id)] = cloneSession(session)
	return nil
}

// DeleteSession implements store.Sessions.
func (s *Store) DeleteSession(_ context.Context, id store.SessionID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[slotOf(id)].ID == id {
		delete(s.sessions, slotOf(id))
	}
	return nil
}

// AddClosedSession implements store.Sessions.
func (s *Store) AddClosedSession(_ context.Context, login string, closed store.ClosedSession) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed[login] = store.WithClosed(s.closed[login], closed)
	return nil
}

// ClosedSessions implements store.Sessions.
func (s *Store) ClosedSessions(_ context.Context, login string) ([]store.ClosedSession, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.closed[login]), nil
}

// Subscribers implements store.Sessions.
func (s *Store) Subscribers(ctx context.Context, login string) ([]store.SessionID, error) {
	sessions, err := s.Sessions(ctx, login)
	var ids []store.SessionID
	for _, session := range sessions {
		if session.Push != nil {
			ids = append(ids, session.ID)
		}
	}
	return ids, err
}

func cloneSession(s store.Session) store.Session {
	s.Key, s.Unsettled = slices.Clone(s.Key), slices.Clone(s.Unsettled)
	if s.Push != nil {
		s.Push = new(*s.Push)
	}
	return s
}
