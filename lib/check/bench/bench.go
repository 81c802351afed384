// Package bench puts a server under load and measures it. Each connection is a fresh
// user who sends to the next one. All pairs are signed before the clock starts.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	// maxMemory bounds the signed requests, which are all held at once.
	maxMemory = 2 << 30
	// requestOverhead is about what a request holds beside its two bodies.
	requestOverhead = 600
	maxConnections  = 10_000
	// loginsAtOnce keeps the set-up from being a load test of its own.
	loginsAtOnce = 8
	// patience is how long a run may go with no reply and no delivery.
	patience = time.Minute
)

// Options describes a run.
type Options struct {
	// URL is the server's WebSocket URL.
	URL string
	// Invite is the code with which the users register on a closed server.
	Invite      string
	Connections int
	// Count is the number of pairs, over all connections.
	Count    int
	BodySize int
	// Rate is the pairs a second to offer. At 0 each connection sends as soon as it has its last reply.
	Rate float64
}

// Validate names the first option that is out of range.
func (o Options) Validate() error {
	switch {
	case o.Connections < 1 || o.Connections > maxConnections:
		return fmt.Errorf("the number of connections must be 1 to %d", maxConnections)
	case o.BodySize < 1 || o.BodySize > envelope.MaxBodySize:
		return fmt.Errorf("the body size must be 1 to %d bytes", envelope.MaxBodySize)
	case o.Rate != 0 && !(o.Rate >= 0.01 && o.Rate <= 1e9):
		return errors.New("the rate must be 0.01 to 1e9 pairs a second, or 0 for as fast as replies come")
	}
	if most := maxMemory / (requestOverhead + 3*o.BodySize); o.Count < 1 || o.Count > most {
		return fmt.Errorf("the count must be 1 to %d at this body size, since all pairs are held in memory", most)
	}
	return nil
}

// Load is a run that is ready to start.
type Load struct {
	options Options
	// conns are the senders, and after a lone sender its recipient.
	conns []*probe.Conn
	pairs []pair
	// epoch is the zero of the times in pairs.
	epoch time.Time

	replies, deliveries atomic.Int64
}

// pair is one request and its times. Its index is its nonce and its requestId.
type pair struct {
	request       []byte
	sent, replied time.Duration
	delivered     atomic.Int64 // a time.Duration; 0 until it is
}

// Prepare registers the users, logs them in and signs every pair. Close the result.
func Prepare(ctx context.Context, o Options) (*Load, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	l := &Load{options: o, pairs: make([]pair, o.Count), epoch: time.Now()}
	users := make([]probe.User, max(o.Connections, 2))
	for i := range users {
		users[i] = probe.NewUser("bench-")
	}
	l.conns = make([]*probe.Conn, len(users))

	// Signing comes first, so that no connection sits idle while it lasts.
	err := forEach(ctx, o.Connections, func(ctx context.Context, i int) error {
		return l.sign(ctx, i, users[i], users[(i+1)%len(users)])
	})
	if err == nil {
		err = forEach(ctx, len(users), func(ctx context.Context, i int) (err error) {
			l.conns[i], err = l.connect(ctx, users[i])
			return err
		})
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func forEach(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(loginsAtOnce)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (l *Load) sign(ctx context.Context, sender int, from, to probe.User) (err error) {
	body := make([]byte, l.options.BodySize)
	for i := sender; i < len(l.pairs) && err == nil; i += l.options.Connections {
		_, _ = rand.Read(body) // never fails
		m := probe.NewMessage(from, to, string(body))
		m.Nonce = uint32(i)
		l.pairs[i].request, err = m.Pair().Encode(strconv.Itoa(i))
		err = errors.Join(err, ctx.Err())
	}
	return err
}

// connect registers u and logs in. A connection that it returns must be closed, even with an error.
func (l *Load) connect(ctx context.Context, u probe.User) (*probe.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	drained := make(chan struct{}, 1)
	conn, err := probe.DialFunc(ctx, l.options.URL, func(event probe.Frame) {
		if event.Op == "BacklogDrained" && len(drained) == 0 {
			drained <- struct{}{}
		}
	})
	if err != nil {
		return nil, err
	}
	add := u.Add()
	if l.options.Invite != "" {
		add = add.With(probe.Object{"invite": l.options.Invite})
	}
	if _, err := conn.Do(ctx, add); err != nil {
		return conn, err
	}
	if _, err := conn.LogIn(ctx, u); err != nil {
		return conn, err
	}
	select {
	case <-drained:
		return conn, nil
	case <-ctx.Done():
		return conn, fmt.Errorf("waiting for BacklogDrained: %w", ctx.Err())
	}
}

// Close drops the connections. The users and their messages stay on the server.
func (l *Load) Close() {
	for _, conn := range l.conns {
		if conn != nil {
			conn.Close()
		}
	}
}
