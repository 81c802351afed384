package cost

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/localstack"
)

const (
	// ReadAtOnce is how many messages one note marks as read.
	ReadAtOnce = 5
	// hold is how long each call is held back, so that those made side by side overlap.
	hold = 150 * time.Millisecond
	// settle is left after a step for any request that the client or the stream makes late.
	settle = 2 * time.Second
)

var text = strings.Repeat("x", 140)

// Steps is the usage of each thing that a running stack does often.
type Steps struct {
	Message, Read, Connect, Ping   Usage
	Pushed, Forwarded, File, Sweep Usage
	PingInterval                   time.Duration
}

// People is two users of the Go SDK on a metered stack, so what is counted is what our clients really call.
type People struct {
	stack      *localstack.Stack
	meter      *Meter
	alice, bob *person
}

type person struct {
	*client.Client
	account client.Account
	events  chan client.Event
	hangUp  func()
}

// NewPeople registers the users, and has them listen.
func NewPeople(ctx context.Context, stack *localstack.Stack, meter *Meter) (p *People, err error) {
	p = &People{stack: stack, meter: meter}
	if p.alice, err = newPerson(ctx, "alice-smith", stack.URL()); err != nil {
		return nil, err
	}
	if p.bob, err = newPerson(ctx, "bob-jones", stack.URL()); err != nil {
		p.alice.close()
		return nil, err
	}
	return p, nil
}

// Close disconnects them.
func (p *People) Close() {
	p.alice.close()
	p.bob.close()
}

func newPerson(ctx context.Context, login, url string) (p *person, err error) {
	p = &person{events: make(chan client.Event, 1000), hangUp: func() {}}
	if p.account, err = client.NewAccount(login, url); err != nil {
		return nil, err
	}
	if p.Client, err = client.New(ctx, p.account, client.Options{}); err != nil {
		return nil, err
	}
	if err = p.Register(ctx); err == nil {
		err = p.listen(ctx)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *person) close() {
	p.hangUp()
	_ = p.Close() // The stack's data is thrown away.
}

// listen returns once the backlog is in.
func (p *person) listen(ctx context.Context) error {
	listening, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	p.hangUp = func() { stop(); <-done }
	go func() {
		defer close(done)
		_ = p.Listen(listening, func(e client.Event) error { p.events <- e; return nil }) // A failure shows in next.
	}()
	_, err := p.next(ctx, func(e client.Event) bool { return e.Kind == client.EventCaughtUp })
	return err
}

func (p *person) next(ctx context.Context, match func(client.Event) bool) (client.Message, error) {
	for timeout := time.After(2 * time.Minute); ; {
		select {
		case e := <-p.events:
			if match(e) {
				return e.Message, nil
			}
		case <-timeout:
			return client.Message{}, fmt.Errorf("an event did not reach %s", p.account.Login)
		case <-ctx.Done():
			return client.Message{}, ctx.Err()
		}
	}
}

// write sends a message, and returns it as the recipient has it.
func (p *person) write(ctx context.Context, to *person, files ...fs.File) (client.Message, error) {
	sent, err := p.Send(ctx, to.account.Login, text, files...)
	if err != nil {
		return sent, err
	}
	return to.next(ctx, func(e client.Event) bool { return e.Kind == client.EventMessage && e.Message.ID == sent.ID })
}

// writeSeveral returns the ID of the last of ReadAtOnce messages.
func (p *person) writeSeveral(ctx context.Context, to *person) (id string, err error) {
	for range ReadAtOnce {
		m, err := p.write(ctx, to)
		if id = m.ID; err != nil {
			return "", err
		}
	}
	return id, nil
}

// read marks a conversation as read, and waits until the sender knows.
func (p *person) read(ctx context.Context, sender *person, id string) error {
	if err := p.MarkRead(ctx, id); err != nil {
		return err
	}
	_, err := sender.next(ctx, func(e client.Event) bool { return e.Kind == client.EventRead && e.Message.ID == id })
	return err
}

// measure runs prepare, which may be nil, and then counts step up to the first event that has the text in last.
// It takes the cheapest of three runs, since the others may have met a cold instance or an empty cache.
func (p *People) measure(ctx context.Context, prepare, step func() error, last string) (best Usage, err error) {
	for run := range 3 {
		if prepare != nil {
			if err := prepare(); err != nil {
				return best, err
			}
			time.Sleep(settle)
		}
		u, err := p.meter.Measure(ctx, p.stack, hold, func() error {
			if err := step(); err != nil {
				return err
			}
			defer time.Sleep(settle)
			return p.meter.await(ctx, last)
		})
		if err != nil {
			return best, err
		}
		if anyModel := (Model{memoryGB: 1}); run == 0 || anyModel.Million(u).Total() < anyModel.Million(best).Total() {
			best = u
		}
	}
	return best, nil
}

// MeasureChatting measures Message, Read, Connect and Ping.
func (p *People) MeasureChatting(ctx context.Context) (s Steps, err error) {
	// A client reads by notes alone once it has seen one from the other.
	for _, pair := range [][2]*person{{p.alice, p.bob}, {p.bob, p.alice}} {
		m, err := pair[0].write(ctx, pair[1])
		if err = errors.Join(err, pair[1].read(ctx, pair[0], m.ID)); err != nil {
			return s, err
		}
	}
	time.Sleep(settle)
	var unread string
	var errs [4]error
	s.Read, errs[0] = p.measure(ctx,
		func() (err error) { unread, err = p.alice.writeSeveral(ctx, p.bob); return err },
		func() error { return p.bob.read(ctx, p.alice, unread) }, "AckSessionDelivery")
	s.Message, errs[1] = p.measure(ctx, nil, func() error { _, err := p.alice.write(ctx, p.bob); return err }, "AckSessionDelivery")
	s.Connect, errs[2] = p.measure(ctx, nil, func() error { p.bob.hangUp(); return p.bob.listen(ctx) }, "DISCONNECT")
	s.Ping, s.PingInterval, errs[3] = p.measurePing(ctx)
	return s, errors.Join(errs[:]...)
}

// measurePing sends its own, since the SDK's would take minutes to come.
func (p *People) measurePing(ctx context.Context) (u Usage, interval time.Duration, err error) {
	conn, err := probe.Dial(ctx, p.stack.URL())
	if err != nil {
		return u, 0, err
	}
	defer conn.Close()
	info, infoErr := conn.Do(ctx, probe.Request{Op: "GetServerInfo"})
	user, userErr := conn.Register(ctx, "idle")
	_, loginErr := conn.LogIn(ctx, user)
	u, err = p.measure(ctx, nil, func() error { _, err := conn.Do(ctx, probe.Request{Op: "Ping"}); return err }, "Ping")
	return u, time.Duration(info.Number("pingIntervalMs")) * time.Millisecond, errors.Join(infoErr, userErr, loginErr, err)
}
