package client_test

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/server"
)

// These benchmarks each measure one run. Give them -benchtime 1x.

// longChat is a server behind a relay, where alice has written to bob.
type longChat struct {
	b     *testing.B
	front *rig.Relay
	alice *client.Client
	bob   client.Account
}

func newLongChat(b *testing.B) *longChat {
	_, front := rig.InProcessBehindRelay(b, server.Options{})
	chat := &longChat{b: b, front: front, bob: must(client.NewAccount("bob", front.URL()))}
	chat.alice = chat.open(must(client.NewAccount("alice", front.URL())), nil)
	rig.Must(b, chat.alice.Register(b.Context()))
	rig.Must(b, chat.device().Register(b.Context()))
	return chat
}

func (c *longChat) open(account client.Account, store client.Store) *client.Client {
	device := must(client.New(c.b.Context(), account, client.Options{Store: store}))
	c.b.Cleanup(func() { device.Close() })
	return device
}

// device returns a new device of bob's, on disk.
func (c *longChat) device() *client.Client {
	store := must(sqlitestore.Open(c.b.Context(), filepath.Join(c.b.TempDir(), "history.db")))
	c.b.Cleanup(func() { store.Close() })
	return c.open(c.bob, store)
}

func (c *longChat) write(count int, text string) {
	var sent atomic.Int64
	var writers sync.WaitGroup
	for range 32 {
		writers.Go(func() {
			for sent.Add(1) <= int64(count) {
				must(c.alice.Send(c.b.Context(), "bob", text))
			}
		})
	}
	writers.Wait()
}

// sync returns how long a Sync takes, and how many bytes it is sent.
func (c *longChat) sync(device *client.Client) (took time.Duration, bytes float64) {
	start, before := time.Now(), c.front.Received.Load()
	rig.Must(c.b, device.Sync(c.b.Context()))
	return time.Since(start), float64(c.front.Received.Load() - before)
}

// It takes over 7 minutes, which is what the link needs.
func BenchmarkBacklogOnASlowLink(b *testing.B) {
	const bytesPerSecond = 25_000
	chat := newLongChat(b)
	chat.write(500, strings.Repeat("x", 16_000))
	_, once := chat.sync(chat.device())
	chat.front.SetLink(rig.Link{BytesPerSecond: bytesPerSecond, Delay: 50 * time.Millisecond})
	took, bytes := chat.sync(chat.device())
	chat.front.SetLink(rig.Link{})
	b.ReportMetric(took.Seconds()/(once/bytesPerSecond), "x-link-time")
	b.ReportMetric(100*(bytes-once)/once, "%-sent-twice")
}

func BenchmarkSecondSyncOnADistantLink(b *testing.B) {
	chat := newLongChat(b)
	chat.write(40_000, "hello")
	chat.front.SetLink(rig.Link{Delay: 75 * time.Millisecond})
	device := chat.device()
	took, _ := chat.sync(device)
	_, again := chat.sync(device)
	b.ReportMetric(took.Seconds(), "first-s")
	b.ReportMetric(again, "second-bytes")
}

// It grows one chat from 10,000 messages to 100,000, and keeps a device at each size, so that the two can be timed in turns.
func BenchmarkLongHistory(b *testing.B) {
	ctx, chat := b.Context(), newLongChat(b)
	short, long := chat.device(), chat.device()
	chat.write(10_000, "hello")
	chat.sync(short)
	chat.write(90_000, "hello")

	start := time.Now()
	var syncing sync.WaitGroup
	syncing.Go(func() { rig.Must(b, long.Sync(ctx)) })
	newest := must(chat.alice.History(ctx, "bob", 50))
	rig.Eventually(b, "the latest are there", func() bool {
		got := must(long.History(ctx, "alice", 50))
		return len(got) == 50 && got[0].ID == newest[0].ID
	})
	b.ReportMetric(time.Since(start).Seconds(), "latest-50-s")
	syncing.Wait()
	b.ReportMetric(time.Since(start).Seconds(), "all-s")

	const rounds = 200
	var page, mark [2]time.Duration
	unread := must(short.HistoryPage(ctx, "alice", client.Page{Since: time.UnixMilli(1), Limit: rounds}))
	for _, m := range unread {
		for i, device := range []*client.Client{short, long} {
			start := time.Now()
			must(device.History(ctx, "alice", 50))
			page[i], start = page[i]+time.Since(start), time.Now()
			rig.Must(b, device.MarkRead(ctx, m.ID))
			mark[i] += time.Since(start)
		}
	}
	for name, took := range map[string][2]time.Duration{"page": page, "mark": mark} {
		b.ReportMetric(took[1].Seconds()*1000/rounds, name+"-ms")
		b.ReportMetric(float64(took[1])/float64(took[0]), name+"-growth")
	}
}

func BenchmarkPairsToRead5000(b *testing.B) {
	r := startRelay(b, server.Options{})
	alice, bob := register(b, r, "alice"), register(b, r, "bob")
	chat := &longChat{b: b, alice: alice.Client}
	chat.write(5000, "hello")
	last := must(alice.History(b.Context(), "bob", 1))[0]
	check(b, alice.React(b.Context(), last.ID, "👍")) // It shows that she knows notes.
	check(b, bob.Sync(b.Context()))
	before := r.pairs()
	check(b, bob.MarkRead(b.Context(), last.ID))
	b.ReportMetric(float64(r.pairs()-before), "pairs")
}
