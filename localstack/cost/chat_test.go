package cost

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/localstack"
)

const (
	// BodySize is the size of each copy's body in the messages that are measured.
	BodySize = 200
	// AckBatch is the most acks that one request takes.
	AckBatch = 100

	firstHold   = 150 * time.Millisecond
	longestHold = 2400 * time.Millisecond
)

// Chat is two users with raw clients on a metered stack, each connected from one device at first.
type Chat struct {
	stack              *localstack.Stack
	meter              *Meter
	sender, recipient  probe.User
	sending, receiving *probe.Conn
	conns              []*probe.Conn
}

// NewChat registers the users.
func NewChat(ctx context.Context, stack *localstack.Stack, meter *Meter) (*Chat, error) {
	c := &Chat{stack: stack, meter: meter, sender: probe.NewUser("alice"), recipient: probe.NewUser("bob")}
	for _, u := range []probe.User{c.sender, c.recipient} {
		reply, err := probe.HTTP(stack.HTTPURL()).Call(ctx, u.Add())
		if err := cmp.Or(err, reply.Err()); err != nil {
			return nil, err
		}
	}
	if err := c.AddDevices(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.sending, c.receiving = c.conns[0], c.conns[1]
	return c, nil
}

// AddDevices connects one more device of each user.
func (c *Chat) AddDevices(ctx context.Context) error {
	for _, u := range []probe.User{c.sender, c.recipient} {
		conn, err := probe.Dial(ctx, c.stack.URL())
		if err != nil {
			return err
		}
		c.conns = append(c.conns, conn)
		if _, err = conn.LogIn(ctx, u); err == nil {
			_, err = conn.Backlog(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close drops the connections.
func (c *Chat) Close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

// Send sends n new pairs, one after the other, and returns the events of the recipient's first device.
func (c *Chat) Send(ctx context.Context, n int) (arrivals []probe.Frame, err error) {
	for range n {
		m := probe.NewMessage(c.sender, c.recipient, strings.Repeat("x", BodySize))
		if _, err := c.sending.Do(ctx, m.Pair()); err != nil {
			return nil, err
		}
		arrival, err := c.receiving.Arrival(ctx, m.Incoming())
		if err != nil {
			return nil, err
		}
		arrivals = append(arrivals, arrival)
	}
	return arrivals, nil
}

// MeasureSend measures a new pair on a warm function, up to its events.
func (c *Chat) MeasureSend(ctx context.Context) (Usage, error) {
	return c.measure(ctx, func() error {
		_, err := c.Send(ctx, 1)
		return err
	})
}

// measure holds calls longer and longer until two runs agree. A busy machine can
// make parallel calls look sequential, but never the reverse.
func (c *Chat) measure(ctx context.Context, step func() error) (Usage, error) {
	var last Usage
	if _, err := c.meter.Measure(ctx, c.stack, 0, step); err != nil { // warms the instance that the rest will use
		return last, err
	}
	for hold := firstHold; hold <= longestHold; hold *= 2 {
		u, err := c.meter.Measure(ctx, c.stack, hold, step)
		if err != nil || reflect.DeepEqual(u, last) {
			return u, err
		}
		last = u
	}
	return last, errors.New("no two measurements agreed; try again when the machine is less busy")
}
