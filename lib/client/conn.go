package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	dialTimeout  = 10 * time.Second
	replyTimeout = 30 * time.Second
	// A Ping also makes the server send again what it failed to deliver live.
	pingInterval = 30 * time.Second
	// silenceLimit ends a connection that has not even answered its pings.
	silenceLimit = pingInterval + replyTimeout
)

// conn is one WebSocket, with any number of requests in flight.
type conn struct {
	server string // as dialled
	info   wire.ServerInfo
	socket *websocket.Conn
	// events is nil on a connection that ignores them. While it is full, nothing is read.
	events chan wire.Frame

	life    context.Context // its cause says why the connection ended
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	lastID  atomic.Uint64
	waiting sync.Map // requestId -> chan wire.Frame
}

func (c *Client) dial(ctx context.Context, server string, events chan wire.Frame) (*conn, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	//nolint:bodyclose // The library owns the body.
	socket, _, err := websocket.Dial(dialCtx, server, &websocket.DialOptions{HTTPClient: c.options.HTTPClient})
	if err != nil {
		return nil, unreachable(server, err)
	}
	socket.SetReadLimit(wire.MaxRequestSize)
	cn := &conn{server: server, socket: socket, events: events}
	cn.life, cn.end = context.WithCancelCause(context.Background())
	cn.workers.Go(cn.read)
	cn.workers.Go(cn.ping)
	if err := cn.call(ctx, wire.OpGetServerInfo, wire.Empty{}, &cn.info); err != nil {
		cn.close()
		return nil, err
	}
	return cn, nil
}

// unreachable keeps only the innermost cause of a failed HTTP request, whose URL may be signed.
func unreachable(server string, cause error) error {
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err
	}
	return fmt.Errorf("%w %s: %w", ErrUnreachable, server, cause)
}

func (cn *conn) close() {
	cn.end(unreachable(cn.server, errors.New("the connection was closed")))
	_ = cn.socket.CloseNow()
	cn.workers.Wait()
}

// isOlderServer reports whether the server lacks this project's additions to the protocol.
func (cn *conn) isOlderServer() bool { return cn.info.HTTPURL == "" }

func (cn *conn) httpURL() string {
	return strings.TrimSuffix(cmp.Or(cn.info.HTTPURL, wire.HTTPURL(cn.server)), "/")
}

func (cn *conn) read() {
	for {
		ctx, cancel := context.WithTimeout(cn.life, silenceLimit)
		_, data, err := cn.socket.Read(ctx)
		cancel()
		if err != nil {
			cn.end(unreachable(cn.server, err))
			return
		}
		var frame wire.Frame
		if json.Unmarshal(data, &frame) != nil || frame.Status == 0 {
			// API Gateway sends such a notice when a function dies, and does not say which request is lost.
			cn.end(unreachable(cn.server, fmt.Errorf("it answered %.120q", data)))
			return
		}
		if !frame.Event {
			if answer, ok := cn.waiting.LoadAndDelete(frame.RequestID); ok {
				answer.(chan wire.Frame) <- frame
			}
		} else if cn.events != nil {
			select {
			case cn.events <- frame:
			case <-cn.life.Done():
			}
		}
	}
}

func (cn *conn) ping() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-cn.life.Done():
			return
		case <-ticker.C:
			// It is read that notices a missing answer.
			_ = cn.call(cn.life, wire.OpPing, wire.Empty{}, nil)
		}
	}
}

// call sends one request and decodes its reply's payload into reply, unless that is nil.
func (cn *conn) call(ctx context.Context, op string, payload, reply any) error {
	id := "go-" + strconv.FormatUint(cn.lastID.Add(1), 10)
	request, err := json.Marshal(wire.Request{Op: op, RequestID: id, Payload: payload})
	if err != nil {
		return err
	}
	answer := make(chan wire.Frame, 1)
	cn.waiting.Store(id, answer)
	defer cn.waiting.Delete(id)
	// The library closes a socket whose write is cancelled, so one caller's ctx is not used here.
	timely, cancel := context.WithTimeout(cn.life, replyTimeout)
	defer cancel()
	if err := cn.socket.Write(timely, websocket.MessageText, request); err != nil {
		cn.end(unreachable(cn.server, err))
	}
	select {
	case frame := <-answer:
		return decodeReply(frame, reply)
	case <-ctx.Done():
		return ctx.Err()
	case <-timely.Done():
	}
	select {
	case frame := <-answer: // The server answered, then closed.
		return decodeReply(frame, reply)
	default:
		return cmp.Or(context.Cause(cn.life), unreachable(cn.server, fmt.Errorf("no answer to %s in %s", op, replyTimeout)))
	}
}

func decodeReply(frame wire.Frame, reply any) error {
	if err := frame.Err(); err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(frame.Payload, reply); err != nil {
		return fmt.Errorf("the server's answer to %s is malformed: %w", frame.Op, err)
	}
	return nil
}
