// Package cost counts what the compiled functions call, and prices those counts as AWS would.
package cost

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
)

// socketUnitBytes is the size at which API Gateway counts another message.
const socketUnitBytes = 32 << 10

// Usage is what one step made the stack do.
type Usage struct {
	// Calls counts by operation, and Invocations by function.
	Calls, Invocations    map[string]int
	WriteUnits, ReadUnits float64
	// SocketMessages counts both directions.
	SocketMessages float64
	// HTTPRequests came through the HTTP API, and Connects opened a WebSocket.
	HTTPRequests, Connects float64
	// QueueRequests includes Lambda's own, to receive and delete each message.
	QueueRequests         float64
	FileWrites, FileReads float64
	// RoundTrips is the calls in sequence, over all invocations.
	RoundTrips int
	// BeforeReply is the part of them that comes before the first post to a connection.
	BeforeReply int
}

// Meter measures a stack that was started with its Hooks and does nothing else.
type Meter struct {
	mu          sync.Mutex
	hold        time.Duration
	calls       []proxy.Call
	invocations []lambda.Invocation
}

// Options returns the settings of a stack for the meter and People.
func (m *Meter) Options() localstack.Options {
	return localstack.Options{Hooks: m.Hooks(), Parameters: map[string]string{"AllowPrivatePeers": "true"}}
}

// Hooks returns the hooks through which the meter sees a stack.
func (m *Meter) Hooks() localstack.Hooks {
	return localstack.Hooks{
		OnCall: func(c proxy.Call) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.calls = append(m.calls, c)
		},
		OnInvocation: func(i lambda.Invocation) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.invocations = append(m.invocations, i)
		},
		Inject: func(proxy.Call) proxy.Fault {
			m.mu.Lock()
			hold := m.hold
			m.mu.Unlock()
			time.Sleep(hold)
			return ""
		},
	}
}

// Measure runs step, and counts until no function is running. Each call is held
// back for a time, so that calls which were made side by side overlap.
func (m *Meter) Measure(ctx context.Context, stack *localstack.Stack, hold time.Duration, step func() error) (Usage, error) {
	if err := quiet(ctx, stack); err != nil {
		return Usage{}, err
	}
	m.reset(hold)
	err := errors.Join(step(), quiet(ctx, stack))
	calls, invocations := m.reset(0)
	if err != nil {
		return Usage{}, err
	}

	u := Usage{Calls: map[string]int{}, Invocations: map[string]int{}}
	for _, i := range invocations {
		u.addInvocation(i, slices.DeleteFunc(slices.Clone(calls), func(c proxy.Call) bool { return !c.During(i) }))
	}
	for _, c := range calls {
		if err := u.addCall(c, func(key json.RawMessage) (item, error) { return fetch(ctx, stack, key) }); err != nil {
			return u, err
		}
	}
	return u, nil
}

// await waits until the step that is being measured has made an invocation whose event contains text.
func (m *Meter) await(ctx context.Context, text string) error {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		m.mu.Lock()
		made := slices.ContainsFunc(m.invocations, func(i lambda.Invocation) bool { return bytes.Contains(i.Event, []byte(text)) })
		m.mu.Unlock()
		if made {
			return nil
		}
	}
	return fmt.Errorf("waiting for %s: %w", text, ctx.Err())
}

func (m *Meter) reset(hold time.Duration) ([]proxy.Call, []lambda.Invocation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls, invocations := m.calls, m.invocations
	m.hold, m.calls, m.invocations = hold, nil, nil
	return calls, invocations
}

func quiet(ctx context.Context, stack *localstack.Stack) error {
	for _, function := range stack.Functions() {
		for function.Busy() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
	return ctx.Err()
}

func (u *Usage) addInvocation(i lambda.Invocation, calls []proxy.Call) {
	u.Invocations[i.Function]++
	var event events.APIGatewayWebsocketProxyRequest
	_ = json.Unmarshal(i.Event, &event) // Another kind of event leaves it empty.
	switch request := event.RequestContext; {
	case request.EventType == "MESSAGE":
		u.SocketMessages += units(len(event.Body), socketUnitBytes)
	case request.EventType == "CONNECT":
		u.Connects++
	case request.EventType == "" && request.RouteKey != "":
		u.HTTPRequests++
	}

	// The longest chain of calls in which each begins after the one before has ended.
	slices.SortFunc(calls, func(a, b proxy.Call) int { return a.End.Compare(b.End) })
	var end time.Time
	replied := false
	for _, c := range calls {
		if c.Start.After(end) {
			end, replied = c.End, replied || c.Service == proxy.Connections
			u.RoundTrips++
			if !replied {
				u.BeforeReply++
			}
		}
	}
}

func (u *Usage) addCall(c proxy.Call, stored func(key json.RawMessage) (item, error)) (err error) {
	u.Calls[c.Operation]++
	var n float64
	switch {
	case c.Writes():
		n, err = writeUnits(c, stored)
		u.WriteUnits += n
	case c.Service == proxy.DynamoDB:
		n, err = readUnits(c)
		u.ReadUnits += n
	case c.Service == proxy.Connections:
		u.SocketMessages += units(len(c.Request), socketUnitBytes)
	case c.Service == proxy.SQS:
		u.QueueRequests += 3
	case c.Operation == "PutObject":
		u.FileWrites++
	case c.Operation == "GetObject", c.Operation == "HeadObject":
		u.FileReads++
	default:
		err = fmt.Errorf("the cost model has no price for %s", c.Operation)
	}
	return err
}

func fetch(ctx context.Context, stack *localstack.Stack, key json.RawMessage) (item, error) {
	var reply struct{ Item item }
	request := map[string]any{"TableName": stack.Resources().Name("Table"), "Key": key}
	err := emulator.CallJSON(ctx, stack.Config(), "DynamoDB_20120810.GetItem", request, &reply)
	return reply.Item, err
}
