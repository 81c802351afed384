package fieldtest

import (
	"bytes"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestAPeerThatWasPutBackGetsAgainWhatItLost(t *testing.T) {
	for name, servers := range map[string]func(*world) (a, b *server){
		"one directory": (*world).twoServers, "two hosts": (*world).twoHosts,
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				a, b := servers(w)
				kept, deleted := a.send("kept"), a.send("deleted")
				a.work()
				var export bytes.Buffer
				_, err := backup.Export(t.Context(), b.operator(), &export, w.now())
				check(t, err)
				lost := a.send("lost")
				a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
				a.work()

				w.pass(30 * day)
				b = w.start("b")
				_, err = backup.Import(t.Context(), b.operator(), bytes.NewReader(export.Bytes()), w.now)
				check(t, err)
				next := a.send("the next forward")
				for range 4 {
					a.work()
				}
				b.wantStored(kept.Incoming(), deleted.Block(envelope.MessageDeletedBySender), lost.Incoming(), next.Incoming())
			})
		})
	}
}

func TestAPeerThatIsAlwaysPutBackIsResentToHourly(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoServers()
	a.send("hello")
	a.work()
	for range 20 {
		check(t, store.ImportIdentity(t.Context(), b.store, store.Identity{}))
		a.send("again")
		a.workUntil(b.lane(), w.now().Add(time.Minute))
	}
	resends := a.jobs(store.NewLane(store.LaneResend, b.url))
	equal(t, "resends, for each of two hosts", len(resends), 4)
	equal(t, "the time between them", resends[2].DueMs-resends[0].DueMs, time.Hour.Milliseconds())
}

func TestAPeerLearnsOfANewKeyBeforeItGetsWhatTheOldOneSigned(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoHosts()
	honest := a.send("honest")
	a.work()
	thiefs := a.send("a thief's")
	owner := a.update(plain(w.alice), nil, true)
	a.work()
	w.pass(7 * time.Minute)
	a.work()
	b.wantStored(honest.Incoming())
	a.newDevice(owner).wantUndelivered(thiefs.Key(envelope.MessageIncoming) + " BAD_SIGNATURE")
}
