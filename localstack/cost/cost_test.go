package cost

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
	"github.com/shine-dm/shinedm/localstack/template"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatAWarmPairCosts(t *testing.T) {
	rig.Slow(t)
	var meter Meter
	hooks := meter.Hooks()
	dispatched := make(chan []byte, 1000)
	record := hooks.OnInvocation
	hooks.OnInvocation = func(i lambda.Invocation) {
		if record(i); i.Function == "DispatchFunction" {
			dispatched <- i.Event
		}
	}
	ctx, stack := t.Context(), rig.LocalStack(t, localstack.Options{Hooks: hooks})
	chat, err := NewChat(ctx, stack, &meter)
	check(t, err)
	defer chat.Close()

	expect := func(devices int) {
		t.Helper()
		got, err := chat.MeasureSend(ctx)
		check(t, err)
		want := Usage{
			Invocations: map[string]int{"WsFunction": 1},
			// Whether the recipient takes pushes and the signer may write, the commit, who is connected, the reply and an event for each device.
			Calls:      map[string]int{"GetItem": 1, "BatchGetItem": 1, "TransactWriteItems": 1, "Query": 2, "PostToConnection": 1 + devices},
			WriteUnits: 8, ReadUnits: 4.5, SocketMessages: float64(2 + devices),
			BeforeReply: 3, RoundTrips: 5,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("with %d devices\n got %+v\nwant %+v", devices, got, want)
		}
	}
	expect(2)
	arrivals, err := chat.Send(ctx, AckBatch)
	check(t, err)
	for range 3 {
		check(t, chat.AddDevices(ctx))
	}
	expect(8)

	acks, err := meter.Measure(ctx, stack, 0, func() error {
		_, err := chat.receiving.Do(ctx, probe.Ack(arrivals...))
		return err
	})
	check(t, err)
	if acks.WriteUnits != AckBatch {
		t.Errorf("%d acks took %g write units", AckBatch, acks.WriteUnits)
	}

	// The stream keeps its order. If the first record that dispatch sees is this job, it ran for nothing above.
	_, err = chat.sending.Do(ctx, probe.NewMessage(chat.sender, chat.recipient, "").Delete(envelope.ConversationDeletedByFrom))
	check(t, err)
	var first events.DynamoDBEvent
	check(t, json.Unmarshal(<-dispatched, &first))
	if len(first.Records) != 1 || !strings.HasPrefix(first.Records[0].Change.NewImage["wake"].String(), "erase ") {
		t.Errorf("dispatch first ran for %+v", first.Records)
	}
}

func TestAQuotaAddsNothingBeforeTheReply(t *testing.T) {
	rig.Slow(t)
	var meter Meter
	stack := rig.LocalStack(t, localstack.Options{Hooks: meter.Hooks(), Parameters: map[string]string{"Quota": "1000000"}})
	chat, err := NewChat(t.Context(), stack, &meter)
	check(t, err)
	defer chat.Close()
	got, err := chat.MeasureSend(t.Context())
	check(t, err)
	// The ninth write unit is the count, which follows the reply.
	if got.Calls["TransactWriteItems"] != 1 || got.Calls["UpdateItem"] != 1 || got.WriteUnits != 9 || got.BeforeReply != 3 {
		t.Errorf("got %+v", got)
	}
}

// The calls are those of the Go SDK. A busy machine can only make a step look dearer, in its run time.
func TestWhatOurClientsCost(t *testing.T) {
	rig.Slow(t)
	var meter Meter
	stack := rig.LocalStack(t, meter.Options())
	people, err := NewPeople(t.Context(), stack, &meter)
	check(t, err)
	defer people.Close()
	steps, err := people.MeasureChatting(t.Context())
	check(t, err)
	t.Logf("the steps are %+v", steps)
	// No pair can take fewer than 8 units, and no ack fewer than 1. So padding a short text or a note costs nothing.
	if steps.Message.WriteUnits != 9 || steps.Read.WriteUnits != 9 {
		t.Errorf("a message takes %v write units and a note %v, want 9", steps.Message.WriteUnits, steps.Read.WriteUnits)
	}
	deployment, err := template.Load("cost", nil)
	check(t, err)
	model, err := NewModel(deployment)
	check(t, err)
	for what, c := range map[string]struct{ got, most float64 }{
		"a million messages":           {model.Million(steps.Message).Total(), 11.50},
		"a million that are also read": {model.MillionRead(steps).Total(), 13.80},
		"a million connections":        {model.Million(steps.Connect).Total(), 18},
		"an idle tab's month":          {model.IdleTab(steps), 0.05},
	} {
		if c.got > c.most {
			t.Errorf("%s: $%.3f, want at most $%.2f", what, c.got, c.most)
		}
	}
}

