package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

// This file sets timers, and judges when messages disappear by the time that was signed into them.

// setTimer has a user set a timer. Most often the other answers, and the first then writes under it.
func (w *world) setTimer(random *rand.Rand) {
	d, peer := w.someone(random)
	age := pick(random, 0, 5*time.Second, 30*time.Second, 2*time.Minute, time.Hour, 30*24*time.Hour)
	w.ages = append(w.ages, age)
	what := fmt.Sprintf("sets a timer of %s with %s", age, peer.login)
	w.count("timers set", d.use(what, func(ctx context.Context, c *client.Client) error {
		return c.SetTimer(ctx, peer.nameFor(d.user), age)
	}))
	if chance(random, 0.2) {
		return
	}
	other := pick(random, peer.inUse()...)
	other.sync()
	w.sendFrom(random, other, d.user)
	other.sync()
	if d.sync(); !d.lost {
		w.sendFrom(random, d, peer)
	}
}

// checkNotExpired fails the schedule if a device shows a message after its time. It runs whenever anybody looks.
func (d *device) checkNotExpired(shown []client.Message) {
	for _, m := range shown {
		if at := d.tap.expiryOf(m.ID); !at.IsZero() && time.Since(at) > clockError {
			d.fail("outlived: %s shows %q, which expired %s ago", d.name, m.Text, time.Since(at))
		}
	}
}

// checkNotErasedEarly is for a message that a device lacks. If the device wrote it, waiting would only hide
// the fault, since the message's time would come meanwhile.
func (w *world) checkNotErasedEarly(d *device, m *message) {
	if at := w.tap.expiryOf(m.id); !at.IsZero() && d == m.sending.device && d.remembers(m.sending.began) {
		w.fail("erased early: %s lacks %s, which has %s left", d.name, m.name, time.Until(at))
	}
}

// mayHaveExpired reports whether m's time has come by some clock.
func (w *world) mayHaveExpired(m *message) bool {
	at := w.tap.expiryOf(m.id)
	return !at.IsZero() && time.Until(at) < clockError
}

// checkExpiries wants each message's expiry to come from a timer that somebody has set.
func (w *world) checkExpiries() error {
	for _, m := range w.messages {
		at := w.tap.expiryOf(m.id)
		if at.IsZero() {
			continue
		}
		w.Tally["messages with a timer"]++
		fits := func(age time.Duration) bool {
			written := at.Add(-age)
			return age > 0 && written.After(m.sending.began.Add(-clockError)) && !written.After(m.time)
		}
		if !slices.ContainsFunc(w.ages, fits) {
			return fmt.Errorf("mistimed: %s expires %s after it was sent, which is no timer's age", m.name, at.Sub(m.time))
		}
	}
	return nil
}
