package localstack_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/localstack"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test may wait in all, once its stack is up.
const patience = 5 * time.Minute

// stack is a local stack with what most tests need of it.
type stack struct {
	*localstack.Stack
	t     *testing.T
	ctx   context.Context
	http  probe.HTTP
	store *dynamo.Store
}

func newStack(t *testing.T, options localstack.Options) *stack {
	t.Helper()
	r := &stack{Stack: rig.LocalStack(t, options), t: t}
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r.http = probe.HTTP(r.HTTPURL())
	r.store = dynamo.New(dynamodb.NewFromConfig(r.Config()), r.Resources().Name("Table"))
	return r
}

func (r *stack) check(err error) {
	r.t.Helper()
	rig.Must(r.t, err)
}

// do sends a request over /rpc, which must take it.
func (r *stack) do(request probe.Request) probe.Object {
	r.t.Helper()
	reply, err := r.http.Call(r.ctx, request)
	r.check(err)
	r.check(reply.Err())
	return reply.Payload
}

func (r *stack) user(prefix string) probe.User {
	r.t.Helper()
	u := probe.NewUser(prefix)
	r.do(u.Add())
	return u
}

func (r *stack) await(what string, holds func() bool) {
	r.t.Helper()
	for !holds() {
		select {
		case <-time.After(250 * time.Millisecond):
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// outboxIsEmpty reports whether all background work is done, except what is set for a later day.
func (r *stack) outboxIsEmpty() bool {
	lanes, err := r.store.Lanes(r.ctx)
	r.check(err)
	return !slices.ContainsFunc(lanes, func(lane store.Lane) bool { return !lane.WaitsForDays() })
}

// tape collects what hooks report.
type tape[T any] struct {
	mu    sync.Mutex
	items []T
}

func (t *tape[T]) add(item T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.items = append(t.items, item)
}

func (t *tape[T]) all() []T { return t.where(func(T) bool { return true }) }

func (t *tape[T]) where(match func(T) bool) []T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.items), func(item T) bool { return !match(item) })
}