func TestEachFunctionIsAtMost20MB(t *testing.T) {
	dir, err := localstack.Build(t.Context())
	check(t, err)
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Size() > 20e6 {
			t.Errorf("%s has %d bytes", entry.Name(), info.Size())
		}
	}
}

func TestUnitsFollowItemSizes(t *testing.T) {
	sized := func(size int) string { return fmt.Sprintf(`{"a": {"S": %q}}`, strings.Repeat("x", size-1)) }
	for _, c := range []struct {
		operation, request, reply string
		writes, reads             float64
	}{
		{"PutItem", `{"Item": ` + sized(1024) + `}`, `{}`, 1, 0},
		{"UpdateItem", `{"Key": {}}`, `{}`, 3, 0},
		{"TransactWriteItems", `{"TransactItems": [{"Put": {"Item": ` + sized(1025) + `}}, {"ConditionCheck": {"Key": {}}}]}`, `{}`, 10, 0},
		{"GetItem", `{}`, `{}`, 0, 0.5},
		{"Query", `{"ConsistentRead": true}`, `{"Items": [` + sized(2048) + `,` + sized(2048) + `]}`, 0, 1},
		{"BatchGetItem", `{"RequestItems": {"t": {"ConsistentRead": true, "Keys": [{}, {}]}}}`, `{"Responses": {"t": [` + sized(4097) + `]}}`, 0, 3},
	} {
		u := Usage{Calls: map[string]int{}}
		call := proxy.Call{Service: proxy.DynamoDB, Operation: c.operation, Request: []byte(c.request), Reply: []byte(c.reply)}
		check(t, u.addCall(call, func(json.RawMessage) (item, error) { return item{"b": {B: make([]byte, 3000)}}, nil }))
		if u.WriteUnits != c.writes || u.ReadUnits != c.reads {
			t.Errorf("%s took %g write and %g read units, want %g and %g", c.operation, u.WriteUnits, u.ReadUnits, c.writes, c.reads)
		}
	}
}

func TestCallsThatOverlapAreOneRoundTrip(t *testing.T) {
	call := func(service string, start, end int64) proxy.Call {
		return proxy.Call{Service: service, Start: time.Unix(start, 0), End: time.Unix(end, 0)}
	}
	u := Usage{Invocations: map[string]int{}}
	u.addInvocation(lambda.Invocation{}, []proxy.Call{
		call(proxy.DynamoDB, 1, 2), call(proxy.DynamoDB, 3, 6), call(proxy.DynamoDB, 4, 5), call(proxy.Connections, 7, 8), call(proxy.DynamoDB, 9, 10),
	})
	if u.BeforeReply != 2 || u.RoundTrips != 4 {
		t.Errorf("got %d before the reply and %d in all", u.BeforeReply, u.RoundTrips)
	}
}

func TestPrices(t *testing.T) {
	one := map[string]int{"WsFunction": 1}
	send := Usage{Invocations: one, SocketMessages: 4, WriteUnits: 8, ReadUnits: 4, RoundTrips: 4}
	acks := Usage{Invocations: one, SocketMessages: 2, WriteUnits: 10}
	want := (4 + 5 + 0.5 + 0.2 + 0.6) + 2*(2+6.25+0.2+0.0667)/10
	if got := (Model{memoryGB: 1}).MillionRead(Steps{Message: send, Read: acks}).Total(); math.Abs(got-want) > 0.001 {
		t.Errorf("got $%.4f, want $%.4f", got, want)
	}
}
