package check

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// castSize is small because servers limit registrations.
const castSize = 6

// cast is the users that cases share. Users 0 and 1, 2 and 3, 4 and 5 are couples, whose
// conversations are never deleted. Any other two are lent to a single case, which may delete theirs.
type cast struct {
	// prefix begins every login of the run. It has a capital, so replies must keep its spelling.
	prefix string

	mu      sync.Mutex
	users   []probe.User
	couples int // how many times a couple was lent
	private int // how many private conversations were lent
}

// everyone returns the cast, which the first caller registers.
func (t *trial) everyone() []probe.User {
	c := &t.cast
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.users) < castSize {
		c.users = append(c.users, t.newUser())
	}
	return c.users
}

// couple returns two users whose conversation other cases use too.
func (t *trial) couple() (a, b probe.User) {
	users := t.everyone()
	t.cast.mu.Lock()
	defer t.cast.mu.Unlock()
	t.cast.couples++
	i := 2 * t.cast.couples % castSize
	return users[i], users[i+1]
}

// privateCouple returns two users whose conversation no other case touches.
func (t *trial) privateCouple() (a, b probe.User) {
	users := t.everyone()
	var pairs [][2]probe.User
	for i := range users {
		for j := (i | 1) + 1; j < len(users); j++ {
			pairs = append(pairs, [2]probe.User{users[i], users[j]})
		}
	}
	t.cast.mu.Lock()
	defer t.cast.mu.Unlock()
	pair := pairs[t.cast.private]
	t.cast.private++
	return pair[0], pair[1]
}

// outsider returns a registered user who is neither a nor b.
func (t *trial) outsider(a, b probe.User) (other probe.User) {
	for _, u := range t.everyone() {
		if u.Login != a.Login && u.Login != b.Login {
			other = u
		}
	}
	return other
}

// unknownUser returns a user who is not registered.
func (t *trial) unknownUser() probe.User { return probe.NewUser(t.cast.prefix) }

// newUser registers a user whose only access server is the one under test.
func (t *trial) newUser() probe.User {
	u := t.unknownUser()
	t.register(u.Add(t.ownServers()...))
	return u
}

// ownServers lists the server under test, if it knows its URL.
func (t *trial) ownServers() []string { return strings.Fields(t.info.Text("url")) }

func (t *trial) register(request probe.Request) {
	t.expect(t.tryToRegister(request), object{"status": 200, "payload": object{}})
}

// tryToRegister returns the whole reply to an AddUser, and gives the case up if the server takes no new users.
func (t *trial) tryToRegister(request probe.Request) object {
	reply := t.call(t.anonymous(), request)
	switch reply.Code {
	case "REGISTRATION_CLOSED":
		t.must(fmt.Errorf("%w: its registration is closed, so give an invitation for 40 people with --invite", ErrNoUsers))
	case "BAD_INVITE":
		t.must(fmt.Errorf("%w: the invitation is unknown, expired or used up; a run needs one for 40 people", ErrNoUsers))
	case "RATE_LIMITED":
		t.must(fmt.Errorf("%w: this address has registered too many for now", ErrNoUsers))
	}
	return reply.Whole
}

// partner returns the other user of u's couple.
func (t *trial) partner(u probe.User) probe.User {
	users := t.everyone()
	return users[slices.IndexFunc(users, func(other probe.User) bool { return other.Login == u.Login })^1]
}
