package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/bench"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

// These are the figures of docs/performance.md. Each does its own repeating, so run them with -benchtime 1x.

// BenchmarkSend takes turns between the load and the baseline, and reports the round with the median ratio.
func BenchmarkSend(b *testing.B) {
	type round struct {
		bench.Result
		cpu, baseline time.Duration
	}
	ratio := func(r round) float64 { return float64(r.cpu) / float64(r.baseline) }
	m, rounds := startMeasured(b), make([]round, 7)
	for i := range rounds {
		rounds[i].Result, rounds[i].cpu = m.load(64, 30_000, 0)
		rounds[i].baseline = bench.Baseline(200)
	}
	slices.SortFunc(rounds, func(x, y round) int { return cmp.Compare(ratio(x), ratio(y)) })
	middle := rounds[len(rounds)/2]
	reportLatency(b, middle.Result)
	b.ReportMetric(micro(middle.cpu), "cpu-µs/pair")
	b.ReportMetric(micro(middle.baseline), "baseline-µs")
	b.ReportMetric(ratio(middle), "cpu/baseline")
	b.ReportMetric(ratio(rounds[0]), "best")
	b.ReportMetric(ratio(rounds[len(rounds)-1]), "worst")
}

// BenchmarkLatencyUnderLoad goes through the rates five times, so that a slow spell of
// the machine does not fall on one of them alone, and reports each rate's median run.
func BenchmarkLatencyUnderLoad(b *testing.B) {
	m, rates := startMeasured(b), []int{250, 500, 1000, 1500, 2000, 2500, 3000, 3500}
	runs := map[int][]bench.Result{}
	for _, rate := range slices.Repeat(rates, 5) {
		result, _ := m.load(64, 5*rate, float64(rate))
		runs[rate] = append(runs[rate], result)
	}
	var results []bench.Result
	for _, rate := range rates {
		slices.SortFunc(runs[rate], func(x, y bench.Result) int { return cmp.Compare(x.Delivery.P50Ms, y.Delivery.P50Ms) })
		middle := runs[rate][len(runs[rate])/2]
		results = append(results, middle)
		b.Run(fmt.Sprint(rate), func(b *testing.B) { reportLatency(b, middle) })
	}
	if *chartPath != "" {
		drawChart(b, results)
	}
}

func reportLatency(b *testing.B, r bench.Result) {
	b.ReportMetric(r.PairsPerSecond, "pairs/s")
	b.ReportMetric(r.Reply.P50Ms, "reply-p50-ms")
	b.ReportMetric(r.Reply.P99Ms, "reply-p99-ms")
	b.ReportMetric(r.Delivery.P50Ms, "delivery-p50-ms")
	b.ReportMetric(r.Delivery.P99Ms, "delivery-p99-ms")
}

// BenchmarkLoneSender sets a reply's wait against a sync in the same directory, taking turns.
// A Ping's wait shows how much of it is the loopback and the client.
func BenchmarkLoneSender(b *testing.B) {
	m := startMeasured(b)
	var replies, syncs, pings, baselines []time.Duration
	for c := m.dial(); len(replies) < 9; {
		result, _ := m.load(1, 1000, 0)
		replies = append(replies, time.Duration(result.Reply.P50Ms*float64(time.Millisecond)))
		syncs, baselines = append(syncs, syncTime(b, m.data)), append(baselines, bench.Baseline(200))
		pings = append(pings, medianTime(func() { got(c.Do(b.Context(), probe.Request{Op: "Ping"}))(b) }))
	}
	allowed := median(syncs) + 2*median(baselines)
	b.ReportMetric(micro(median(baselines)), "baseline-µs")
	b.ReportMetric(micro(median(pings)), "ping-µs")
	b.ReportMetric(micro(median(replies)), "reply-µs")
	b.ReportMetric(micro(median(syncs)), "sync-µs")
	b.ReportMetric(float64(median(replies))/float64(allowed), "reply/(sync+2baselines)")
}

// syncTime is the median time to append one page to a file and sync it.
func syncTime(b *testing.B, dir string) time.Duration {
	file := got(os.Create(filepath.Join(dir, "sync-probe")))(b)
	defer file.Close()
	return medianTime(func() {
		got(file.Write(make([]byte, 4096)))(b)
		check(b, syscall.Fdatasync(int(file.Fd())))
	})
}

func medianTime(step func()) time.Duration {
	times := make([]time.Duration, 500)
	for i := range times {
		started := time.Now()
		step()
		times[i] = time.Since(started)
	}
	return median(times)
}

func BenchmarkIdleConnections(b *testing.B) {
	const connections = 10_000
	m := startMeasured(b)
	before := m.memory().VmRSS
	var group errgroup.Group
	group.SetLimit(32)
	for range connections {
		c := m.dial()
		group.Go(func() error {
			user, err := c.Register(b.Context(), "idle")
			if err == nil {
				_, err = c.LogIn(b.Context(), user)
			}
			return err
		})
	}
	check(b, group.Wait())
	b.ReportMetric(float64(m.memory().VmRSS-before)/connections/1000, "KB/connection")
}

