package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

func (w *world) crashServer(random *rand.Rand) {
	s := pick(random, w.sites...)
	if s.busy {
		return
	}
	w.Tally["servers killed"]++
	w.tell("%s is killed", s.name)
	s.restart(func() { w.endure(outage(random)) })
}

// closeServer ends a server that is no directory. Its users move when they can.
func (w *world) closeServer(random *rand.Rand) {
	s := pick(random, w.sites[1:]...)
	if s.busy || s.directory == s {
		return
	}
	w.Tally["servers closed"]++
	w.tell("%s closes for good", s.name)
	w.noteLoss(s)
	s.busy, s.closed = true, true
	s.stop()
}

// restart does something while the server is down.
func (s *site) restart(whileDown func()) {
	s.busy = true
	s.stop()
	whileDown()
	s.tell("%s starts", s.name)
	s.start()
	s.busy = false
}

// partition keeps one server from reaching another, which may still reach the first.
func (w *world) partition(random *rand.Rand) {
	from, to := pick(random, w.sites...), pick(random, w.sites...)
	if from != to {
		w.Tally["servers cut off"]++
		w.cut(random, from.name, to.name)
	}
}

// cutDevice takes a device offline, or keeps it from one server.
func (w *world) cutDevice(random *rand.Rand) {
	d, _ := w.someone(random)
	w.Tally["devices cut off"]++
	w.cut(random, d.name, pick(random, "", pick(random, w.sites...).name))
}

func (w *world) cut(random *rand.Rand, from, to string) {
	w.tell("%s is cut off from %q", from, to)
	mend := w.network.cut(from, to)
	w.endure(outage(random))
	mend()
	w.tell("%s is no longer cut off from %q", from, to)
}

// killDevice prefers a device that is in the middle of a command.
func (w *world) killDevice(random *rand.Rand) {
	d, _ := w.someone(random)
	for _, u := range w.users {
		for _, other := range u.inUse() {
			if len(other.programs) > 0 && other.listener == nil {
				d = other
			}
		}
	}
	w.sleep(upTo(random, 300*time.Millisecond))
	w.Tally["devices killed"]++
	w.tell("%s is killed", d.name)
	d.kill()
}

// deviceBackup is a copy of a store. The key file is not put back with it, since its user has the recovery text.
type deviceBackup struct {
	disk    *disk
	sawOnce map[string]bool
}

func (w *world) backUpDevice(random *rand.Rand) {
	d, _ := w.someone(random)
	w.tell("%s is backed up", d.name)
	d.backup = &deviceBackup{disk: d.disk.clone(), sawOnce: maps.Clone(d.sawOnce)}
}

func (w *world) putBackDevice(*rand.Rand) {
	for _, u := range w.users {
		for _, d := range u.inUse() {
			if d.backup == nil {
				continue
			}
			w.Tally["devices put back"]++
			w.tell("%s is put back from its backup", d.name)
			d.kill()
			d.disk, d.sawOnce, d.backup = d.backup.disk, d.backup.sawOnce, nil
			d.rewound = time.Now()
			return
		}
	}
}

func (w *world) backUpServer(random *rand.Rand) {
	s := pick(random, w.sites...)
	switch {
	case s.busy:
	case chance(random, 0.5):
		w.tell("%s is exported", s.name)
		s.backup = s.export()
	default:
		w.tell("%s has its data directory copied", s.name)
		s.backup = s.snapshot()
	}
}

func (w *world) putBackServer(random *rand.Rand) {
	backedUp := slices.DeleteFunc(slices.Clone(w.sites), func(s *site) bool { return s.backup == nil || s.busy })
	if len(backedUp) == 0 {
		return
	}
	s := pick(random, backedUp...)
	b := s.backup
	if b.export != nil {
		w.Tally["servers put back by an import"]++
	} else {
		w.Tally["servers put back as a copy"]++
	}
	w.tell("%s loses its disk, and goes back to %.3f", s.name, b.taken.Sub(w.began).Seconds())
	w.noteLoss(s)
	s.restart(func() {
		w.endure(upTo(random, pick(random, time.Second, time.Minute)))
		s.putBack(b)
	})
}
