package sim

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/shine-dm/shinedm/lib/client"
)

// user is a person, with what they know about their account.
type user struct {
	login string
	// home keeps the user's record.
	home *site
	// account is the recovery text of the last key that the user was told is theirs.
	account client.Account
	// mayList are all the access servers that the user has ever asked for.
	mayList []*site
	moved   bool
	devices []*device

	// replacing is a replacement of the key that has begun, and that the user has not seen succeed.
	replacing  *replacement
	keyChanges []*act
	// movedUnderOldKey says that a device has tried to change the list with a replaced key.
	movedUnderOldKey bool
	// signedOut says that something has happened which ends every session.
	signedOut bool
	// leaving is set once the user has tried to delete the account.
	leaving *act
	// left says that the account has turned out to be deleted, and cameBack that the operator has undone that.
	left, cameBack bool
	// theft is one that the user has not yet answered.
	theft *theft
	// liar is the device of an operator who has set a key of their own on the account.
	liar *device
	// extras are the contacts of a crowd, who write once and are not judged.
	extras []string
}

// nameFor returns what other types to write to u.
func (u *user) nameFor(other *user) string {
	if u.home == other.home {
		return u.login
	}
	return u.login + "@" + u.home.name
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// populate makes servers that share a directory, at times one of another host, and users who know each other's keys.
func (w *world) populate(random *rand.Rand) {
	first := w.addSite("a.example", nil)
	members := random.IntN(2)
	if Moves.among(w.troubles) {
		members++
	}
	for _, name := range []string{"b.example", "c.example"}[:members] {
		w.addSite(name, first)
	}
	homes := []*site{first, first, first}
	if members < 2 && chance(random, 0.25) {
		homes[1] = w.addSite("z.example", nil)
	}
	for i, login := range []string{"ann", "ben", "cat"}[:pick(random, 2, 2, 2, 3)] {
		w.register(random, login, homes[i])
	}
	for _, u := range w.users {
		for range pick(random, 1, 1, 2, 2, 3) {
			w.introduce(w.newDevice(random, u))
		}
	}
	if Crowds.among(w.troubles) {
		w.gatherCrowd(w.users[0])
	}
}

func (w *world) register(random *rand.Rand, login string, home *site) {
	account, err := client.NewAccount(login, home.url)
	w.must(err)
	u := &user{login: login, home: home, account: account}
	u.mayList = w.chooseSites(random, u)
	w.users = append(w.users, u)
	w.tap.addKey(login, account.Key)
	w.tell("%s registers at %s, and lists %s", login, home.name, urls(u.mayList))
	w.must(w.visitor(login, account).do(func(ctx context.Context, c *client.Client) error {
		return c.Register(ctx, urls(u.mayList)...)
	}))
}

// introduce signs a device in, and shows it every contact's true key. A lie at first sight is one that no client could tell.
func (w *world) introduce(d *device) {
	w.must(d.do(func(ctx context.Context, c *client.Client) error {
		for _, other := range w.others(d.user) {
			if _, err := c.Contact(ctx, other.nameFor(d.user)); err != nil {
				return err
			}
		}
		return c.Sync(ctx)
	}))
	d.keepListening()
}

// crowd is a little more than the look-ups that a server makes at once.
const crowd = 130

// gatherCrowd has u write to many people.
func (w *world) gatherCrowd(u *user) {
	w.Tally["crowds"]++
	w.tell("%s writes to %d more people", u.login, crowd)
	for i := range crowd {
		u.extras = append(u.extras, fmt.Sprint("extra", i))
		account, err := client.NewAccount(u.extras[i], u.home.url)
		w.must(err)
		w.tap.addKey(account.Login, account.Key)
		w.must(w.visitor("crowd", account).do(func(ctx context.Context, c *client.Client) error { return c.Register(ctx) }))
	}
	w.must(u.devices[0].do(func(ctx context.Context, c *client.Client) error {
		for _, login := range u.extras {
			if _, err := c.Send(ctx, login, "hello"); err != nil {
				return err
			}
		}
		return nil
	}))
}

// chooseSites returns one or two of the servers that share u's directory.
func (w *world) chooseSites(random *rand.Rand, u *user) []*site {
	group := slices.DeleteFunc(slices.Clone(w.sites), func(s *site) bool { return s.directory != u.home || s.closed })
	random.Shuffle(len(group), func(i, j int) { group[i], group[j] = group[j], group[i] })
	return group[:min(len(group), pick(random, 1, 1, 1, 2))]
}

func urls(sites []*site) (urls []string) {
	for _, s := range sites {
		urls = append(urls, s.url)
	}
	return urls
}

func (w *world) others(u *user) []*user {
	return slices.DeleteFunc(slices.Clone(w.users), func(other *user) bool { return other == u })
}

// inUse returns the devices that the user still has.
func (u *user) inUse() []*device {
	return slices.DeleteFunc(slices.Clone(u.devices), func(d *device) bool { return d.lost })
}

// someone returns a device, and a user for it to deal with.
func (w *world) someone(random *rand.Rand) (*device, *user) {
	u := pick(random, w.users...)
	peer := pick(random, w.others(u)...)
	return pick(random, u.inUse()...), peer
}
