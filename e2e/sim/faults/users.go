package faults

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// keys are the same in every schedule, since making one takes longer than a request.
var keys = func() (keys []ed25519.PrivateKey) {
	for i := range 3 {
		keys = append(keys, ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(i)}, ed25519.SeedSize)))
	}
	return keys
}()

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// A block's signature here is just its signer's public key, twice. That is quick, and still tells keys apart.
func signature(key ed25519.PrivateKey) []byte { return bytes.Repeat(public(key), 2) }

func verifySignature(key, _, signature []byte) bool { return bytes.HasPrefix(signature, key) }

type user struct {
	login, host string
	key         ed25519.PrivateKey
	servers     []*server
	// record is what the directory of the user's host says.
	record store.User
}

func (u *user) address() string { return u.login + "@" + u.host }

// nameFor returns u as a block spells them in a conversation with other.
func (u *user) nameFor(other *user) string {
	if u.host == other.host {
		return u.login
	}
	return u.address()
}

func (u *user) servedBy(s *server) bool { return slices.Contains(u.servers, s) }

// populate makes the servers and users. With two hosts, each has a directory of its own, and a user called alice.
func (w *world) populate() {
	hosts, logins := []string{"a.example"}, []string{"alice", "bob", "carol"}
	if w.chance(0.25) {
		w.note("schedules with two directories")
		hosts, logins = []string{"a.example", "b.example"}, []string{"alice", "alice", "bob"}
	}
	for i := range 3 + w.random.IntN(3) {
		w.addServer(hosts[i%len(hosts)])
	}
	for i := range 2 + w.random.IntN(2) {
		u := &user{login: logins[i], host: hosts[i%len(hosts)], key: keys[i]}
		u.record = store.User{Login: u.login, ClientKey: public(u.key)}
		w.chooseServers(u)
		w.users = append(w.users, u)
		for range 1 + w.random.IntN(2) {
			w.addDevice(u, pick(w, u.servers...))
		}
	}
}

// serversOf returns the servers that share one of these hosts' directories.
func (w *world) serversOf(hosts ...string) []*server {
	return slices.DeleteFunc(slices.Clone(w.servers), func(s *server) bool { return !slices.Contains(hosts, s.host) })
}

func (w *world) chooseServers(u *user) {
	all := w.serversOf(u.host)
	w.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	u.servers, u.record.AccessServers = all[:1+w.random.IntN(min(3, len(all)))], nil
	for _, s := range u.servers {
		u.record.AccessServers = append(u.record.AccessServers, s.url)
	}
	w.logf("user %s: %v", u.address(), u.record.AccessServers)
}

// source is one host's directory, as a server reads it.
type source struct {
	s    *server
	host string
}

func (source) Name() string { return wire.DirectorySolana }

func (d source) Fetch(_ context.Context, name string) (store.User, error) {
	login, _ := envelope.SplitUser(name)
	return read(d.s, "Fetch", func() (store.User, error) {
		for _, u := range d.s.users {
			if u.login == login && u.host == d.host {
				record := u.record
				record.Login = strings.ToLower(name)
				return record, nil
			}
		}
		return store.User{}, store.ErrNotFound
	})
}
