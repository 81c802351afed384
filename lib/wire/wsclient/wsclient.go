// Package wsclient is the calling end of the protocol's WebSocket. The SDK, the link to a peer
// and the look-up in a directory all use it. It matches replies to requests, hands on events,
// and ends a connection that has gone silent, but never one that is slow and still moving.
package wsclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/wire"
)

// ErrClosed is the Err of a connection that its owner closed.
var ErrClosed = errors.New("the connection was closed")

// Options are a connection's settings. Each has a default.
type Options struct {
	HTTPClient *http.Client
	// MaxFrameSize is the longest frame that the server may send. The default is wire.MaxRequestSize.
	MaxFrameSize int64
	// Timeout is how long the server may send nothing at all while a request waits. The default is 30 seconds.
	Timeout time.Duration
	// OnEvent gets each event, in order. Nothing is read until it returns, and that time does not
	// count as the server's silence. Its context ends with the connection. If nil, events are dropped.
	OnEvent func(context.Context, wire.Frame)
	// OnDoubt, if set, is called when a request that [Conn.Tell] sent may have failed. It must not wait.
	OnDoubt func()
}

// Conn is one WebSocket, with any number of requests in flight. It is safe for concurrent use.
type Conn struct {
	options  Options
	socket   *websocket.Conn
	requests chan []byte
	pending  pending

	life    context.Context // Its cause says why the connection ended.
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// Dial connects to a server. ctx bounds only the handshake. If the server
// answers the handshake with 429, the error is a *wire.Error.
func Dial(ctx context.Context, url string, options Options) (*Conn, error) {
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	socket, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: options.HTTPClient}) //nolint:bodyclose // The library owns the body.
	if err != nil {
		if response != nil && response.StatusCode == http.StatusTooManyRequests {
			return nil, HTTPRefusal(response)
		}
		return nil, err
	}
	socket.SetReadLimit(cmp.Or(options.MaxFrameSize, wire.MaxRequestSize))
	c := &Conn{options: options, socket: socket, requests: make(chan []byte)}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.workers.Go(func() { c.end(c.readFrames()) })
	c.workers.Go(c.writeRequests)
	c.workers.Go(c.watch)
	return c, nil
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err says why the connection ended, and is nil while it lives.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Close ends the connection at once, and waits for its goroutines. OnEvent must not call it.
func (c *Conn) Close() {
	c.end(ErrClosed)
	c.workers.Wait()
}

// Call sends a request and waits for its reply, as Start and Wait do.
func (c *Conn) Call(ctx context.Context, op string, payload, reply any) error {
	return c.Start(ctx, op, payload).Wait(ctx, reply)
}

// Tell sends a request that the server answers only to refuse it, and waits for nothing.
func (c *Conn) Tell(ctx context.Context, op string, payload any) error {
	request, err := json.Marshal(wire.Request{Op: op, RequestID: toldID, Payload: payload})
	if err != nil {
		return err
	}
	c.pending.told()
	select {
	case c.requests <- request:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return c.Err()
	}
}

// Call is a request whose reply may still be on its way.
type Call struct {
	conn   *Conn
	op     string
	answer chan answer
}

type answer struct {
	frame wire.Frame
	err   error
}

// Start sends a request without waiting for its reply, so that one goroutine can have
// many in flight, in its own order. It blocks while the link is full. Wait reports any failure.
func (c *Conn) Start(ctx context.Context, op string, payload any) *Call {
	call := &Call{conn: c, op: op, answer: make(chan answer, 1)}
	id := c.pending.nextID()
	request, err := json.Marshal(wire.Request{Op: op, RequestID: requestID(id), Payload: payload})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		call.answer <- answer{err: err}
		return call
	}
	c.pending.add(id, len(request), call.answer)
	select {
	case c.requests <- request:
	case <-ctx.Done():
		c.pending.fail(id, ctx.Err())
	case <-c.life.Done():
	}
	return call
}

// Wait decodes the reply's payload into reply, unless that is nil. It may be called once.
// A refusal is a *wire.Error. After any other error, the request may or may not have run.
func (call *Call) Wait(ctx context.Context, reply any) error {
	var got answer
	select {
	case got = <-call.answer:
	case <-ctx.Done():
		got.err = ctx.Err()
	case <-call.conn.life.Done():
		got.err = call.conn.Err()
	}
	select {
	case got = <-call.answer: // The reply came first, and then the context or the connection ended.
	default:
	}
	if got.err != nil {
		return got.err
	}
	if err := got.frame.Err(); err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(got.frame.Payload, reply); err != nil {
		return fmt.Errorf("%w to %s: %w", ErrMalformed, call.op, err)
	}
	return nil
}

// ErrMalformed says that a successful reply's payload is not what its op returns.
var ErrMalformed = errors.New("the server gave a malformed answer")

func (c *Conn) readFrames() error {
	for {
		_, message, err := c.socket.Reader(c.life)
		if err != nil {
			return fmt.Errorf("the connection ended: %w", err)
		}
		raw, err := io.ReadAll(progressReader{message, &c.pending})
		if err != nil {
			return fmt.Errorf("the connection ended: %w", err)
		}
		var frame wire.Frame
		switch err := json.Unmarshal(raw, &frame); {
		case err != nil:
			return fmt.Errorf("the server sent %.80q, which is not a frame", raw)
		case frame.Status == 0:
			c.pending.lostByGateway(frame.Message)
			c.doubt()
		case frame.RequestID == toldID && frame.Err() != nil:
			c.doubt()
		case !frame.Event:
			c.pending.answer(frame)
		case c.options.OnEvent != nil:
			c.pending.setReading(false)
			c.options.OnEvent(c.life, frame)
			c.pending.setReading(true)
		}
	}
}

func (c *Conn) doubt() {
	if c.options.OnDoubt != nil {
		c.options.OnDoubt()
	}
}

// progressReader reports each piece of a frame, so that a long frame on a slow link is not taken for silence.
type progressReader struct {
	io.Reader
	pending *pending
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p[:min(len(p), slowestLink)])
	r.pending.heard()
	return n, err
}

// writeRequests ends at the first failure and leaves it to the reader to say why, because replies may still be on their way.
func (c *Conn) writeRequests() {
	for {
		select {
		case request := <-c.requests:
			if c.write(request) != nil {
				return
			}
		case <-c.life.Done():
			return
		}
	}
}

// write sends a long request in fragments, because API Gateway closes a socket on a frame over 32 KB.
func (c *Conn) write(request []byte) error {
	if len(request) <= wire.MaxFrameSize {
		return c.socket.Write(c.life, websocket.MessageText, request)
	}
	w, err := c.socket.Writer(c.life, websocket.MessageText)
	if err != nil {
		return err
	}
	for fragment := range slices.Chunk(request, wire.MaxFrameSize) {
		if _, err := w.Write(fragment); err != nil {
			return err
		}
	}
	return w.Close()
}

// watch ends the connection if the server falls silent, and closes the socket once it has ended for any reason.
func (c *Conn) watch() {
	defer func() { _ = c.socket.CloseNow() }() // It fails only if the socket is closed already.
	ticker := time.NewTicker(c.options.Timeout / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if c.pending.expire(c.options.Timeout) {
				c.end(fmt.Errorf("the server sent nothing for %v", c.options.Timeout))
			}
		case <-c.life.Done():
			return
		}
	}
}
