package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// recoveryLimit is how long healed servers get. A failed clean-up's lease and the longest backoff fit in it twice.
const recoveryLimit = 40 * time.Minute

// deletion is a tombstone or a boundary that a server has committed.
type deletion struct {
	*block
	when moment
}

func (s *server) judged(first *envelope.Signed, outcome rules.Outcome) {
	b := s.signed[wire.EncodeBase64(first.Raw)]
	s.note("outcome "+string(outcome), s.name, b.name)
	if b.isDeletion() {
		s.deletions = append(s.deletions, deletion{b, s.moment()})
	}
	if b.vanishes() && outcome == rules.Applied {
		s.watchUntilExpiry(b)
	}
}

// checkLeaving judges a block as it leaves the server. Only a task that began before the
// deletion or the expiry may still hand it out, since that task may have read it while it was there.
func (s *server) checkLeaving(b *block, cause moment) error {
	if b == nil {
		return fmt.Errorf("%s sent a block that nobody signed", s.name)
	}
	for _, d := range s.deletions {
		if d.when.serial < cause.serial && d.deletes(b) {
			return fmt.Errorf("revived: %s sent %s after it had taken %s", s.name, b.name, d.name)
		}
	}
	if s.hadExpired(b, cause) {
		return fmt.Errorf("revived: %s sent %s after it had expired", s.name, b.name)
	}
	return nil
}

func (s *server) checkEvent(c *conn, b *block, cause moment) error {
	d := c.device
	if err := s.checkLeaving(b, cause); err != nil {
		return err
	}
	if !b.belongsTo(d.user) {
		return fmt.Errorf("%s was sent %s, which is another user's", d.name, b.name)
	}
	if acked, ok := c.session.acked[b]; ok && acked.serial < cause.serial {
		return fmt.Errorf("%s was sent %s again after it had acknowledged it", d.name, b.name)
	}
	return nil
}

// rest waits until nothing is left to do.
func (w *world) rest() error {
	w.sleep(duplicateWithin + invocationLimit) // for what the storm left on its way
	w.limit = w.elapsed + recoveryLimit
	for busy := w.busy(); busy != nil; busy = w.busy() {
		if w.elapsed > w.limit || w.ending {
			return fmt.Errorf("traffic never stops: %w", busy)
		}
		w.sleep(10 * time.Second)
	}
	return nil
}

// verify waits for the healed world to come to rest, and checks all of it.
func (w *world) verify() error {
	if err := w.rest(); err != nil {
		return err
	}
	// A lost event is due at the first Ping after it is 30 s old, or, if a
	// backlog died, after that has been silent for a minute.
	rested := w.elapsed
	w.addDevice(w.users[0], pick(w, w.users[0].servers...))
	for slices.ContainsFunc(w.devices, func(d *device) bool { return d.pinged < rested+80*time.Second }) {
		if w.elapsed > w.limit || w.ending {
			return errors.New("a device cannot stay logged in")
		}
		w.sleep(10 * time.Second)
	}
	w.sleep(time.Second)
	if err := w.busy(); err != nil {
		return fmt.Errorf("traffic began again: %w", err)
	}

	for _, s := range w.servers {
		if err := errors.Join(s.checkStore(), s.checkFiles(), storetest.Audit(background, s.store)); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	for _, d := range w.devices {
		if err := compare(d.name, survivors(d.received, d.user), survivors(w.blocks, d.user)); err != nil {
			return err
		}
	}
	return nil
}

// busy says what is still to be done. After a blackout it plays the operator, who resumes parked work.
func (w *world) busy() error {
	if w.unfinished > 0 {
		return fmt.Errorf("%d tasks of users are unfinished", w.unfinished)
	}
	var busy error
	for _, s := range w.servers {
		err := store.EachJob(background, s.store, func(store.Lane) bool { return true }, func(job store.Job) error {
			if !job.Lane.WaitsForDays() || endsInTheSchedule(job.ExpiresMs) {
				busy = fmt.Errorf("%s has jobs in the lane %q", s.name, job.Lane)
			}
			return nil
		})
		lanes, lanesErr := s.store.Lanes(background)
		for i := 0; w.blackedOut && i < len(lanes) && err == nil; i++ {
			_, err = jobs.Retry(background, s.store, lanes[i], s.clock())
		}
		if err = errors.Join(err, lanesErr); err != nil {
			return err
		}
	}
	return busy
}

func (s *server) held() (blocks []*block, err error) {
	err = s.store.EachRecord(background, func(key store.Key, r store.Record) error {
		for _, stored := range []*envelope.Signed{r.Incoming, r.Outgoing, r.Deletion} {
			if stored == nil {
				continue
			}
			b := s.signed[wire.EncodeBase64(stored.Raw)]
			if b == nil {
				return fmt.Errorf("record %v holds a block that nobody signed", key)
			}
			blocks = append(blocks, b)
		}
		return nil
	})
	return blocks, err
}

// checkStore wants exactly the expected blocks of each user whom s serves, and no deleted content.
// A server that neither user lists is not told of deletions, so it answers only for those that it took.
func (s *server) checkStore() error {
	held, err := s.held()
	if err != nil {
		return err
	}
	for _, b := range held {
		if b.vanishes() {
			return fmt.Errorf("revived: it holds %s, which has expired", b.name)
		}
		known := held
		if b.from.servedBy(s) || b.to.servedBy(s) {
			known = s.blocks
		}
		if i := slices.IndexFunc(known, func(d *block) bool { return d.deletes(b) }); i >= 0 {
			return fmt.Errorf("revived: it holds %s in spite of %s", b.name, known[i].name)
		}
	}
	for _, u := range s.users {
		var names []string
		for _, b := range held {
			if b.belongsTo(u) {
				names = append(names, b.name)
			}
		}
		if u.servedBy(s) {
			err = errors.Join(err, compare("the mailbox of "+u.address(), names, survivors(s.blocks, u)))
		}
	}
	return err
}

func (s *server) checkFiles() error {
	held, err := s.held()
	for _, b := range held {
		for _, a := range b.Attachments {
			if _, err := s.blobs.find(a.Hash); err != nil {
				return fmt.Errorf("lost: %s holds %s without its file", s.name, b.name)
			}
		}
	}
	return err
}

func compare(who string, got, want []string) error {
	for _, name := range want {
		if !slices.Contains(got, name) {
			return fmt.Errorf("lost: %s lacks %s", who, name)
		}
	}
	for _, name := range got {
		if !slices.Contains(want, name) {
			return fmt.Errorf("revived: %s has %s", who, name)
		}
	}
	return nil
}
