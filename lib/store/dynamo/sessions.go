package dynamo

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/store"
)

func sessionPartition(login string) string { return "session#" + login }

func sessionKey(id store.SessionID) item {
	return keyOf(sessionPartition(id.Login), fmt.Sprintf("%02d", id.Slot))
}

func sessionItem(session store.Session) item {
	return sessionKey(session.ID).with(item{"tag": text(session.ID.Tag), "doc": document(session)})
}

// subscribersKey names the one small item that says which of a user's sessions take Web Push.
func subscribersKey(login string) item { return keyOf("push#"+login, only) }

// slotName is the attribute in which a session puts its tag, on a mailbox entry or among the subscribers.
func slotName(slot int) string { return "s" + strconv.Itoa(slot) }

func mark(id store.SessionID) expression {
	return expression{update: "SET #" + slotName(id.Slot) + " = :tag", values: item{":tag": text(id.Tag)}}
}

func (s *Store) setSubscribed(id store.SessionID, subscribed bool) action {
	if subscribed {
		return s.update(subscribersKey(id.Login), mark(id))
	}
	return s.update(subscribersKey(id.Login), expression{update: "REMOVE #" + slotName(id.Slot)})
}

func (s *Store) session(ctx context.Context, id store.SessionID) (store.Session, item, error) {
	found, err := s.get(ctx, sessionKey(id))
	if err != nil {
		return store.Session{}, nil, err
	}
	if found == nil || found.text("tag") != id.Tag {
		return store.Session{}, nil, store.ErrNotFound
	}
	session, err := parseDocument[store.Session](found)
	return session, found, err
}

// Session implements store.Sessions.
func (s *Store) Session(ctx context.Context, id store.SessionID) (store.Session, error) {
	session, _, err := s.session(ctx, id)
	return session, err
}

// Sessions implements store.Sessions.
func (s *Store) Sessions(ctx context.Context, login string) ([]store.Session, error) {
	return query(ctx, s, whole(sessionPartition(login)), store.MaxSessions, parseDocument[store.Session])
}

// AddSession implements store.Sessions.
func (s *Store) AddSession(ctx context.Context, session store.Session) error {
	actions := []action{s.put(sessionItem(session), absent)}
	if session.Push != nil {
		actions = append(actions, s.setSubscribed(session.ID, true))
	}
	return s.write(ctx, actions...)
}

// UpdateSession implements store.Sessions.
func (s *Store) UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error {
	return retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		session, old, err := s.session(ctx, id)
		if err != nil {
			return false, err
		}
		wasSubscribed := session.Push != nil
		change(&session)
		next := sessionItem(session)
		if next.text("doc") == old.text("doc") {
			return true, nil
		}
		if subscribed := session.Push != nil; subscribed != wasSubscribed {
			err = s.write(ctx, s.put(next, sameDocument(old)), s.setSubscribed(id, subscribed))
		} else {
			// A retry after a lost answer finds its own mark, and must not count as a conflict.
			next["by"] = text(rand.Text())
			err = s.apply(ctx, s.put(next, expression{condition: "#doc = :old OR #by = :by", values: item{":old": old["doc"], ":by": next["by"]}}))
		}
		return err == nil, onConflict(err, nil)
	})
}

// DeleteSession implements store.Sessions.
func (s *Store) DeleteSession(ctx context.Context, id store.SessionID) error {
	same := expression{condition: "#tag = :tag", values: item{":tag": text(id.Tag)}}
	return onConflict(s.write(ctx, s.remove(sessionKey(id), same), s.setSubscribed(id, false)), nil)
}

func closedKey(login string) item { return keyOf("closed#"+login, only) }

// AddClosedSession implements store.Sessions.
func (s *Store) AddClosedSession(ctx context.Context, login string, closed store.ClosedSession) error {
	return retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		old, err := s.get(ctx, closedKey(login))
		list, parseErr := parseDocument[[]store.ClosedSession](old)
		if err = cmp.Or(err, parseErr); err != nil {
			return false, err
		}
		err = s.apply(ctx, s.put(closedKey(login).with(item{"doc": document(store.WithClosed(list, closed))}), sameDocument(old)))
		return err == nil, onConflict(err, nil)
	})
}

// ClosedSessions implements store.Sessions.
func (s *Store) ClosedSessions(ctx context.Context, login string) ([]store.ClosedSession, error) {
	found, err := s.get(ctx, closedKey(login))
	if err != nil {
		return nil, err
	}
	return parseDocument[[]store.ClosedSession](found)
}

// Subscribers implements store.Sessions. It is the only eventually consistent read, at half the price.
func (s *Store) Subscribers(ctx context.Context, login string) (ids []store.SessionID, err error) {
	out, err := s.db.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: subscribersKey(login)})
	if err != nil {
		return nil, err
	}
	for slot := range store.MaxSessions {
		if tag := item(out.Item).text(slotName(slot)); tag != "" {
			ids = append(ids, store.SessionID{Login: login, Slot: slot, Tag: tag})
		}
	}
	return ids, nil
}
