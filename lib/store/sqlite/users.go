package sqlite

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// User implements store.Users.
func (s *Store) User(ctx context.Context, login string) (store.User, error) {
	return fetch(ctx, s, func(c *conn) (store.User, error) { return c.user(login) })
}

func (c *conn) user(login string) (u store.User, err error) {
	err = c.row("SELECT data FROM users WHERE login = ?", []any{login}, fromJSON{&u})
	return u, err
}

// AddUser implements store.Users.
func (s *Store) AddUser(ctx context.Context, u store.User) error {
	return s.write(ctx, func(w *writer) error {
		return w.conditional("INSERT OR IGNORE INTO users VALUES (?, ?)", strings.ToLower(u.Login), toJSON(u))
	})
}

// AddInvitedUser implements store.Users.
func (s *Store) AddInvitedUser(ctx context.Context, u store.User, invite store.RowKey) error {
	defer s.rows.clear()
	login := strings.ToLower(u.Login)
	return s.write(ctx, func(w *writer) error {
		if _, err := w.user(login); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, store.ErrConflict)
		}
		spent, err := w.changes("UPDATE rows SET count = count - 1 WHERE list = ? AND name = ? AND count > 0", invite.List, invite.Name)
		if !spent {
			return cmp.Or(err, store.ErrNotFound)
		}
		return w.exec("INSERT INTO users VALUES (?, ?)", login, toJSON(u))
	})
}

// PutUser implements store.Users.
func (s *Store) PutUser(ctx context.Context, u store.User) error {
	return s.write(ctx, func(w *writer) error {
		return w.exec("REPLACE INTO users VALUES (?, ?)", strings.ToLower(u.Login), toJSON(u))
	})
}

// ChangeUser implements store.Users.
func (s *Store) ChangeUser(ctx context.Context, login string, change func(*store.User) ([]store.Job, error)) error {
	var declined error // It is kept from the writer, which would undo the whole batch for it.
	err := s.write(ctx, func(w *writer) error {
		declined = nil
		u, err := w.user(login)
		if err != nil {
			return err
		}
		var jobs []store.Job
		if jobs, declined = change(&u); declined != nil {
			return nil
		}
		for _, job := range jobs {
			if err := w.addNewJob(job, time.UnixMilli(job.CreatedMs)); err != nil {
				return err
			}
		}
		return w.exec("UPDATE users SET data = ? WHERE login = ?", toJSON(u), login)
	})
	return cmp.Or(err, declined)
}

// UsersAfter implements store.Users.
func (s *Store) UsersAfter(ctx context.Context, host, after string, limit int) ([]store.User, error) {
	const query = `SELECT data FROM users
		WHERE login > ? AND iif(instr(login, '@'), substr(login, instr(login, '@') + 1), '') = ? ORDER BY login LIMIT ?`
	return fetch(ctx, s, func(c *conn) ([]store.User, error) {
		return all(c, scanJSON[store.User], query, after, host, limit)
	})
}

// SearchUsers implements store.Users.
func (s *Store) SearchUsers(ctx context.Context, prefix string, limit int) ([]string, error) {
	return fetch(ctx, s, func(c *conn) ([]string, error) {
		// "~" sorts after every character of a login.
		return all(c, scanValue[string], `SELECT data ->> 'login' FROM users
			WHERE login >= ?1 AND login < ?1 || '~' AND data ->> 'deleted' IS NULL AND instr(login, '@') = 0 ORDER BY login LIMIT ?2`, prefix, limit)
	})
}
