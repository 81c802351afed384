package storetest

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/store"
)

func publicKey(n int) ed25519.PublicKey { return bytes.Repeat([]byte{byte(n)}, ed25519.PublicKeySize) }

func users(f *fixture) {
	wantUser := func(login string, want store.User) {
		f.Helper()
		got, err := f.store.User(f.ctx, login)
		f.check(err)
		f.equal("user", got, want)
	}
	_, err := f.store.User(f.ctx, "alice")
	f.wantErr("an unknown user", err, store.ErrNotFound)

	alice := store.User{Login: "Alice", ClientKey: publicKey(1), AccessServers: []string{"wss://b.example/ws", "wss://a.example/ws"},
		BlockchainName: "alice-001", SolanaKey: "solana", BlockchainKey: "chain"}
	f.check(f.store.AddUser(f.ctx, alice))
	f.wantErr("a login in another case", f.store.AddUser(f.ctx, store.User{Login: "aLICE", ClientKey: publicKey(2)}), store.ErrConflict)
	wantUser("alice", alice)

	for login, u := range map[string]store.User{
		"alice": {Login: "ALICE", ClientKey: publicKey(3), FetchedMs: f.now.UnixMilli()},
		"bob":   {Login: "Bob", ClientKey: publicKey(4)},
	} {
		f.check(f.store.PutUser(f.ctx, u))
		wantUser(login, u)
	}

	carol := func(i int) store.User { return store.User{Login: "carol", ClientKey: publicKey(i)} }
	wantUser("carol", carol(f.oneWins(8, func(i int) error { return f.store.AddUser(f.ctx, carol(i)) })))
}

func changeUser(f *fixture) {
	count := func(u *store.User) ([]store.Job, error) {
		u.FetchedMs++
		return nil, nil
	}
	f.wantErr("an unknown user", f.store.ChangeUser(f.ctx, "alice", count), store.ErrNotFound)
	f.check(f.store.AddUser(f.ctx, store.User{Login: "Alice", ClientKey: publicKey(1)}))

	var writers errgroup.Group
	for range 8 {
		writers.Go(func() error { return f.store.ChangeUser(f.ctx, "alice", count) })
	}
	f.check(writers.Wait())
	declined := errors.New("declined")
	f.wantErr("a change that declines", f.store.ChangeUser(f.ctx, "alice", func(u *store.User) ([]store.Job, error) {
		u.FetchedMs++
		return nil, declined
	}), declined)
	if u, err := f.store.User(f.ctx, "alice"); err != nil || u.Login != "Alice" || u.FetchedMs != 8 {
		f.Errorf("after 8 racing changes and one declined: %+v, %v", u, err)
	}
}

func searchUsers(f *fixture) {
	for _, login := range []string{"abz", "Abc", "a", "ABd", "a_c", "a.c", "a-c", "a9", "ab", "b", "zzz"} {
		f.check(f.store.AddUser(f.ctx, store.User{Login: login, ClientKey: publicKey(1)}))
	}
	f.check(f.store.PutUser(f.ctx, store.User{Login: "ZZz", ClientKey: publicKey(1)}))
	f.check(f.store.PutUser(f.ctx, store.User{Login: "Zy", ClientKey: publicKey(1)}))
	for _, c := range []struct {
		prefix string
		limit  int
		want   []string
	}{
		{"a", 5, []string{"a", "a-c", "a.c", "a9", "a_c"}},
		{"ab", 5, []string{"ab", "Abc", "ABd", "abz"}},
		{"ab", 2, []string{"ab", "Abc"}},
		{"a_", 5, []string{"a_c"}},
		{"a.", 5, []string{"a.c"}},
		{"z", 5, []string{"Zy", "ZZz"}},
		{"abcd", 5, nil},
		{"c", 5, nil},
	} {
		got, err := f.store.SearchUsers(f.ctx, c.prefix, c.limit)
		f.check(err)
		f.equal("logins that begin with "+c.prefix, got, c.want)
	}
}

func session(login string, slot int, tag string) store.Session {
	return store.Session{ID: store.SessionID{Login: login, Slot: slot, Tag: tag}, Key: publicKey(slot), StoragePwd: "pwd"}
}

func subscription() *store.Subscription {
	return &store.Subscription{Endpoint: "https://push.example/1", P256dh: "key", Auth: "auth"}
}

func (f *fixture) session(id store.SessionID) store.Session {
	f.Helper()
	s, err := f.store.Session(f.ctx, id)
	f.check(err)
	return s
}

