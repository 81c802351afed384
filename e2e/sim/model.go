package sim

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// model is what people did and were told. It shares no code with the SDK's history or the servers' rules.
type model struct {
	messages  []*message
	deletions []*deletion
	blockings []*blocking
	thefts    []*theft
	losses    []*loss
	// ages are those of all timers that anybody has tried to set.
	ages []time.Duration
}

// act is one command. One that failed may still have had its effect.
type act struct {
	what         string
	device       *device
	began, ended time.Time
	ok           bool
	err          error
}

type message struct {
	name     string
	from, to *user
	hasFile  bool
	forgery  *forgery
	sending  *act
	// ticket is set if the message was queued. It counts as accepted once that says so.
	ticket string
	// id and time are known if it was accepted.
	id    string
	time  time.Time
	edits []*edit
}

type edit struct {
	*act
	id   string
	time time.Time
}

// deletion is of one message or, with no id, a clear.
type deletion struct {
	*act
	by, peer *user
	forgery  *forgery
	id       string
	// before is what devices showed when a clear began, and clearedAt the boundary that its own showed afterwards.
	before    map[*device]view
	clearedAt time.Time
}

type blocking struct {
	*act
	by, peer *user
	blocked  bool
}

func nameIn(text string) string {
	if words := strings.Fields(text); len(words) > 0 {
		return words[0]
	}
	return ""
}

// named returns the message with that text, in any version, or nil.
func (m *model) named(text string) *message {
	for _, candidate := range m.messages {
		if candidate.name == nameIn(text) {
			return candidate
		}
	}
	return nil
}

// clockError bounds how far a device's idea of its server's clock is off on the slowest link.
const clockError = 5 * time.Second

func (x *deletion) concerns(m *message) bool {
	return x.by == m.from && x.peer == m.to || x.by == m.to && x.peer == m.from
}

// covers reports whether x, if it took effect, has deleted the message with that id and time.
func (x *deletion) covers(id string, written time.Time) bool {
	if x.id != "" {
		return x.id == id
	}
	_, wasShown := x.before[x.device].messages[id]
	return wasShown || written.Before(x.began.Add(-clockError))
}

// mayCover is true wherever covers is, and also where only the devices know.
func (x *deletion) mayCover(id string, written time.Time) bool {
	switch {
	case x.id != "" || x.covers(id, written):
		return x.covers(id, written)
	case x.ok && x.clearedAt.After(x.began.Add(-clockError)):
		return written.Before(x.clearedAt)
	}
	return written.Before(x.ended.Add(clockError))
}

// view is what a device shows at one moment.
type view struct {
	messages  map[string]client.Message // by id
	clearedAt map[*user]time.Time
	sawOnce   map[string]bool
	listed    []string
}

func (d *device) view() view {
	v := view{messages: map[string]client.Message{}, clearedAt: map[*user]time.Time{}}
	for _, peer := range d.others(d.user) {
		var shown []client.Message
		shown, v.clearedAt[peer] = d.shown(peer)
		for _, m := range shown {
			v.messages[m.ID] = m
		}
	}
	v.sawOnce = maps.Clone(d.sawOnce)
	d.must(d.read(func(ctx context.Context, c *client.Client) (err error) {
		v.listed, err = c.AccessServers(ctx)
		return err
	}))
	return v
}

func (w *world) views() map[*device]view {
	views := map[*device]view{}
	for _, u := range w.users {
		for _, d := range u.inUse() {
			views[d] = d.view()
		}
	}
	return views
}

// loss is the death of a server's disk, with what the devices had at that moment.
type loss struct {
	site  *site
	began time.Time
	views map[*device]view
}

func (w *world) noteLoss(s *site) {
	w.losses = append(w.losses, &loss{site: s, began: time.Now(), views: w.views()})
}

// remembers reports whether the device still has what its store held at that time.
func (d *device) remembers(at time.Time) bool {
	return !d.lost && !d.user.left && !d.rewoundSince(at)
}

func (d *device) rewoundSince(at time.Time) bool { return !d.rewound.Before(at) }

// beyondRepair reports whether a lost disk may have taken all trace of a from reader's reach. That is so unless
// one of reader's devices had it, as knows tells, or its author's device can see the loss for itself.
// Nothing mends the rest: a server passes a block on only once, and a device submits none again for a move.
func (w *world) beyondRepair(a *act, reader *user, knows func(view) bool) bool {
	return slices.ContainsFunc(w.losses, func(l *loss) bool {
		author := a.device.user // Its home takes what it sends while its own servers are down.
		involved := slices.Contains(reader.mayList, l.site) || slices.Contains(author.mayList, l.site) || author.home == l.site
		if !involved || l.began.Before(a.began) {
			return false
		}
		for _, d := range reader.devices {
			if v, existed := l.views[d]; existed && d.remembers(l.began) && knows(v) {
				return false
			}
		}
		authorSees := author == reader || !l.site.closed && wire.Lists(l.views[a.device].listed, l.site.url)
		// A server that the author has left since is to them only a peer, whose going back in time nothing shows.
		if author != reader && slices.Contains(reader.mayList, l.site) && !wire.Lists(a.device.view().listed, l.site.url) {
			return true
		}
		return !authorSees || !a.device.remembers(a.began)
	})
}

// forgotten is beyondRepair for a change of the account, which only the device that made it is sure to know.
func (w *world) forgotten(a *act) bool {
	lostSince := func(l *loss) bool { return !l.began.Before(a.began) }
	return !a.device.remembers(a.began) && slices.ContainsFunc(w.losses, lostSince)
}
