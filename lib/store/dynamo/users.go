package dynamo

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const userPrefix = "user#"

// userPartition holds the logins that share a first character, so that a search is one query.
// Foreign users, whom no search finds, have a partition for each host.
func userPartition(login string) string {
	if store.IsForeign(login) {
		return userPrefix + store.PayerOf(login)
	}
	return userPrefix + login[:min(1, len(login))]
}

func userKey(login string) item { return keyOf(userPartition(login), login) }

func userItem(u store.User) item {
	return userKey(strings.ToLower(u.Login)).with(item{"doc": document(u)})
}

// User implements store.Users.
func (s *Store) User(ctx context.Context, login string) (store.User, error) {
	u, _, err := s.user(ctx, login)
	return u, err
}

func (s *Store) user(ctx context.Context, login string) (store.User, item, error) {
	if !envelope.ValidUser(login) { // DynamoDB would refuse an empty or a long key.
		return store.User{}, nil, store.ErrNotFound
	}
	found, err := s.get(ctx, userKey(login))
	if found == nil {
		return store.User{}, nil, cmp.Or(err, store.ErrNotFound)
	}
	u, err := parseDocument[store.User](found)
	return u, found, err
}

// AddUser implements store.Users.
func (s *Store) AddUser(ctx context.Context, u store.User) error {
	return s.write(ctx, s.put(userItem(u), absent))
}

// AddInvitedUser implements store.Users.
func (s *Store) AddInvitedUser(ctx context.Context, u store.User, invite store.RowKey) error {
	spend := addToCount(-1)
	spend.condition, spend.values[":none"] = "#count > :none", number(0)
	refused, err := s.transact(ctx, []action{s.put(userItem(u), absent), s.update(rowKey(invite), spend)})
	if _, taken := refused[0]; taken {
		return store.ErrConflict
	}
	if refused != nil {
		return store.ErrNotFound
	}
	return err
}

// PutUser implements store.Users.
func (s *Store) PutUser(ctx context.Context, u store.User) error {
	return s.apply(ctx, s.put(userItem(u), always))
}

// ChangeUser implements store.Users.
func (s *Store) ChangeUser(ctx context.Context, login string, change func(*store.User) ([]store.Job, error)) error {
	return retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		u, old, err := s.user(ctx, login)
		if err != nil {
			return false, err
		}
		jobs, err := change(&u)
		if err != nil {
			return false, err
		}
		actions := []action{s.put(userItem(u), sameDocument(old))}
		for _, job := range jobs {
			job.ID = s.stamps(time.UnixMilli(job.CreatedMs), 1)
			actions = append(actions, s.addJob(job)...)
		}
		err = s.write(ctx, actions...)
		return err == nil, onConflict(err, nil)
	})
}

// SearchUsers implements store.Users.
func (s *Store) SearchUsers(ctx context.Context, prefix string, limit int) ([]string, error) {
	// Deleted users are few, so a page that holds some is simply read again at twice the size.
	for size := limit; ; size *= 2 {
		users, err := query(ctx, s, where(userPartition(prefix), "begins_with(#sk, :sk)", prefix), size, parseDocument[store.User])
		var logins []string
		for _, user := range users {
			if !user.Deleted && len(logins) < limit {
				logins = append(logins, user.Login)
			}
		}
		if err != nil || len(logins) == limit || len(users) < size {
			return logins, err
		}
	}
}

// firstCharacters are all that a login in lower case can begin with, in order. Each has a partition.
const firstCharacters = "-.0123456789_abcdefghijklmnopqrstuvwxyz"

// UsersAfter implements store.Users.
func (s *Store) UsersAfter(ctx context.Context, host, after string, limit int) (users []store.User, err error) {
	partitions := []string{userPartition("@" + host)}
	if host == "" {
		partitions = nil
		for _, first := range strings.Split(firstCharacters, "") {
			if first >= after[:min(1, len(after))] {
				partitions = append(partitions, userPartition(first))
			}
		}
	}
	for i := 0; i < len(partitions) && len(users) < limit; i++ {
		rest := whole(partitions[i])
		if after != "" {
			rest = where(partitions[i], "#sk > :sk", after)
		}
		found, err := query(ctx, s, rest, limit-len(users), parseDocument[store.User])
		if err != nil {
			return nil, err
		}
		users = append(users, found...)
	}
	return users, nil
}

// EachUser implements store.Scanner.
func (s *Store) EachUser(ctx context.Context, visit func(store.User) error) error {
	return scan(ctx, s, userPrefix, parseDocument[store.User], visit)
}
