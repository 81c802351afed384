package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// replacement is a new key that its user has saved, and the device that is to announce it.
type replacement struct {
	next    client.Account
	device  *device
	running bool
}

func (w *world) replaceKey(random *rand.Rand) {
	d, _ := w.someone(random)
	// A new key matters most to what is still on its way.
	if n := len(w.deletions); n > 0 && w.deletions[n-1].forgery == nil && chance(random, 0.5) {
		d = pick(random, w.deletions[n-1].by.inUse()...)
	}
	w.replaceKeyOn(d)
}

// replaceKeyOn begins a replacement, or tries again one that has failed.
func (w *world) replaceKeyOn(d *device) {
	u := d.user
	if u.replacing == nil {
		d.enterKey()
		next, err := u.account.WithNewKey()
		w.must(err)
		w.tap.addKey(u.login, next.Key)
		u.replacing, u.signedOut = &replacement{next: next, device: d}, true
	}
	r := u.replacing
	if r.running {
		return
	}
	r.running = true
	a := r.device.use("replaces the key", func(ctx context.Context, c *client.Client) error {
		if err := c.ReplaceKey(ctx, r.next); !errors.Is(err, client.ErrKeyNotEverywhere) {
			return err
		}
		return nil
	})
	r.running = false
	if w.count("keys replaced", a); a.ok {
		u.account, u.replacing = r.next, nil
		u.keyChanges = append(u.keyChanges, a)
		r.device.enterKey()
		r.device.sync()
	}
}

// replaceKeyIfForgotten is for a change that a server and the device that made it have both lost. Nothing
// then tells it from one that was never made, so the user signs in with the key before and repeats it.
// A store that has taken on the later key does not open with that one, and there they replace the key once more.
func (d *device) replaceKeyIfForgotten(refusal error) (repeated bool) {
	u := d.user
	told := errors.Is(refusal, client.ErrKeyNotTaken) || d.warnedOfEarlierKey.Load()
	if !told || u.replacing != nil || !slices.ContainsFunc(u.keyChanges, d.forgotten) {
		return false
	}
	d.kill()
	d.account.Key, d.account.Retired = u.account.Retired[0], u.account.Retired[1:]
	if d.read(func(context.Context, *client.Client) error { return nil }) == nil {
		u.replacing = &replacement{next: u.account, device: d}
	}
	d.replaceKeyOn(d)
	return true
}

func (w *world) move(random *rand.Rand) {
	d, _ := w.someone(random)
	w.moveTo(d, w.chooseSites(random, d.user))
}

// leaveClosedServer moves the user home if the device lists a server that is gone.
func (d *device) leaveClosedServer() error {
	if !slices.ContainsFunc(d.sites, func(s *site) bool { return s.closed }) {
		return nil
	}
	listed := d.view().listed
	if !slices.ContainsFunc(d.sites, func(s *site) bool { return s.closed && wire.Lists(listed, s.url) }) {
		return nil
	}
	return d.moveTo(d, []*site{d.user.home}).err
}

func (w *world) moveTo(d *device, to []*site) *act {
	u := d.user
	u.mayList = slices.Concat(u.mayList, to)
	u.movedUnderOldKey = u.movedUnderOldKey || !d.account.Key.Equal(u.account.Key)
	a := d.use(fmt.Sprint("moves to ", urls(to)), func(ctx context.Context, c *client.Client) error {
		_, err := c.SetAccessServers(ctx, urls(to)...)
		return err
	})
	if w.count("moves", a); a.ok {
		u.moved = true
	}
	return a
}

// leave deletes the first user's account.
func (w *world) leave(random *rand.Rand) {
	u := w.users[0]
	if u.leaving != nil {
		return
	}
	u.leaving = &act{}
	u.leaving = pick(random, u.inUse()...).use("deletes the account", func(ctx context.Context, c *client.Client) error {
		return c.DeleteAccount(ctx)
	})
	w.count("accounts deleted", u.leaving)
}

var errNotListed = errors.New("the device is not in the list")

// revoke has a user lose a device, and sign it out from another.
func (w *world) revoke(random *rand.Rand) {
	d, _ := w.someone(random)
	lost := pick(random, d.user.inUse()...)
	if lost == d || d.user.replacing != nil && d.user.replacing.device == lost {
		return
	}
	lost.lost, lost.revokedUnder = true, d.account.Key
	lost.kill()
	lost.revocation = d.use("revokes "+lost.name, func(ctx context.Context, c *client.Client) error {
		devices, err := c.Devices(ctx)
		if err != nil {
			return err
		}
		err = errNotListed
		for _, listed := range devices {
			if listed.Name != lost.name {
				continue
			}
			if err = c.Revoke(ctx, listed.ID); err != nil {
				return err
			}
			lost.closedSessions = append(lost.closedSessions, listed.ID)
		}
		return err
	})
	w.count("devices revoked", lost.revocation)
}
