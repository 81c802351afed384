package sim

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/store"
)

// theft is a key in the wrong hands. Until it is replaced, nothing tells the thief from the owner.
type theft struct {
	victim *user
	thief  *device
}

// forgery says who wrote a message in another's name. It is a thief, or else a lying operator.
type forgery struct{ theft *theft }

func (w *world) steal(random *rand.Rand) {
	d, _ := w.someone(random)
	u := d.user
	if u.theft != nil {
		return
	}
	w.Tally["keys stolen"]++
	w.tell("a thief copies the key of %s", d.name)
	u.theft = &theft{victim: u, thief: w.visitor("thief-of-"+u.login, d.withPins(d.account))}
	w.thefts = append(w.thefts, u.theft)
	u.theft.thief.sync()
}

func (w *world) actAsThief(random *rand.Rand) {
	if len(w.thefts) == 0 {
		return
	}
	t := pick(random, w.thefts...)
	peer := pick(random, w.others(t.victim)...)
	if d := pick(random, t.victim.inUse()...); !d.account.Key.Equal(t.victim.account.Key) && chance(random, 0.7) {
		w.typeOnLaptop(t, d, peer)
		return
	}
	w.forge(random, t.thief, t.victim, peer, &forgery{theft: t})
}

// typeOnLaptop has the thief write on a device that a new key has signed out. Its owner gets it back.
func (w *world) typeOnLaptop(t *theft, d *device, peer *user) {
	m := w.compose(t.victim, peer)
	m.forgery = &forgery{theft: t}
	w.tap.addForgery(m.name, d.account.Keys())
	m.sending = d.use("is used by a thief, who queues "+m.name, func(ctx context.Context, c *client.Client) error {
		_, err := c.Queue(ctx, "", client.Draft{Text: m.name}, peer.nameFor(t.victim))
		return err
	})
	w.count("messages typed by a thief", m.sending)
}

// forge sends a message in victim's name, and may clear the chat too.
func (w *world) forge(random *rand.Rand, d *device, victim, peer *user, f *forgery) {
	m := w.compose(victim, peer)
	m.forgery = f
	w.tap.addForgery(m.name, d.account.Keys())
	m.sending = d.use(fmt.Sprintf("sends %s to %s", m.name, peer.login), func(ctx context.Context, c *client.Client) error {
		_, err := c.Send(ctx, peer.nameFor(victim), m.name)
		return err
	})
	w.count("messages forged", m.sending)
	if chance(random, 0.6) {
		return
	}
	x := &deletion{by: victim, peer: peer, forgery: f, before: w.views()}
	w.deletions = append(w.deletions, x)
	x.act = d.use("clears the chat with "+peer.login, func(ctx context.Context, c *client.Client) error {
		return c.Clear(ctx, peer.nameFor(victim))
	})
	w.count("clears forged", x.act)
}

func (w *world) answerTheft(random *rand.Rand) {
	for _, u := range w.users {
		if u.theft != nil {
			u.theft = nil
			w.replaceKeyOn(pick(random, u.inUse()...))
			return
		}
	}
}

// lie has the operator of a user's directory set a key of their own.
func (w *world) lie(random *rand.Rand) {
	u := pick(random, w.users...)
	if u.liar != nil || u.home.busy || u.replacing != nil || u.leaving != nil {
		return
	}
	account, err := client.NewAccount(u.login, u.home.url)
	w.must(err)
	w.Tally["lies"]++
	w.tell("the operator of %s sets a key of their own for %s", u.home.name, u.login)
	u.liar, u.signedOut = w.visitor("liar-as-"+u.login, account), true
	w.must(u.home.operate(func(data admin.Data) error { return w.setKey(data, u, public(account.Key), 0) }))
}

func (w *world) actAsLiar(random *rand.Rand) {
	for _, u := range w.users {
		if u.liar != nil {
			w.forge(random, u.liar, u, pick(random, w.others(u)...), &forgery{})
			return
		}
	}
}

// endLie gives the accounts their owners' keys back. A backup may have ended a lie already, or brought one back.
func (w *world) endLie(*rand.Rand) {
	for _, u := range w.users {
		if u.liar == nil || u.home.busy {
			continue
		}
		w.must(u.home.operate(func(data admin.Data) error {
			record, err := data.Store.User(w.ctx, u.login)
			if err != nil {
				return err
			}
			if !record.ClientKey.Equal(public(u.liar.account.Key)) {
				return w.repeatSetKey(data, u, record)
			}
			w.tell("the operator of %s gives %s's key back", u.home.name, u.login)
			return w.setKey(data, u, public(u.account.Key), 1)
		}))
	}
}

// repeatSetKey is for a directory that has lost an operator's change with its disk. Other servers keep
// the later record that they fetched, and no device ever saw it confirmed, so only the operator can outbid it.
func (w *world) repeatSetKey(data admin.Data, u *user, record store.User) error {
	if record.Deleted || !slices.ContainsFunc(w.losses, func(l *loss) bool { return l.site == u.home }) {
		return nil
	}
	w.tell("the operator of %s sets %s's key again", u.home.name, u.login)
	return w.setKey(data, u, public(u.account.Key), 0)
}

// setKey tries again, as the operator would. The command fails if the server has added
// a job in the same millisecond, which only a clock that stands still makes likely.
func (w *world) setKey(data admin.Data, u *user, key ed25519.PublicKey, drop int) (err error) {
	for ms := range time.Duration(3) {
		err = data.SetKey(w.ctx, u.login, admin.NewKey{Key: key, Drop: drop}, time.Now().Add(ms*time.Millisecond))
		if err == nil {
			break
		}
	}
	return err
}
