package localstack_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

const (
	writers = 4
	// attemptTime is how long an actor waits before it takes a request or a login for lost.
	attemptTime = 20 * time.Second
)

// world is the clients of TestFaults, who try again whatever fails.
type world struct {
	*stack
	accepted atomic.Int64
	// buried holds, for each block that is deleted, when its deletion was first accepted.
	buried sync.Map
}

// play has writers share the steps while the devices come and go.
func (w *world) play(steps []step, devices []*device) {
	ctx, stop := context.WithCancel(w.ctx)
	var visiting, writing sync.WaitGroup
	for _, d := range devices {
		visiting.Go(func() {
			for ctx.Err() == nil {
				_ = d.visit(ctx, time.Second) // faults cut most visits short
			}
		})
	}
	var next atomic.Int64
	for n := range writers {
		writing.Go(func() {
			wr := &writer{world: w, overSocket: n%2 == 0}
			defer wr.hangUp()
			for i := next.Add(1) - 1; i < int64(len(steps)); i = next.Add(1) - 1 {
				if err := wr.take(steps[i]); err != nil {
					w.t.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
	stop()
	visiting.Wait()
}

type writer struct {
	*world
	overSocket bool
	conn       *probe.Conn
}

// take submits a step, and then tries to bring back what it deleted.
func (w *writer) take(s step) error {
	if _, err := w.submit(s.request); err != nil {
		return err
	}
	for _, t := range s.ends {
		for _, m := range t.versions {
			w.buried.LoadOrStore(string(m.Incoming()), time.Now())
			w.buried.LoadOrStore(string(m.Outgoing()), time.Now())
		}
		reply, err := w.submit(t.last().Edit("back from the dead").Pair())
		if err != nil || reply.Bool("applied") {
			return cmp.Or(err, fmt.Errorf("an edit of the deleted %s was applied", t.last().BaseKey()))
		}
	}
	return nil
}

// submit repeats a request until it gets 200. A fault may never show as the client's mistake.
func (w *writer) submit(request probe.Request) (probe.Object, error) {
	for {
		reply, err := w.attempt(request)
		switch {
		case err == nil && reply.Status == 200:
			w.accepted.Add(1)
			return reply.Payload, nil
		case err == nil && reply.Status < 500:
			return nil, reply.Err()
		case w.ctx.Err() != nil:
			return nil, errors.Join(w.ctx.Err(), err)
		}
		w.hangUp()
	}
}

func (w *writer) attempt(request probe.Request) (_ probe.Frame, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, attemptTime)
	defer cancel()
	if !w.overSocket {
		return w.http.Call(ctx, request)
	}
	if w.conn == nil {
		if w.conn, err = probe.Dial(ctx, w.URL()); err != nil {
			return probe.Frame{}, err
		}
	}
	return w.conn.Call(ctx, request)
}

func (w *writer) hangUp() {
	if w.conn != nil {
		w.conn.Close()
		w.conn = nil
	}
}

// device keeps every block that it was ever sent, and acknowledges each.
type device struct {
	*world
	session  probe.Session
	received tape[string]
}

func (w *world) newDevice(u probe.User) *device {
	conn := rig.Dial(w.t, w.URL())
	defer conn.Close()
	return &device{world: w, session: conn.NewSession(u)}
}

// visit logs in, takes the backlog, and stays a while for live events.
func (d *device) visit(ctx context.Context, stay time.Duration) error {
	if stay > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, attemptTime)
		defer cancel()
	}
	began := time.Now()
	conn, err := probe.Dial(ctx, d.URL())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Resume(ctx, d.session); err != nil {
		return err
	}
	for {
		event, err := conn.Next(ctx, nil)
		switch {
		case err != nil:
			return err
		case event.Op == "BacklogDrained" && stay == 0:
			return nil
		case event.Op == "BacklogDrained":
			defer time.AfterFunc(stay, conn.Close).Stop()
			continue
		}
		block := string(event.Payload.Bytes("blobB64"))
		d.received.add(block)
		if at, ok := d.buried.Load(block); ok && at.(time.Time).Before(began) && event.Payload.Bool("backlog") {
			d.t.Errorf("a login after its deletion was sent %s", rig.Describe([]byte(block)))
		}
		if _, err := conn.Do(ctx, probe.Ack(event)); err != nil {
			return err
		}
	}
}
