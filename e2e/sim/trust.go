package sim

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has the questions that a device puts to its user, and a careful user's answers.

// recoveryText returns the account as a new device of u's gets it, with the keys that the first one has pinned.
func (w *world) recoveryText(u *user) client.Account {
	if len(u.devices) == 0 {
		return u.account
	}
	return u.inUse()[0].withPins(u.account)
}

func (d *device) withPins(account client.Account) client.Account {
	d.must(d.read(func(ctx context.Context, c *client.Client) (err error) {
		account.Contacts, err = c.PinnedKeys(ctx)
		return err
	}))
	return account
}

// attend trusts the held keys that their owners confirm, sends what the user did write, and drops what a thief did.
func (d *device) attend() error {
	var held []client.KeyChange
	var unsent []client.Unsent
	err := d.read(func(ctx context.Context, c *client.Client) (err error) {
		if held, err = c.HeldKeys(ctx); err != nil {
			return err
		}
		unsent, err = c.Unsent(ctx)
		return err
	})
	for _, change := range held {
		d.trustIfTrue(change)
	}
	for _, one := range unsent {
		d.decide(one)
	}
	return err
}

func (d *device) trustIfTrue(change client.KeyChange) {
	login, _ := envelope.SplitUser(strings.ToLower(change.Login))
	key, owned := change.New, d.tap.keys[login]
	if change.Earlier {
		key = change.Old
	} else if i := slices.IndexFunc(d.users, func(u *user) bool { return u.login == login }); i >= 0 {
		owned = []ed25519.PrivateKey{d.users[i].account.Key}
	}
	if !slices.ContainsFunc(owned, func(secret ed25519.PrivateKey) bool { return public(secret).Equal(key) }) {
		return
	}
	d.count("keys trusted", d.use("trusts a key of "+login+"'s", func(ctx context.Context, c *client.Client) error {
		return errors.Join(c.Trust(ctx, change.Login, key), c.Sync(ctx))
	}))
}

// decide leaves a message in the history as it is, since its mark has told the user. One under
// a replaced key is sent again, as the user's other devices may have refused it too.
func (d *device) decide(one client.Unsent) {
	if one.Kind == client.UnsentMessage && one.Undelivered.Code != wire.CodeBadSignature {
		return
	}
	what, answer := "sends again", (*client.Client).SendAgain
	if m := d.named(one.Text); m != nil && m.forgery != nil || one.Kind == client.UnsentClear && d.mayBeForged(one) {
		what, answer = "drops", (*client.Client).Dismiss
	}
	a := d.use(what+" the unsent "+string(one.Kind)+" "+one.Text, func(ctx context.Context, c *client.Client) error {
		return answer(c, ctx, one.ID)
	})
	d.count("unsent things decided", a)
}

// mayBeForged reports whether somebody else cleared the chat in the user's name at about the time of a clear.
func (d *device) mayBeForged(clear client.Unsent) bool {
	at := d.timeOf(clear.ID)
	return slices.ContainsFunc(d.deletions, func(x *deletion) bool {
		inChat := x.by == d.user && x.peer.nameFor(d.user) == clear.Peer
		return x.forgery != nil && inChat && at.After(x.began.Add(-clockError)) && at.Before(x.ended.Add(clockError))
	})
}

// timeOf returns the time in a block's id.
func (w *world) timeOf(id string) time.Time {
	parsed, _, err := envelope.ParseMessageKey(id + "|1")
	w.must(err)
	return time.UnixMilli(int64(parsed.TimeMs))
}
