package fieldtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestAHostThatIsDownHoldsUpOnlyItsOwnConversation(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoHosts()
		device, own := a.newDevice(plain(w.alice)), w.message("to herself")
		own.From, own.To = plain(w.alice), plain(w.alice)
		blocks := [][]byte{w.message("one").Outgoing(), own.Outgoing(), w.message("two").Outgoing()}

		b.down = true
		reply := device.restore(blocks...)
		equal(t, "the outcomes", fmt.Sprint(reply.Outcomes), "[DIRECTORY_UNAVAILABLE applied DIRECTORY_UNAVAILABLE]")
		equal(t, "the tries at the host", b.dialled, 1)
		equal(t, "there is a wait", reply.RetryAfterMs > 0, true)

		b.down = false
		w.pass(time.Duration(reply.RetryAfterMs) * time.Millisecond)
		reply = device.restore(blocks...)
		equal(t, "the second try", fmt.Sprint(reply.Outcomes, reply.RetryAfterMs), "[applied duplicate applied] 0")
	})
}

func TestACrowdThatRestoresIsGivenTurns(t *testing.T) {
	w := newWorld(t, openSQLite)
	w.config.RateLimit = core.DefaultRateLimit
	s := w.start("home")
	batch := wire.Restore{BlobsB64: slices.Repeat([]string{"AAAA"}, wire.MaxRestored)}
	// try returns how long the device is told to wait, or 0 if its batch was taken.
	try := func(device *conn) time.Duration {
		details, err := probe.ParseObject(device.call(wire.OpRestoreHistory, batch).Payload)
		check(t, err)
		return time.Duration(details.Number("retryAfterMs")) * time.Millisecond
	}
	var turnedAway []*conn
	var waits []time.Duration
	for range 60 {
		u := probe.NewUser("u")
		s.do(u.Add(s.url))
		device := s.newDevice(u)
		if wait := try(device); wait > 0 {
			turnedAway, waits = append(turnedAway, device), append(waits, wait)
		}
	}
	equal(t, "devices that were turned away", len(turnedAway), 40)
	equal(t, "the last wait", waits[39].Round(100*time.Millisecond), 2*time.Second)

	start := w.now()
	s.do(w.alice.Add(s.url))
	s.do(w.bob.Add(s.url))
	s.send("live traffic goes on")
	for i, device := range turnedAway {
		w.nowMs.Store(start.Add(waits[i]).UnixMilli())
		equal(t, fmt.Sprint("the wait of device ", i, " at its turn"), try(device), 0)
	}
}
