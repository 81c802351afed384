package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

// network joins the devices and the servers in memory. Nothing that it dials reaches the machine's own.
type network struct {
	mu        sync.Mutex
	random    *rand.Rand
	weather   weather
	listeners map[string]*listener // by host
	links     []*link
	// cuts counts the reasons why the first machine cannot reach the second. An empty name stands for all.
	cuts     map[[2]string]int
	machines map[string]byte
}

// weather is the chance of each small fault. Every seed has its own, since some
// bugs show only when one fault is common and the others are absent.
type weather struct {
	latency time.Duration // the most that a usual link has
	slow    float64       // a link's latency is up to two seconds
	drop    float64       // a link breaks at a write, so that a request or its reply is lost
}

// endpoint is one run of a program on a machine.
type endpoint struct {
	machine string
	address *net.TCPAddr
	dead    bool
}

// link is a connection.
type link struct {
	network        *network
	caller, callee *socket
	latency        time.Duration
	broken         bool
}

func newNetwork(random *rand.Rand) *network {
	return &network{random: random, listeners: map[string]*listener{}, cuts: map[[2]string]int{}, machines: map[string]byte{}}
}

// start returns a new program's endpoint. Each machine has an address of its own, and so its own rate limits.
func (n *network) start(machine string) *endpoint {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.machines[machine] == 0 {
		n.machines[machine] = byte(len(n.machines) + 1)
	}
	return &endpoint{machine: machine, address: &net.TCPAddr{IP: net.IPv4(192, 0, 2, n.machines[machine]), Port: 443}}
}

func (n *network) listen(at *endpoint) *listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[at.machine] = newListener(at)
	return n.listeners[at.machine]
}

// transport speaks plain HTTP also where a URL asks for TLS, which would only cost time.
func (n *network) transport(from *endpoint) *http.Transport {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		conn, err := n.dial(ctx, from, host)
		if err != nil {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
		}
		return conn, nil
	}
	return &http.Transport{DialContext: dial, DialTLSContext: dial, DisableKeepAlives: true, DisableCompression: true}
}

func (n *network) dial(ctx context.Context, from *endpoint, host string) (net.Conn, error) {
	l, to := n.connect(from, host)
	if l == nil {
		time.Sleep(time.Millisecond) // A caller that tries again at once must not stop the clock.
		return nil, syscall.ECONNREFUSED
	}
	select {
	case to.accepted <- l.callee:
		return l.caller, nil
	case <-to.closed:
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// connect returns nil if there is no way to the host.
func (n *network) connect(from *endpoint, host string) (*link, *listener) {
	n.mu.Lock()
	defer n.mu.Unlock()
	to := n.listeners[host]
	if to == nil || !n.reaches(from, to.at) {
		return nil, nil
	}
	longest := n.weather.latency
	if n.random.Float64() < n.weather.slow {
		longest = 2 * time.Second
	}
	l := &link{network: n, latency: 100*time.Microsecond + upTo(n.random, longest)}
	up, down := newStream(), newStream()
	l.caller = &socket{link: l, in: down, out: up, local: from, remote: to.at}
	l.callee = &socket{link: l, in: up, out: down, local: to.at, remote: from}
	n.links = append(n.links, l)
	return l, to
}

func (n *network) reaches(from, to *endpoint) bool {
	cuts := n.cuts[[2]string{from.machine, to.machine}] + n.cuts[[2]string{from.machine}] + n.cuts[[2]string{to.machine}]
	return cuts == 0 && !from.dead && !to.dead
}

// carries reports whether a write of that size gets through. It may break the link instead.
func (l *link) carries(size int) bool {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if size > 0 && !l.broken && n.random.Float64() < n.weather.drop {
		l.sever()
	}
	return !l.broken
}

var errReset = errors.New("connection reset by peer")

// sever lets what is on its way arrive. Both ends then learn that the link is gone, at times only much later.
func (l *link) sever() {
	l.broken = true
	for _, s := range []*socket{l.caller, l.callee} {
		delay := l.latency
		if l.network.random.Float64() < l.network.weather.slow {
			delay += upTo(l.network.random, time.Minute)
		}
		s.in.send(chunk{due: time.Now().Add(delay), end: errReset})
	}
}

// change runs do under the lock, and then severs the links that it has left with no way.
func (n *network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
	whole := n.links[:0]
	for _, l := range n.links {
		if !l.broken && !n.reaches(l.caller.local, l.callee.local) {
			l.sever()
		}
		if !l.broken {
			whole = append(whole, l)
		}
	}
	n.links = whole
}

func (n *network) kill(e *endpoint) { n.change(func() { e.dead = true }) }

// cut keeps one machine from reaching another, or with an empty name from all, until mend is called.
func (n *network) cut(from, to string) (mend func()) {
	n.change(func() { n.cuts[[2]string{from, to}]++ })
	return func() { n.change(func() { n.cuts[[2]string{from, to}]-- }) }
}

func (n *network) setWeather(w weather) { n.change(func() { n.weather = w }) }
