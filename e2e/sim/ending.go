package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/store"
)

// pauses lie between the times that people open their devices. Servers retry within five minutes and
// keep a record for as long, and a device visits its user's other servers hourly.
var pauses = []time.Duration{
	2 * time.Second, 20 * time.Second, 7 * time.Minute, 7 * time.Minute, 65 * time.Minute, 7 * time.Minute, untilDailyTry,
}

// untilDailyTry is for a parked deletion alone.
const untilDailyTry = 26 * time.Hour

// judge lets the world heal, and at times lets a week pass, in which servers erase what they think is not theirs.
func (w *world) judge(random *rand.Rand) {
	w.endLie(random)
	err := w.heal(random)
	leaves := slices.ContainsFunc(w.users, func(u *user) bool { return u.left || u.moved })
	if err == nil && leaves && chance(random, 0.5) {
		if chance(random, 0.3) {
			w.undoLeaving(w.users[0])
		}
		w.passAWeek()
		if err = w.heal(random); err == nil {
			err = w.checkErased()
		}
	}
	if chance(random, 0.2) { // It costs as much as several steps.
		for _, s := range w.sites {
			err = errors.Join(err, s.checkData())
		}
	}
	if err = errors.Join(w.tap.check(), w.checkExpiries(), err); err != nil {
		w.fail("%v", err)
	}
}

// heal has everybody open their devices until all is as it should be, and returns what never came right.
func (w *world) heal(random *rand.Rand) (err error) {
	defer func() { w.repeating = false }()
	for round, pause := range pauses {
		if pause == untilDailyTry && !strings.HasPrefix(err.Error(), "revived:") {
			break
		}
		w.sleep(pause)
		if err = w.openAll(); err == nil {
			err = w.checkScreens()
		}
		if err == nil {
			err = w.checkNewDevices(random)
		}
		if err == nil || w.Failure != "" {
			return err
		}
		w.tell("not yet: %.200q", err)
		w.repeating = w.repeating || round > 0
	}
	return err
}

// undoLeaving has the operator give a deleted account back within its week of grace.
func (w *world) undoLeaving(u *user) {
	if !u.left || len(w.losses) > 0 || u.replacing != nil {
		return
	}
	w.Tally["deletions undone"]++
	w.tell("the operator of %s gives %s the account back", u.home.name, u.login)
	w.must(u.home.operate(func(data admin.Data) error { return w.setKey(data, u, public(u.account.Key), 0) }))
	u.left, u.cameBack = false, true
	w.sleep(2 * time.Minute)
}

func (w *world) passAWeek() {
	w.Tally["weeks passed"]++
	w.switchOff()
	w.sleep(8 * 24 * time.Hour)
	w.tell("eight days have passed")
	for _, s := range w.sites {
		s.start()
	}
}

func (w *world) openAll() (err error) {
	for _, u := range w.users {
		if u.replacing != nil && !u.left {
			w.replaceKeyOn(u.replacing.device)
		}
		for _, d := range u.inUse() {
			err = errors.Join(err, d.openAtLast())
		}
	}
	return err
}

// openAtLast does what the device asks of its user, and no more.
func (d *device) openAtLast() error {
	u := d.user
	d.enterKey()
	err := d.leaveClosedServer()
	if !errors.Is(err, client.ErrKeyNotTaken) { // With every listed server gone, only the move can say that.
		err = d.look()
	}
	if d.replaceKeyIfForgotten(err) {
		err = d.look()
	}
	// A server that went back has taken a later update under the old key, which no device overrules unasked.
	if errors.Is(err, client.ErrKeyNotTaken) && u.movedUnderOldKey && len(d.losses) > 0 {
		d.replaceKeyOn(d)
		err = d.look()
	}
	if errors.Is(err, client.ErrRevoked) && (u.signedOut || u.cameBack) {
		err = errors.Join(d.signIn(), d.look())
	}
	if u.leaving != nil && !u.cameBack && (u.leaving.ok && !d.forgotten(u.leaving) || errors.Is(err, client.ErrAccountDeleted)) {
		u.left = true
	}
	switch {
	case u.left:
		return nil
	case err != nil:
		return fmt.Errorf("locked out: %s: %w", d.name, err)
	}
	return errors.Join(d.attend(), d.sendQueued())
}

