package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	// fragmentSize keeps each WebSocket frame under API Gateway's 32 KB.
	fragmentSize = 30_000
	maxFrameRead = 1 << 20
)

// ErrUnreachable is wrapped by the error of a failed Dial.
var ErrUnreachable = errors.New("cannot reach")

// Conn is one WebSocket connection. It is safe for concurrent use.
type Conn struct {
	socket  *websocket.Conn
	onEvent func(Frame)
	takeRaw atomic.Pointer[func([]byte) error]
	lastID  atomic.Uint64
	done    chan struct{}
	err     error // why it ended; set before done is closed

	mu      sync.Mutex
	waiting map[string]chan Frame
	events  []Frame
	more    chan struct{} // closed, and replaced, when events grows
}

// Dial connects to a ws:// or wss:// URL. Events wait, without limit, for Next.
func Dial(ctx context.Context, url string) (*Conn, error) { return DialFunc(ctx, url, nil) }

// DialFunc is Dial with each event passed to onEvent instead. The socket is not
// read while onEvent runs, which is how a test plays a slow or stalled reader.
func DialFunc(ctx context.Context, url string, onEvent func(Frame)) (*Conn, error) {
	socket, _, err := websocket.Dial(ctx, url, nil) //nolint:bodyclose // Dial closes it
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrUnreachable, url, err)
	}
	socket.SetReadLimit(maxFrameRead)
	c := &Conn{
		socket: socket, onEvent: onEvent, done: make(chan struct{}),
		waiting: map[string]chan Frame{}, more: make(chan struct{}),
	}
	go func() {
		c.err = fmt.Errorf("the connection ended: %w", c.read())
		_ = socket.CloseNow()
		close(c.done)
	}()
	return c, nil
}

// Close drops the connection with no closing handshake, and waits for onEvent to return.
func (c *Conn) Close() {
	_ = c.socket.CloseNow()
	<-c.done
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the connection ended, or is nil while it lives. websocket.CloseStatus gives its code.
func (c *Conn) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// read sorts frames until the socket fails. A reply that answers no request ends the connection.
func (c *Conn) read() error {
	for order := 1; ; order++ {
		kind, text, err := c.socket.Read(context.Background())
		if err != nil {
			return err
		}
		if kind != websocket.MessageText {
			return errors.New("the server sent a binary frame")
		}
		if take := c.takeRaw.Load(); take != nil {
			if err := (*take)(text); err != nil {
				return err
			}
			continue
		}
		frame, err := ParseFrame(text)
		if err != nil {
			return err
		}
		frame.Order = order
		if frame.Whole.Bool("event") {
			c.takeEvent(frame)
		} else if !c.takeReply(frame) {
			return fmt.Errorf("no request waits for the reply %.200q", text)
		}
	}
}

// ReadRaw passes every later frame to take, unparsed, and ends the connection if take fails. It is for
// a benchmark, whose client would otherwise take as much of the machine as the server. Use it with Write.
func (c *Conn) ReadRaw(take func(text []byte) error) { c.takeRaw.Store(&take) }

func (c *Conn) takeEvent(event Frame) {
	if c.onEvent != nil {
		c.onEvent(event)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, event)
	close(c.more)
	c.more = make(chan struct{})
}

func (c *Conn) takeReply(reply Frame) bool {
	id := reply.Whole.Text("requestId")
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter, ok := c.waiting[id]
	if ok {
		delete(c.waiting, id)
		waiter <- reply
	}
	return ok
}

// Do sends a request and returns its reply's payload. A reply other than 200 is a *Refusal.
func (c *Conn) Do(ctx context.Context, r Request) (Object, error) {
	reply, err := c.Call(ctx, r)
	if err != nil {
		return nil, err
	}
	return reply.Payload, reply.Err()
}

// Call sends a request and returns its reply. A refusal is no error.
func (c *Conn) Call(ctx context.Context, r Request) (Frame, error) {
	id := "p" + strconv.FormatUint(c.lastID.Add(1), 10)
	text, err := r.Encode(id)
	if err != nil {
		return Frame{}, err
	}
	return c.Exchange(ctx, id, text)
}

// Exchange sends any text and returns the reply with this requestId, which is
// empty if the server will find none in the text.
func (c *Conn) Exchange(ctx context.Context, requestID string, text []byte) (Frame, error) {
	waiter := make(chan Frame, 1)
	c.mu.Lock()
	c.waiting[requestID] = waiter
	c.mu.Unlock()
	if err := c.Write(ctx, text); err != nil {
		// If the reader has ended the connection, it knows why.
		select {
		case <-c.done:
			return Frame{}, cmp.Or(context.Cause(ctx), c.err)
		case <-time.After(time.Second):
			return Frame{}, cmp.Or(context.Cause(ctx), err)
		}
	}
	select {
	case reply := <-waiter:
		return reply, nil
	case <-ctx.Done():
		return Frame{}, fmt.Errorf("waiting for a reply: %w", context.Cause(ctx))
	case <-c.done:
		if len(waiter) > 0 {
			return <-waiter, nil
		}
		return Frame{}, c.err
	}
}

// Write sends any text, and waits for no reply.
func (c *Conn) Write(ctx context.Context, text []byte) error {
	if len(text) <= fragmentSize {
		return c.socket.Write(ctx, websocket.MessageText, text)
	}
	w, err := c.socket.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	for fragment := range slices.Chunk(text, fragmentSize) {
		if _, err := w.Write(fragment); err != nil {
			return err
		}
	}
	return w.Close()
}

// Next takes the oldest event that match accepts (nil: any), and waits for one if it must.
// Other events stay for later calls. match must not use the connection.
func (c *Conn) Next(ctx context.Context, match func(Frame) bool) (Frame, error) {
	for {
		ended := c.Err()
		event, more := c.take(match)
		switch {
		case more == nil:
			return event, nil
		case ended != nil:
			return Frame{}, ended
		}
		select {
		case <-more:
		case <-c.done:
		case <-ctx.Done():
			return Frame{}, fmt.Errorf("waiting for an event: %w", context.Cause(ctx))
		}
	}
}

// take returns a matching event, or else a channel that is closed by the next one.
func (c *Conn) take(match func(Frame) bool) (Frame, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, event := range c.events {
		if match == nil || match(event) {
			copy(c.events[1:], c.events[:i])
			c.events = c.events[1:]
			return event, nil
		}
	}
	return Frame{}, c.more
}

// Arrival waits for a SignedMessageArrived, live or from the backlog, that carries exactly this block.
func (c *Conn) Arrival(ctx context.Context, block []byte) (Frame, error) {
	blob := Base64(block)
	return c.Next(ctx, func(f Frame) bool { return f.Op == "SignedMessageArrived" && f.Payload.Text("blobB64") == blob })
}

// Backlog takes the events of a login's backlog, up to BacklogDrained. Live events stay.
func (c *Conn) Backlog(ctx context.Context) ([]Frame, error) {
	var backlog []Frame
	for {
		event, err := c.Next(ctx, func(f Frame) bool { return f.Op == "BacklogDrained" || f.Payload.Bool("backlog") })
		if err != nil || event.Op == "BacklogDrained" {
			return backlog, err
		}
		backlog = append(backlog, event)
	}
}
