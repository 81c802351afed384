package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shine-dm/shinedm/lib/client"
)

// screens is what all devices show at one moment.
type screens struct {
	*world
	views map[*device]view
	// told has the ids of the messages that their senders see as not delivered.
	told map[string]bool
}

// checkScreens judges the devices of the users who are still there.
func (w *world) checkScreens() error {
	s := screens{world: w, views: w.views(), told: map[string]bool{}}
	for _, v := range s.views {
		for id, m := range v.messages {
			s.told[id] = s.told[id] || m.Undelivered != nil
		}
	}
	for _, u := range w.users {
		if u.left {
			continue
		}
		for _, d := range u.inUse() {
			for _, check := range []func(*device) error{s.checkShown, s.checkMissing, s.checkAgreement, s.checkCrowd} {
				if err := check(d); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkShown wants nothing on the screen that is unreadable, forged, deleted or there twice.
func (s screens) checkShown(d *device) error {
	seen := map[*message]bool{}
	for _, id := range slices.Sorted(maps.Keys(s.views[d].messages)) {
		shown := s.views[d].messages[id]
		m := s.named(shown.Text)
		switch {
		case m == nil:
			return fmt.Errorf("unreadable: %s shows %s as %q%s", d.name, id, shown.Text, because(shown.Err))
		case m.forgery != nil && m.forgery.theft == nil:
			return fmt.Errorf("forged: %s shows %s, which an operator wrote", d.name, m.name)
		case seen[m] && !m.mayBeQueuedTwice():
			return fmt.Errorf("doubled: %s shows %s twice", d.name, m.name)
		}
		seen[m] = true
		for _, x := range s.deletions {
			if x.concerns(m) && x.covers(id, shown.Time) && s.holds(x, d.user, shown) {
				return fmt.Errorf("revived: %s shows %s, although %s %s", d.name, m.name, x.device.name, x.what)
			}
		}
		if err := s.checkVersion(d, m, shown); err != nil {
			return err
		}
	}
	return nil
}

// mayBeQueuedTwice is true of an outbox that was put back from a backup, which cannot know what it sent later.
func (m *message) mayBeQueuedTwice() bool {
	return m.ticket != "" && m.sending.device.rewoundSince(m.sending.began)
}

// holds reports whether a deletion must have reached reader.
func (s screens) holds(x *deletion, reader *user, shown client.Message) bool {
	if !x.ok || x.forgery != nil || s.stranded(x.act, reader) {
		return false
	}
	// On a server a later clear takes the place of all earlier deletions. If it is forged, devices refuse it,
	// or its supposed author drops it, and a device that had not yet fetched the true deletion never will.
	if s.clearedByForgery(s.named(shown.Text), shown) {
		return false
	}
	other := x.peer
	if reader == x.peer {
		other = x.by
	}
	return !s.beyondRepair(x.act, reader, func(v view) bool {
		if x.id == "" {
			return v.clearedAt[other].After(shown.Time)
		}
		_, stillShown := v.messages[x.id]
		return v.sawOnce[x.id] && !stillShown
	})
}

// stranded reports whether an act may have been refused on its way, with no author left to tell. Its
// key was replaced, or a server took it that had not yet heard of the account's deletion. Nor is an
// account that comes back owed what was on its way to it, or sent, while it was deleted.
func (s screens) stranded(a *act, reader *user) bool {
	author := a.device.user
	// A relay, or a server that the user has left since, cannot pass it on after a new key, and only the device knows.
	elsewhere := slices.ContainsFunc(author.mayList, func(s *site) bool { return s != author.home })
	rekeyed := slices.ContainsFunc(author.keyChanges, func(change *act) bool { return change.ended.After(a.began) })
	if elsewhere && rekeyed && !a.device.remembers(a.began) && (Outages.among(s.troubles) || len(s.losses) > 0) {
		return true
	}
	if author == reader {
		return false
	}
	gone := author.left || author.cameBack
	return gone && (author.signedOut || a.ended.After(author.leaving.began)) ||
		reader.cameBack && (a.ended.After(reader.leaving.began.Add(-clockError)) || Outages.among(s.troubles))
}

func (s screens) checkVersion(d *device, m *message, shown client.Message) error {
	for _, e := range m.edits {
		if !e.ok || e.id != shown.ID || !shown.EditedAt.Before(e.time) || d.user == m.to && s.told[e.id] {
			continue
		}
		knows := func(v view) bool { return !v.messages[e.id].EditedAt.Before(e.time) }
		if s.beyondRepair(e.act, d.user, knows) || s.stranded(e.act, d.user) {
			continue
		}
		if s.mayBeDeleted(m, shown, d) || s.clearedByForgery(m, shown) {
			continue
		}
		return fmt.Errorf("lost edit: %s shows %q, although %s %s", d.name, shown.Text, e.device.name, e.what)
	}
	return nil
}

// checkMissing wants every accepted message, unless it may have been deleted, its time has come, or its sender was told.
func (s screens) checkMissing(d *device) error {
	for _, m := range s.messages {
		_, shown := s.views[d].messages[m.id]
		switch {
		case shown || !m.sending.ok || m.forgery != nil || d.user != m.from && d.user != m.to:
		case d.user == m.to && (s.told[m.id] || s.stranded(m.sending, d.user)):
		case d.user == m.from && !d.sawOnce[m.id] && s.stranded(m.sending, d.user):
		case s.mayHaveExpired(m):
		case !d.sawOnce[m.id] && s.refusedAndForgotten(m):
		case s.mayBeDeleted(m, client.Message{ID: m.id, Time: m.time}, d):
		case s.beyondRepair(m.sending, d.user, func(v view) bool { return v.messages[m.id].ID != "" }):
		default:
			s.checkNotErasedEarly(d, m)
			return fmt.Errorf("lost: %s lacks %s", d.name, m.name)
		}
	}
	return nil
}

// refusedAndForgotten reports whether m's recipient has blocked its sender, whose device no longer knows of m.
// If it was handed to a relay, no other device has it to be told about.
func (s screens) refusedAndForgotten(m *message) bool {
	blocksSender := func(b *blocking) bool { return b.blocked && b.by == m.to && b.peer == m.from }
	return slices.ContainsFunc(s.blockings, blocksSender) && !m.sending.device.remembers(m.sending.began)
}

// mayBeDeleted counts a lying operator's clear only for a device that did not yet have
// the message. A server can always withhold what it stores.
func (s screens) mayBeDeleted(m *message, shown client.Message, d *device) bool {
	return slices.ContainsFunc(s.deletions, func(x *deletion) bool {
		if !x.concerns(m) || !x.mayCover(shown.ID, shown.Time) {
			return false
		}
		_, had := x.before[d].messages[shown.ID]
		byLiar := x.forgery != nil && x.forgery.theft == nil
		return !byLiar || !had || !d.remembers(x.began)
	})
}

// checkAgreement wants a user's devices to show the same, also of what failed or was beyond repair.
func (s screens) checkAgreement(d *device) error {
	for _, other := range d.user.inUse() {
		for _, id := range slices.Sorted(maps.Keys(s.views[other].messages)) {
			theirs, ours := s.views[other].messages[id], s.views[d].messages[id]
			m := s.named(theirs.Text)
			if m == nil || m.forgery != nil || ours.Text == theirs.Text {
				continue
			}
			if s.clearedByForgery(m, theirs) {
				continue
			}
			return fmt.Errorf("disagreement: %s shows %q, and %s %q", other.name, theirs.Text, d.name, ours.Text)
		}
	}
	return nil
}

func (s screens) clearedByForgery(m *message, shown client.Message) bool {
	return slices.ContainsFunc(s.deletions, func(x *deletion) bool {
		return x.forgery != nil && x.concerns(m) && x.mayCover(shown.ID, shown.Time)
	})
}

func (s screens) checkCrowd(d *device) error {
	if len(d.user.extras) == 0 {
		return nil
	}
	return d.read(func(ctx context.Context, c *client.Client) error {
		for _, login := range d.user.extras {
			if shown, err := c.History(ctx, login, 0); err != nil || len(shown) != 1 {
				return fmt.Errorf("lost in a crowd: %s shows %d messages to %s%s", d.name, len(shown), login, because(err))
			}
		}
		return nil
	})
}

// checkFiles downloads what a new device shows.
func (w *world) checkFiles(d *device) error {
	for _, shown := range d.view().messages {
		m := w.named(shown.Text)
		// A file is only on servers, so it can go with a disk.
		if m == nil || !m.hasFile || len(w.losses) > 0 {
			continue
		}
		var content []byte
		err := d.do(func(ctx context.Context, c *client.Client) (err error) {
			if len(shown.Files) == 1 {
				content, err = c.Download(ctx, shown.Files[0])
			}
			return err
		})
		if string(content) != m.name {
			return fmt.Errorf("lost file: %s gets %q for that of %s%s", d.name, content, m.name, because(err))
		}
	}
	return nil
}

// because returns the end of a failure's text, which is empty if there was no error.
func because(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}