func BenchmarkDrain(b *testing.B) {
	const pending = 100_000
	m := startMeasured(b)
	sent, _ := m.load(64, 30_000, 0)
	session := m.history(pending, 1)
	var times []time.Duration
	for range 5 {
		events, took := m.logIn(session)
		if times = append(times, took); events != pending {
			b.Fatalf("%d events", events)
		}
	}
	rate := pending / median(times).Seconds()
	b.ReportMetric(rate, "events/s")
	b.ReportMetric(rate/sent.PairsPerSecond, "drain/send")
}

// BenchmarkHistory takes turns between a server with 100,000 messages and one with
// 1,000,000. A tenth of each are for the user who logs in, and are all acknowledged.
func BenchmarkHistory(b *testing.B) {
	var servers [2]*measured
	var sessions [2]probe.Session
	for i, size := range []int{100_000, 1_000_000} {
		servers[i] = startMeasured(b)
		sessions[i] = servers[i].history(size, 10)
		servers[i].acknowledgeAll(sessions[i])
	}
	var sends, logins [2][]time.Duration
	for range 5 {
		for i, m := range servers {
			_, cpu := m.load(64, 20_000, 0)
			sends[i] = append(sends[i], cpu)
			for range 100 {
				events, took := m.logIn(sessions[i])
				if logins[i] = append(logins[i], took); events != 0 {
					b.Fatalf("%d events", events)
				}
			}
		}
	}
	b.ReportMetric(float64(median(sends[1]))/float64(median(sends[0])), "send-ratio")
	b.ReportMetric(float64(median(logins[1]))/float64(median(logins[0])), "login-ratio")
	b.ReportMetric(micro(median(logins[1])), "login-µs")
}

func (m *measured) store() *sqlite.Store {
	db := got(sqlite.Open(m.b.Context(), filepath.Join(m.data, "shinedm.db")))(m.b)
	m.b.Cleanup(func() { check(m.b, db.Close()) })
	return db
}

// history stores messages among 1,000 users, past the server and so with blank signatures.
// Every nth is for a new user, whose session it returns.
func (m *measured) history(messages, nth int) probe.Session {
	c, db := m.dial(), m.store()
	session := got(c.LogIn(m.b.Context(), got(c.Register(m.b.Context(), "reader"))(m.b)))(m.b)
	c.Close()
	var group errgroup.Group
	group.SetLimit(512)
	for i := range messages {
		id := envelope.ID{From: fmt.Sprint("user", i%1000), To: fmt.Sprint("user", i/7%1000), TimeMs: uint64(i)}
		if i%nth == 0 {
			id.To = session.User.Login
		}
		sub := store.Submission{Now: time.Now()}
		for _, t := range []envelope.Type{envelope.MessageIncoming, envelope.MessageOutgoing} {
			unsigned := got((&envelope.Block{ID: id, Type: t, Body: make([]byte, 200)}).Encode())(m.b)
			sub.Blocks = append(sub.Blocks, got(envelope.Parse(append(unsigned, make([]byte, 64)...)))(m.b))
		}
		group.Go(func() error {
			_, err := db.Commit(m.b.Context(), sub)
			return err
		})
	}
	check(m.b, group.Wait())
	return session
}

func (m *measured) acknowledgeAll(session probe.Session) {
	db, id := m.store(), got(store.ParseSessionID(session.ID))(m.b)
	var stamps []store.Stamp
	for _, entry := range got(db.Mailbox(m.b.Context(), id, store.WholeMailbox, 1<<30))(m.b) {
		stamps = append(stamps, entry.Stamp)
	}
	check(m.b, db.Ack(m.b.Context(), id, stamps))
}

// logIn times a login up to the end of its backlog, which it counts without parsing, so as not to be what is measured.
func (m *measured) logIn(session probe.Session) (events int, took time.Duration) {
	ctx := m.b.Context()
	ws, _, err := websocket.Dial(ctx, m.url(), nil) //nolint:bodyclose // the library closes it
	check(m.b, err)
	defer func() { _ = ws.CloseNow() }()
	call := func(r probe.Request) probe.Object {
		check(m.b, ws.Write(ctx, websocket.MessageText, got(r.Encode("r"))(m.b)))
		_, reply, err := ws.Read(ctx)
		check(m.b, err)
		return got(probe.ParseObject(reply))(m.b)
	}
	nonce := call(probe.Request{Op: "SessionChallenge", Payload: probe.Object{"sessionId": session.ID}}).Object("payload").Text("nonce")
	login, started := session.Login(nonce, nil), time.Now()
	if reply := call(login); !reply.Bool("ok") {
		m.b.Fatal(reply)
	}
	for frame := new(bytes.Buffer); ; events++ {
		_, reader, err := ws.Reader(ctx)
		check(m.b, err)
		frame.Reset()
		if got(frame.ReadFrom(reader))(m.b); bytes.Contains(frame.Bytes(), []byte("BacklogDrained")) {
			return events, time.Since(started)
		}
	}
}