func sessions(f *fixture) {
	full := session("alice", 10, "full")
	full.ClientInfo, full.RequestInfo, full.LastAuthMs, full.Push = "телефон", "agent", f.now.UnixMilli(), subscription()
	full.Unsettled = []store.Span{{From: 5, To: 6}, {From: store.StampAt(f.now) + 1, To: store.EndOfMailbox}}
	inOrder := []store.Session{session("alice", 0, "a"), session("alice", 2, "z"), full, session("alice", store.MaxSessions-1, "b")}
	for _, s := range slices.Backward(inOrder) {
		f.check(f.store.AddSession(f.ctx, s))
	}
	f.check(f.store.AddSession(f.ctx, session("alice2", 10, "other")))
	f.equal("session", f.session(full.ID), full)

	next := session("alice", 10, "next")
	f.wantErr("adding to a full slot", f.store.AddSession(f.ctx, next), store.ErrConflict)
	for _, id := range []store.SessionID{next.ID, {Login: "alice", Slot: 1, Tag: "full"}, {Login: "bob", Slot: 10, Tag: "full"}} {
		_, err := f.store.Session(f.ctx, id)
		f.wantErr("reading "+id.String(), err, store.ErrNotFound)
		f.wantErr("updating "+id.String(), f.store.UpdateSession(f.ctx, id, func(s *store.Session) { s.LastAuthMs++ }), store.ErrNotFound)
		f.check(f.store.DeleteSession(f.ctx, id))
	}
	for login, want := range map[string][]store.Session{"alice": inOrder, "bob": nil} {
		got, err := f.store.Sessions(f.ctx, login)
		f.check(err)
		f.equal("sessions of "+login, got, want)
	}

	change := func(s *store.Session) { s.Push, s.Unsettled, s.ClientInfo = nil, nil, "laptop" }
	f.check(f.store.UpdateSession(f.ctx, full.ID, change))
	change(&full)
	f.equal("updated session", f.session(full.ID), full)

	f.check(f.store.DeleteSession(f.ctx, full.ID))
	f.check(f.store.AddSession(f.ctx, next))
	f.check(f.store.DeleteSession(f.ctx, full.ID))
	f.equal("the slot's next session", f.session(next.ID), next)
}

func sessionRaces(f *fixture) {
	const writers = 12
	rival := func(i int) store.Session { return session("alice", 0, fmt.Sprint("tag", i)) }
	id := rival(f.oneWins(writers, func(i int) error { return f.store.AddSession(f.ctx, rival(i)) })).ID
	f.all(writers, func(int) error { return f.store.UpdateSession(f.ctx, id, func(s *store.Session) { s.LastAuthMs++ }) })
	f.equal("updates that took effect", f.session(id).LastAuthMs, int64(writers))

	errs := together(writers, func(i int) error {
		if i == writers/2 {
			return f.store.DeleteSession(f.ctx, id)
		}
		return f.store.UpdateSession(f.ctx, id, func(s *store.Session) { s.LastAuthMs++ })
	})
	for _, err := range errs {
		if err != nil {
			f.wantErr("an update beside a deletion", err, store.ErrNotFound)
		}
	}
	_, err := f.store.Session(f.ctx, id)
	f.wantErr("a session deleted beside updates", err, store.ErrNotFound)
}

func subscribers(f *fixture) {
	await := func(login string, want ...store.SessionID) {
		f.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			got, err := f.store.Subscribers(f.ctx, login)
			f.check(err)
			slices.SortFunc(got, func(a, b store.SessionID) int { return a.Slot - b.Slot })
			if slices.Equal(got, want) || time.Now().After(deadline) {
				f.equal("subscribers of "+login, got, want)
				return
			}
		}
	}
	phone, laptop, other := session("alice", 0, "phone"), session("alice", 1, "laptop"), session("bob", 0, "other")
	phone.Push = subscription()
	for _, s := range []store.Session{phone, laptop, other} {
		f.check(f.store.AddSession(f.ctx, s))
	}
	await("alice", phone.ID)
	await("bob")
	f.check(f.store.UpdateSession(f.ctx, laptop.ID, func(s *store.Session) { s.Push = subscription() }))
	await("alice", phone.ID, laptop.ID)
	f.check(f.store.UpdateSession(f.ctx, phone.ID, func(s *store.Session) { s.Push = nil }))
	await("alice", laptop.ID)
	f.check(f.store.DeleteSession(f.ctx, laptop.ID))
	f.check(f.store.AddSession(f.ctx, session("alice", 1, "next")))
	await("alice")
}
