package wsclient

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// slowestLink is the rate, in bytes a second, at which a request is given time to get to the server.
	slowestLink = 4 << 10
	// throttleWait is how long to back off when API Gateway throttles, since it names no time.
	throttleWait = time.Second
	// toldID is the requestId of every request that waits for no reply.
	toldID = "told"
)

// DoubtFor is how long after [Conn.Tell] its request may still be reported lost. API Gateway gives one 29 seconds.
const DoubtFor = 30 * time.Second

// ErrNoReply says that one request will get no reply, although its connection lives on.
var ErrNoReply = errors.New("the request got no reply")

// pending holds the requests that wait for a reply, and decides when one has waited in vain.
type pending struct {
	mu       sync.Mutex
	lastID   uint64
	requests map[uint64]*request
	// lost counts the requests that the gateway has said it dropped, without saying which.
	lost    int
	lostErr error
	// lastTold is when the last request went out that waits for no reply.
	lastTold time.Time
	// quietSince is when a byte last came, or when the first of the requests began to wait.
	quietSince time.Time
	// paused says that the reader is busy with an event, so that any silence is our own doing.
	paused bool
}

type request struct {
	size   int
	answer chan<- answer
	// overtaken is when a later request was first answered. From then on a slow link is no excuse.
	overtaken time.Time
}

func requestID(id uint64) string { return strconv.FormatUint(id, 10) }

func (p *pending) nextID() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	return p.lastID
}

func (p *pending) add(id uint64, size int, to chan<- answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.requests) == 0 {
		p.requests, p.quietSince, p.lost = map[uint64]*request{}, time.Now(), 0
	}
	p.requests[id] = &request{size: size, answer: to}
}

func (p *pending) told() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastTold = time.Now()
}

func (p *pending) heard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quietSince = time.Now()
}

func (p *pending) setReading(reading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, r := range p.requests {
		if reading && !r.overtaken.IsZero() {
			r.overtaken = r.overtaken.Add(now.Sub(p.quietSince))
		}
	}
	p.paused, p.quietSince = !reading, now
}

// answer hands a reply to its request. One that nobody waits for is dropped.
func (p *pending) answer(frame wire.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, err := strconv.ParseUint(frame.RequestID, 10, 64)
	if err != nil || p.requests[id] == nil {
		return
	}
	p.finish(id, answer{frame: frame})
	for earlier, r := range p.requests {
		if earlier < id && r.overtaken.IsZero() {
			r.overtaken = time.Now()
		}
	}
	p.failLost()
}

func (p *pending) fail(id uint64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finish(id, answer{err: err})
}

// lostByGateway takes the frame with no op that API Gateway sends in place of a reply,
// when it throttles a request or the function dies.
func (p *pending) lostByGateway(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	mayBeATold := time.Since(p.lastTold) < DoubtFor // The requests that wait may then all have run.
	switch {
	case mayBeATold || !strings.EqualFold(message, "Too Many Requests"):
		p.lostErr = fmt.Errorf("%w: the server's gateway said %.80q", ErrNoReply, message)
	case p.lost == 0: // A refusal says that the request did not run, so it must not stand for one that may have.
		p.lostErr = wire.RateLimited(throttleWait, "the server's gateway said %q", message)
	}
	p.lost++
	p.failLost()
}

// failLost fails the lost requests as soon as it is known which they are: when no others are left.
func (p *pending) failLost() {
	if p.lost < len(p.requests) {
		return
	}
	for id := range p.requests {
		p.finish(id, answer{err: p.lostErr})
	}
}

// expire fails the requests that were overtaken too long ago, and reports whether the whole connection is silent.
func (p *pending) expire(timeout time.Duration) (silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused {
		return false
	}
	unanswered := 0
	for id, r := range p.requests {
		switch {
		case r.overtaken.IsZero() || time.Since(r.overtaken) < timeout:
			unanswered += r.size
		case p.lost > 0:
			p.lost--
			p.finish(id, answer{err: p.lostErr})
		default:
			p.finish(id, answer{err: fmt.Errorf("%w within %v", ErrNoReply, timeout)})
		}
	}
	// A request's own progress cannot be seen, as the system buffers it. So the first gets the time that a slow link needs.
	sending := time.Duration(min(unanswered, wire.MaxRequestSize)/slowestLink) * time.Second
	return unanswered > 0 && time.Since(p.quietSince) > timeout+sending
}

func (p *pending) finish(id uint64, with answer) {
	if r := p.requests[id]; r != nil {
		r.answer <- with
		delete(p.requests, id)
	}
}
