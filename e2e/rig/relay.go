package rig

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Link is the quality of a relay's connections. The zero Link is as good as loopback.
type Link struct {
	// Delay is added in each direction, so a round trip takes twice as long.
	Delay time.Duration
	// BytesPerSecond limits each direction of each connection. 200 kbit/s is 25_000.
	BytesPerSecond int
}

// Relay passes TCP connections on to a server, and is that server's public address. The test
// holds the port throughout, so a server keeps its name across restarts and no other program can take it.
type Relay struct {
	// Dials counts connections, whether or not they were passed on.
	// Sent counts the bytes that went to the server, and Received those that came back.
	Dials, Sent, Received atomic.Int64

	address  string
	cutAfter atomic.Int64
	cutEvery atomic.Int64

	mu      sync.Mutex
	target  string
	link    Link
	stalled bool
	open    map[*relayed]bool
}

// relayed is one connection. Its context ends when it is cut.
type relayed struct {
	ctx       context.Context
	cut       context.CancelFunc
	abandoned atomic.Bool
}

// StartRelay returns a relay that drops every connection until PointAt gives it a target.
func StartRelay(t testing.TB) *Relay { return StartRelayAt(t, "127.0.0.1:0") }

// StartRelayAt is StartRelay for an address that a fixture names. It waits while another test has it.
func StartRelayAt(t testing.TB, address string) *Relay {
	t.Helper()
	var listener net.Listener
	Eventually(t, address+" is free", func() bool {
		var err error
		listener, err = net.Listen("tcp", address)
		return err == nil
	})
	r := &Relay{address: listener.Addr().String(), open: map[*relayed]bool{}}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.Dials.Add(1)
			running.Go(func() { r.pass(ctx, conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		stop()
		running.Wait()
	})
	return r
}

// Address returns the relay's host and port.
func (r *Relay) Address() string { return r.address }

// URL returns the WebSocket URL of the server behind the relay.
func (r *Relay) URL() string { return "ws://" + r.address + "/ws" }

// PointAt sets the host and port where new connections go. With "" they are dropped.
func (r *Relay) PointAt(target string) { r.locked(func() { r.target = target }) }

// Target returns what PointAt has set.
func (r *Relay) Target() (target string) {
	r.locked(func() { target = r.target })
	return target
}

// SetLink applies to open connections and new ones.
func (r *Relay) SetLink(link Link) { r.locked(func() { r.link = link }) }

// Stall holds back all bytes, of new connections too, until Resume. Nothing is lost or closed.
func (r *Relay) Stall() { r.locked(func() { r.stalled = true }) }

// Resume ends a stall.
func (r *Relay) Resume() { r.locked(func() { r.stalled = false }) }

// Abandon makes the open connections half-open, as a phone's are when it loses
// its network: neither end hears of the other again. New connections work.
func (r *Relay) Abandon() { r.eachOpen(func(c *relayed) { c.abandoned.Store(true) }) }

// Cut closes the open connections, and loses what is on its way. New connections work.
func (r *Relay) Cut() { r.eachOpen(func(c *relayed) { c.cut() }) }

// CutAfter calls Cut once, when about n more bytes have passed in both directions together.
func (r *Relay) CutAfter(n int64) { r.cutAfter.Store(n) }

// CutEvery is CutAfter over and over. With 0 it stops.
func (r *Relay) CutEvery(n int64) {
	r.cutEvery.Store(n)
	r.cutAfter.Store(n)
}

func (r *Relay) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *Relay) eachOpen(do func(*relayed)) {
	r.locked(func() {
		for c := range r.open {
			do(c)
		}
	})
}

func (r *Relay) pass(ctx context.Context, client net.Conn) {
	defer client.Close()
	c := &relayed{}
	c.ctx, c.cut = context.WithCancel(ctx)
	defer c.cut()
	// The lock is held while dialling, because once PointAt returns the old target's port may be another program's.
	var server net.Conn
	r.locked(func() {
		if r.target != "" {
			server, _ = net.Dial("tcp", r.target)
		}
		r.open[c] = true
	})
	defer r.locked(func() { delete(r.open, c) })
	if server == nil {
		return
	}
	var running sync.WaitGroup
	for _, way := range []struct {
		from, to net.Conn
		count    *atomic.Int64
	}{{client, server, &r.Sent}, {server, client, &r.Received}} {
		underWay := make(chan chunk, 64)
		running.Go(func() { r.read(c, way.from, underWay) })
		running.Go(func() { r.write(c, underWay, way.to, way.count) })
	}
	<-c.ctx.Done()
	_, _ = client.Close(), server.Close()
	running.Wait()
}

// chunk is bytes on their way. One with none is the end of the stream.
type chunk struct {
	bytes   []byte
	arrives time.Time
}

// read takes bytes no faster than the link carries them, so that their sender feels the limit.
func (r *Relay) read(c *relayed, from net.Conn, underWay chan<- chunk) {
	buffer := make([]byte, 32<<10)
	for n := -1; n != 0; {
		var link Link
		r.locked(func() { link = r.link })
		size := len(buffer)
		if link.BytesPerSecond > 0 {
			size = min(size, link.BytesPerSecond/20+1)
		}
		n, _ = from.Read(buffer[:size])
		r.locked(func() { link = r.link }) // it may have changed during the wait
		if link.BytesPerSecond > 0 {
			c.sleep(time.Duration(n) * time.Second / time.Duration(link.BytesPerSecond))
		}
		select {
		case underWay <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(link.Delay)}:
		case <-c.ctx.Done():
			return
		}
	}
}

func (r *Relay) write(c *relayed, underWay <-chan chunk, to net.Conn, count *atomic.Int64) {
	for {
		select {
		case <-c.ctx.Done():
			return
		case next := <-underWay:
			c.sleep(time.Until(next.arrives))
			for r.holdsBack(c) && c.ctx.Err() == nil {
				c.sleep(10 * time.Millisecond)
			}
			size := int64(len(next.bytes))
			if size == 0 || c.ctx.Err() != nil {
				c.cut()
				return
			}
			if left := r.cutAfter.Add(-size); left <= 0 && left+size > 0 {
				r.Cut()
				r.cutAfter.Store(r.cutEvery.Load())
				return
			}
			count.Add(size)
			// After a failed write the other direction ends the connection, once it has passed on what it holds.
			_, _ = to.Write(next.bytes)
		}
	}
}

func (r *Relay) holdsBack(c *relayed) (stalled bool) {
	r.locked(func() { stalled = r.stalled })
	return stalled || c.abandoned.Load()
}

func (c *relayed) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}
