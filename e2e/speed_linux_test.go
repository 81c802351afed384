package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/bench"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// These are the figures of docs/performance.md. Each does its own repeating, so run them with -benchtime 1x.

// BenchmarkLatencyUnderLoad goes through the rates five times, so that a slow spell of
// the machine does not fall on one of them alone, and reports each rate's median run.
func BenchmarkLatencyUnderLoad(b *testing.B) {
	m, rates := startMeasured(b), []int{250, 500, 1000, 1500, 2000, 2500, 3000, 3500}
	runs := map[int][]bench.Result{}
	for _, rate := range slices.Repeat(rates, 5) {
		runs[rate] = append(runs[rate], m.load(64, 5*rate, float64(rate)).Result)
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

func BenchmarkDrain(b *testing.B) {
	const pending = 100_000
	m := startMeasured(b)
	sent := m.load(64, 30_000, 0)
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
			sends[i] = append(sends[i], m.load(64, 20_000, 0).cpu)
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

// history stores messages among 1,000 users, past the server and so with blank signatures.
// Every nth is for a new user, whose session it returns.
func (m *measured) history(messages, nth int) probe.Session {
	c, db := m.dial(), m.OpenStore()
	session := got(c.LogIn(m.b.Context(), got(c.Register(m.b.Context(), "reader"))(m.b)))(m.b)
	c.Close()
	rig.Load(m.b, messages, 512, func(i int) error {
		id := envelope.ID{From: fmt.Sprint("user", i%1000), To: fmt.Sprint("user", i/7%1000), TimeMs: uint64(i)}
		if i%nth == 0 {
			id.To = session.User.Login
		}
		incoming := envelope.Block{ID: id, Type: envelope.MessageIncoming, Body: make([]byte, 200)}
		outgoing := envelope.Block{ID: id, Type: envelope.MessageOutgoing, Body: make([]byte, 200)}
		return rig.Commit(m.b, db, time.Now(), incoming, outgoing)
	})
	return session
}

func (m *measured) acknowledgeAll(session probe.Session) {
	db, id := m.OpenStore(), got(store.ParseSessionID(session.ID))(m.b)
	var stamps []store.Stamp
	for _, entry := range got(db.Mailbox(m.b.Context(), id, store.WholeMailbox, 1<<30))(m.b) {
		stamps = append(stamps, entry.Stamp)
	}
	rig.Must(m.b, db.Ack(m.b.Context(), id, stamps))
}

// logIn times a login up to the end of its backlog, which it counts without parsing, so as not to be what is measured.
func (m *measured) logIn(session probe.Session) (events int, took time.Duration) {
	ctx := m.b.Context()
	ws, _, err := websocket.Dial(ctx, m.Direct(), nil) //nolint:bodyclose // the library closes it
	rig.Must(m.b, err)
	defer func() { _ = ws.CloseNow() }()
	call := func(r probe.Request) probe.Object {
		rig.Must(m.b, ws.Write(ctx, websocket.MessageText, got(r.Encode("r"))(m.b)))
		_, reply, err := ws.Read(ctx)
		rig.Must(m.b, err)
		return got(probe.ParseObject(reply))(m.b)
	}
	nonce := call(probe.Request{Op: "SessionChallenge", Payload: probe.Object{"sessionId": session.ID}}).Object("payload").Text("nonce")
	login, started := session.Login(nonce, nil), time.Now()
	if reply := call(login); !reply.Bool("ok") {
		m.b.Fatal(reply)
	}
	for frame := new(bytes.Buffer); ; events++ {
		_, reader, err := ws.Reader(ctx)
		rig.Must(m.b, err)
		frame.Reset()
		if got(frame.ReadFrom(reader))(m.b); bytes.Contains(frame.Bytes(), []byte("BacklogDrained")) {
			return events, time.Since(started)
		}
	}
}