// look syncs, unless the chat is open and so has to keep up by itself.
func (d *device) look() error {
	d.warnedOfEarlierKey.Store(false)
	if d.listener != nil {
		return nil
	}
	return d.sync().err
}

func (d *device) signIn() error {
	return d.use("signs in", func(ctx context.Context, c *client.Client) error { return c.Login(ctx) }).err
}

// sendQueued runs the outbox until each ticket says what became of its message.
func (d *device) sendQueued() error {
	for _, m := range d.messages {
		if m.ticket == "" || m.sending.device != d || m.sending.ok {
			continue
		}
		var ticket client.Ticket
		needsOutbox := d.listener == nil
		err := d.do(func(ctx context.Context, c *client.Client) (err error) {
			if needsOutbox {
				defer runOutbox(ctx, c)()
			}
			ticket, err = c.AwaitTicket(ctx, m.ticket, time.Minute)
			return err
		})
		switch {
		case errors.Is(err, client.ErrNotFound) && (m.mayBeQueuedTwice() || d.Tally["weeks passed"] > 0):
		case err != nil || ticket.Waiting && !errors.Is(ticket.Err, client.ErrWithheld):
			return fmt.Errorf("stuck: %s still has %s in its outbox: %w", d.name, m.name, errors.Join(err, ticket.Err))
		case ticket.MessageID != "":
			m.id, m.time, m.sending.ok = ticket.MessageID, d.timeOf(ticket.MessageID), true
		}
	}
	return nil
}

func runOutbox(ctx context.Context, c *client.Client) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = c.RunOutbox(ctx) // The ticket tells of a failure.
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// checkNewDevices gives each user one more device for a moment, which has only the servers' word.
func (w *world) checkNewDevices(random *rand.Rand) (err error) {
	var added []*device
	for _, u := range w.users {
		d := w.newDevice(random, u)
		d.name, d.listens, added = u.login+"-new", false, append(added, d)
		switch a := d.sync(); {
		case u.left && a.ok && !w.forgotten(u.leaving):
			err = fmt.Errorf("account revived: %s signs in after the account was deleted", d.name)
		case !u.left && !a.ok:
			err = fmt.Errorf("locked out: %s: %w", d.name, a.err)
			d.disk = newDisk()
			d.replaceKeyIfForgotten(a.err)
		case !u.left:
			err = errors.Join(err, d.attend(), w.checkFiles(d), w.checkBlocks(d), w.checkRevoked(d), w.checkThieves(d))
		}
	}
	if err == nil {
		err = w.checkScreens()
	}
	for _, d := range added {
		d.user.devices = d.user.devices[:len(d.user.devices)-1]
	}
	return err
}

// checkErased wants no copy of a user's left on their servers a week after they deleted the account.
func (w *world) checkErased() (err error) {
	u := w.users[0]
	if !u.left || u.moved || len(w.losses) > 0 {
		return nil
	}
	for _, s := range u.mayList[:1] {
		err = s.operate(func(data admin.Data) error {
			return data.Store.EachRecord(w.ctx, func(key store.Key, r store.Record) error {
				if key.From == u.login && r.Outgoing != nil || key.To == u.login && r.Incoming != nil {
					return fmt.Errorf("not erased: %s still has the copy of %v for %s, who left", s.name, key, u.login)
				}
				return nil
			})
		})
	}
	return err
}

// checkData is `shinedm admin verify`, on a server that has stopped.
func (s *site) checkData() error {
	s.stop()
	return s.operate(func(data admin.Data) error {
		faults, err := data.Verify(s.ctx, false)
		if len(faults) > 0 {
			return fmt.Errorf("damaged: %s: %s", s.name, faults[0])
		}
		return err
	})
}
