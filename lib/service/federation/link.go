package federation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// peerTimeout is how long a peer may take to connect, or to give its next reply.
	peerTimeout = 15 * time.Second
	// exchangeTimeout ends a batch whose replies only trickle in.
	exchangeTimeout = 2 * time.Minute
	idleTimeout     = 30 * time.Second
	maxReplySize    = 32 << 10
)

var errSilent = fmt.Errorf("the peer did not answer within %v", peerTimeout)

// link is a WebSocket to one peer.
type link struct {
	pool    *Pool
	url     string
	httpURL string // once asked for
	ws      *websocket.Conn
	idle    *time.Timer
	nextID  int

	mu      sync.Mutex
	replies chan<- wire.Frame // of the exchange that is under way
	ended   chan struct{}
	cause   error // why it ended
}

func dial(ctx context.Context, pool *Pool, url string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	ws, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: pool.client}) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, err
	}
	ws.SetReadLimit(maxReplySize)
	l := &link{pool: pool, url: url, ws: ws, ended: make(chan struct{})}
	l.idle = time.AfterFunc(idleTimeout, func() { _ = ws.CloseNow() })
	return l, nil
}

// keep puts off the idle timeout, and reports whether the link is still open.
func (l *link) keep() bool {
	select {
	case <-l.ended:
		return false
	default:
		return l.idle.Stop() && !l.idle.Reset(idleTimeout)
	}
}

func (l *link) hangUp() {
	l.idle.Stop()
	_ = l.ws.CloseNow() // fails only if it is closed already
}

// readReplies runs until the connection ends. What nobody waits for is dropped.
func (l *link) readReplies() {
	defer close(l.ended)
	defer l.hangUp()
	for {
		_, raw, err := l.ws.Read(context.Background())
		if err != nil {
			l.cause = fmt.Errorf("the connection to the peer ended: %w", err)
			return
		}
		var frame wire.Frame
		if json.Unmarshal(raw, &frame) != nil || frame.Event {
			continue
		}
		l.mu.Lock()
		select {
		case l.replies <- frame:
		default:
		}
		l.mu.Unlock()
	}
}

// Submit implements Link.
func (l *link) Submit(ctx context.Context, requests []Request) []error {
	framed := make([]wire.Request, len(requests))
	for i, r := range requests {
		framed[i] = wire.Request{Op: r.Op, Payload: r.Payload}
	}
	replies, err := l.exchange(ctx, framed)
	results := slices.Repeat([]error{err}, len(requests))
	for i, reply := range replies {
		if reply != nil {
			results[i] = reply.Err()
		}
	}
	return results
}

// exchange returns the replies that came, and why the others did not.
func (l *link) exchange(ctx context.Context, requests []wire.Request) ([]*wire.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	l.idle.Stop()
	incoming := make(chan wire.Frame, 2*len(requests))
	l.expect(incoming)
	defer l.expect(nil)

	firstID := l.nextID
	l.nextID += len(requests)
	var writing sync.WaitGroup
	writing.Go(func() {
		for i, r := range requests {
			r.RequestID = strconv.Itoa(firstID + i)
			if l.write(ctx, r) != nil {
				return // the reader learns why
			}
		}
	})
	replies := make([]*wire.Frame, len(requests))
	err := l.collect(ctx, incoming, firstID, replies)
	if err != nil {
		l.hangUp()
	}
	writing.Wait()
	if err == nil {
		l.idle.Reset(idleTimeout)
	}
	return replies, err
}

func (l *link) expect(replies chan<- wire.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replies = replies
}

func (l *link) collect(ctx context.Context, incoming <-chan wire.Frame, firstID int, replies []*wire.Frame) error {
	silence := time.NewTimer(peerTimeout)
	defer silence.Stop()
	var notice string
	for awaited := len(replies); slices.Contains(replies, nil); {
		if awaited <= 0 {
			return fmt.Errorf("the peer's gateway said %q", notice)
		}
		select {
		case frame := <-incoming:
			id, err := strconv.Atoi(frame.RequestID)
			if i := id - firstID; err == nil && i >= 0 && i < len(replies) && replies[i] == nil {
				replies[i] = &frame
				awaited--
				silence.Reset(peerTimeout)
			} else if frame.Status == 0 { // API Gateway's, in place of the reply of a function that failed or was throttled
				notice = frame.Message
				awaited--
			}
		case <-l.ended:
			if len(incoming) == 0 {
				return l.cause
			}
		case <-silence.C:
			return errSilent
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// write sends a long request in fragments, as the peer may be behind API Gateway.
func (l *link) write(ctx context.Context, request wire.Request) error {
	raw, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if len(raw) <= wire.MaxFrameSize {
		return l.ws.Write(ctx, websocket.MessageText, raw)
	}
	w, err := l.ws.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	for fragment := range slices.Chunk(raw, wire.MaxFrameSize) {
		_, writeErr := w.Write(fragment)
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, w.Close())
}
