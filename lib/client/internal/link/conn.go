package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

const (
	dialTimeout  = 10 * time.Second
	replyTimeout = 30 * time.Second
	// usualPingInterval is for a server that names none.
	usualPingInterval = 30 * time.Second
	// maxPingInterval stays below the 10 idle minutes after which API Gateway closes a connection.
	maxPingInterval = 9 * time.Minute
	// SilenceLimit ends a backlog or a transfer that has stopped moving.
	SilenceLimit = time.Minute
	// MaxWaitingEvents is how many events a connection holds before it stops reading.
	MaxWaitingEvents = 5 * wire.MaxAcks
	// MaxFramePayload leaves room in a frame for what surrounds its blocks.
	MaxFramePayload = wire.MaxFrameSize - 200
)

// Conn is one WebSocket, with any number of requests in flight.
type Conn struct {
	// Server is the URL that was dialled.
	Server string
	Info   wire.ServerInfo
	// Session is set if the connection is logged in.
	Session Session
	// Backlog is what the login asked for.
	Backlog Backlog
	// Events and Acks are nil unless the connection receives. While Events is full, nothing is read.
	Events chan wire.Frame
	Acks   *Acker

	// greeted is what was asked along with Info, and when. The login uses each of the two answers once.
	greeted   wire.Greet
	greetedAt time.Time
	ownRecord atomic.Pointer[wire.FoundUser]
	nonce     string
	// allDelivered is the login's word that ListUndelivered has nothing.
	allDelivered atomic.Bool

	link       *Link
	socket     *wsclient.Conn
	pinging    sync.WaitGroup
	progressed atomic.Bool
}

func (l *Link) dial(ctx context.Context, server string, receives bool, greet wire.Greet) (*Conn, error) {
	cn := &Conn{Server: server, link: l}
	options := wsclient.Options{HTTPClient: l.HTTPClient, Timeout: replyTimeout}
	if receives {
		cn.Events, cn.Acks = make(chan wire.Frame, MaxWaitingEvents), newAcker(cn)
		options.OnDoubt = cn.Acks.repeat
		options.OnEvent = func(life context.Context, frame wire.Frame) {
			select {
			case cn.Events <- frame:
			case <-life.Done():
			}
		}
	}
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := wsclient.Dial(dialCtx, server, options)
	if err != nil {
		return nil, Unreachable(server, err)
	}
	cn.socket = socket
	if err := cn.greet(ctx, greet); err != nil {
		cn.Close()
		return nil, err
	}
	cn.pinging.Go(cn.keepPinging)
	return cn, nil
}

// greet learns what the server is, and its time.
func (cn *Conn) greet(ctx context.Context, greet wire.Greet) error {
	clock := &cn.link.Me.Clock
	sent := clock.Local()
	cn.greeted, cn.greetedAt = greet, time.Now()
	var greeting wire.Greeting
	if err := cn.Call(ctx, wire.OpGetServerInfo, greet, &greeting); err != nil {
		return err
	}
	cn.Info, cn.nonce = greeting.ServerInfo, greeting.Nonce
	cn.ownRecord.Store(greeting.User)
	if greeting.TS != 0 {
		clock.Learn(sent, time.UnixMilli(greeting.TS))
		return nil
	}
	if err := cn.ping(ctx); Classify(err) == Passing {
		return err
	}
	return nil
}

// TakeAllDelivered reports, once, whether the login said that none of the user's forwards has failed or is waiting.
func (cn *Conn) TakeAllDelivered() bool { return cn.allDelivered.Swap(false) }

// Close ends the connection. It may be called more than once.
func (cn *Conn) Close() {
	cn.socket.Close()
	cn.pinging.Wait()
}

// Done is closed when the connection has ended.
func (cn *Conn) Done() <-chan struct{} { return cn.socket.Done() }

// Err says why the connection has ended, and is nil while it lives.
func (cn *Conn) Err() error {
	if err := cn.socket.Err(); err != nil {
		return Unreachable(cn.Server, err)
	}
	return nil
}

// Progressed says that part of a long task got through. [Link.Reach] is then patient anew if the
// connection is lost, or a long history could never cross a bad link.
func (cn *Conn) Progressed() { cn.progressed.Store(true) }

// IsPlain reports whether this is a plain SHiNE server, with none of this project's additions to the protocol.
func (cn *Conn) IsPlain() bool { return cn.Info.HTTPURL == "" }

// NeedAdditions returns an ErrTooOld if the server is plain. task completes "too old to".
func (cn *Conn) NeedAdditions(task string) error {
	if cn.IsPlain() {
		return fmt.Errorf("%w to %s (%s)", ErrTooOld, task, cn.Server)
	}
	return nil
}

// HTTPURL returns the base of the server's HTTP routes.
func (cn *Conn) HTTPURL() string {
	return strings.TrimSuffix(cmp.Or(cn.Info.HTTPURL, wire.HTTPURL(cn.Server)), "/")
}

// BillsRequests reports whether each request costs the server's operator money, which is why it asks for few pings.
func (cn *Conn) BillsRequests() bool { return cn.pingInterval() > usualPingInterval }

func (cn *Conn) pingInterval() time.Duration {
	ms := cn.Info.PingIntervalMs
	if ms <= 0 {
		return usualPingInterval
	}
	return max(time.Second, time.Duration(min(ms, maxPingInterval.Milliseconds()))*time.Millisecond)
}

// ping sets the clock. It also makes the server send again what it failed to deliver live.
func (cn *Conn) ping(ctx context.Context) error {
	clock := &cn.link.Me.Clock
	sent := clock.Local()
	var pong wire.Pong
	if err := cn.Call(ctx, wire.OpPing, wire.Empty{}, &pong); err != nil {
		return err
	}
	clock.Learn(sent, time.UnixMilli(pong.TS))
	return nil
}

func (cn *Conn) keepPinging() {
	ticker := time.NewTicker(cn.pingInterval())
	defer ticker.Stop()
	for {
		select {
		case <-cn.Done():
			return
		case <-ticker.C:
			_ = cn.ping(context.Background()) // The socket ends itself if no answer comes.
		}
	}
}

// Call sends one request and decodes its reply's payload into reply, unless that is nil.
func (cn *Conn) Call(ctx context.Context, op string, payload, reply any) error {
	return cn.explain(ctx, cn.socket.Call(ctx, op, payload, reply))
}

// CallPatiently is Call for a step of a long task: it waits out a rate limit.
func (cn *Conn) CallPatiently(ctx context.Context, op string, payload, reply any) error {
	return WaitOutLimits(ctx, func() error { return cn.Call(ctx, op, payload, reply) })
}

// explain turns the failure of a request that got no answer into ErrUnreachable.
func (cn *Conn) explain(ctx context.Context, err error) error {
	if err == nil || Status(err) != 0 || errors.Is(err, wsclient.ErrMalformed) {
		return err
	}
	return cmp.Or(ctx.Err(), Unreachable(cn.Server, err))
}

// MayHaveRun reports whether a request that failed with err may have changed something. Only a refusal is sure not to.
func MayHaveRun(err error) bool {
	return err != nil && (Status(err) == 0 || Status(err) >= http.StatusInternalServerError)
}
