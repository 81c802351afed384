package push_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a secret for the tests"

// world is bob's devices, and the messages that alice has sent him.
type world struct {
	t          *testing.T
	store      *memory.Store
	service    *pushtest.Service
	notifier   *push.Notifier
	log        bytes.Buffer
	alice, bob probe.User
	slots      int
	listeners  []store.Listener
	jobs       []store.Job
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, store: memory.New(0), service: pushtest.Start(t), alice: probe.NewUser("Alice"), bob: probe.NewUser("bob")}
	keys, err := push.KeysFromSecret(secret)
	w.check(err)
	w.notifier = &push.Notifier{
		Store: w.store, Connections: w, Sockets: w, Client: guard.Client(true), Keys: keys,
		Contact: "wss://chat.example/ws", Now: time.Now, Log: slog.New(slog.NewTextHandler(&w.log, nil)),
	}
	t.Cleanup(w.notifier.Client.CloseIdleConnections)
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) Listeners(context.Context, ...string) ([]store.Listener, error) {
	return w.listeners, nil
}

func (w *world) Alive(_ context.Context, connID string) (bool, error) {
	if connID == "unreachable" {
		return false, errors.New("the gateway failed")
	}
	return connID == "open", nil
}

func (w *world) device(connections ...string) (*pushtest.Device, store.SessionID) {
	device, id := w.service.Subscribe(), store.SessionID{Login: w.bob.Login, Slot: w.slots, Tag: "t"}
	w.slots++
	w.check(w.store.AddSession(w.t.Context(), store.Session{ID: id, Push: &device.Subscription}))
	for _, connID := range connections {
		w.listeners = append(w.listeners, store.Listener{ConnID: connID, Session: id})
	}
	return device, id
}

func (w *world) commit(m probe.Message, t envelope.Type) store.Change {
	block, err := envelope.Parse(m.Block(t))
	w.check(err)
	change, err := w.store.Commit(w.t.Context(), store.Submission{Blocks: []*envelope.Signed{block}, Now: time.Now()})
	w.check(err)
	if t == envelope.MessageIncoming {
		w.jobs = append(w.jobs, store.Job{Key: change.Key})
	}
	return change
}

func (w *world) send(timeMs uint64) (probe.Message, store.Stamp) {
	m := probe.Message{From: w.alice, To: w.bob, TimeMs: timeMs, Nonce: math.MaxUint32, Body: "hello"}
	return m, w.commit(m, envelope.MessageIncoming).New.ToStamp
}

func (w *world) run() {
	w.t.Helper()
	results, err := w.notifier.Do(w.t.Context(), store.NewLane(store.LanePush, w.bob.Login), w.jobs)
	if err = errors.Join(append(results, err)...); err != nil || len(results) != len(w.jobs) {
		w.t.Fatalf("%d results: %v", len(results), err)
	}
}

func (w *world) wantNotices(name string, device *pushtest.Device, messages ...probe.Message) {
	w.t.Helper()
	var want []wire.PushNotice
	for _, m := range messages {
		want = append(want, wire.PushNotice{MessageKey: m.Key(envelope.MessageIncoming), FromLogin: m.From.Login, TimeMs: m.TimeMs})
	}
	if got := device.Notices(); !slices.Equal(got, want) {
		w.t.Errorf("%s got %v, want %v", name, got, want)
	}
}

func (w *world) subscription(id store.SessionID) *store.Subscription {
	session, err := w.store.Session(w.t.Context(), id)
	w.check(err)
	return session.Push
}

func TestOnlyDevicesWithNoOpenConnectionArePushed(t *testing.T) {
	w := newWorld(t)
	offline, _ := w.device()
	gone, _ := w.device("gone")
	unsure, _ := w.device("unreachable")
	online, _ := w.device("gone", "open")
	m, _ := w.send(1)
	w.run()
	w.wantNotices("offline", offline, m)
	w.wantNotices("gone", gone, m)
	w.wantNotices("unsure", unsure, m)
	w.wantNotices("online", online)
}

func TestWhatIsDeletedOrAcknowledgedIsNotPushed(t *testing.T) {
	w := newWorld(t)
	phone, phoneID := w.device()
	laptop, _ := w.device()
	w.send(1) // below the boundary, and not yet erased
	deleted, _ := w.send(3)
	seen, stamp := w.send(4)
	fresh, _ := w.send(5)
	w.commit(probe.Message{From: w.alice, To: w.bob, TimeMs: 2}, envelope.ConversationDeletedByTo)
	w.commit(deleted, envelope.MessageDeletedBySender)
	w.check(w.store.Ack(t.Context(), phoneID, []store.Stamp{stamp}))
	w.run()
	w.wantNotices("phone", phone, fresh)
	w.wantNotices("laptop", laptop, seen, fresh)
}

func TestTheLongestNoticeFits(t *testing.T) {
	w := newWorld(t)
	w.alice.Login, w.bob.Login = strings.Repeat("a", 60), strings.Repeat("b", 60)
	device, _ := w.device()
	m, _ := w.send(math.MaxUint64)
	w.run()
	w.wantNotices("the device", device, m)
}

func TestOnly404And410DropASubscription(t *testing.T) {
	for status, cause := range map[int]string{404: "", 410: "", 403: "answered 403", 429: "answered 429", 500: "answered 500", pushtest.Silence: "Timeout"} {
		w := newWorld(t)
		if status == pushtest.Silence {
			w.notifier.Client.Timeout = time.Second
		}
		device, id := w.device()
		device.Answer(status)
		w.send(1)
		w.send(2)
		w.run()
		if kept := w.subscription(id) != nil; kept != (cause != "") || device.Attempts() > 1 {
			t.Errorf("%d: kept is %t after %d attempts", status, kept, device.Attempts())
		}
		if log := w.log.String(); !strings.Contains(log, cause) || strings.Contains(log, path.Base(device.Subscription.Endpoint)) {
			t.Errorf("%d: the log has %q", status, log)
		}
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestASubscriptionRenewedDuringThePushIsKept(t *testing.T) {
	w := newWorld(t)
	_, id := w.device()
	renewed := w.service.Subscribe().Subscription
	w.notifier.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		err := w.store.UpdateSession(r.Context(), id, func(s *store.Session) { s.Push = &renewed })
		return &http.Response{StatusCode: http.StatusGone, Body: http.NoBody}, err
	})}
	w.send(1)
	w.run()
	if got := w.subscription(id); got == nil || *got != renewed {
		t.Errorf("the subscription is %v", got)
	}
}

func TestABatchIsRepeatedAfterAStopButNotAfterRunningOutOfTime(t *testing.T) {
	w := newWorld(t)
	w.device()
	w.send(1)
	w.notifier.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	})}
	for _, stopped := range []bool{true, false} {
		ctx, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if stopped {
			stop()
		}
		results, err := w.notifier.Do(ctx, store.NewLane(store.LanePush, w.bob.Login), w.jobs)
		if stop(); (err != nil) != stopped || !stopped && !slices.Equal(results, []error{nil}) {
			t.Errorf("stopped: %v; got %v, %v", stopped, results, err)
		}
	}
}

func TestTheSenderIsNamedAsVAPIDWants(t *testing.T) {
	for contact, want := range map[string]string{
		"wss://chat.example/ws": "https://chat.example", "ops@chat.example": "mailto:ops@chat.example", "mailto:ops@chat.example": "mailto:ops@chat.example",
	} {
		w := newWorld(t)
		w.notifier.Contact = contact
		device, _ := w.device()
		w.send(1)
		w.run()
		if got := device.Sender(); got != (pushtest.Sender{PublicKey: w.notifier.Keys.Public, Subject: want}) {
			t.Errorf("%s: %+v", contact, got)
		}
	}
}

func TestAServiceGetsOneTokenForManyPushes(t *testing.T) {
	w, tokens, pushes := newWorld(t), map[string]bool{}, 0
	inner := w.notifier.Client.Transport
	w.notifier.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		tokens[r.Header.Get("Authorization")], pushes = true, pushes+1
		return inner.RoundTrip(r)
	})}
	w.device()
	for i := range uint64(3) {
		w.send(1 + i)
	}
	w.run()
	if len(tokens) != 1 || pushes != 3 {
		t.Errorf("%d pushes had %d tokens", pushes, len(tokens))
	}
}

func TestASecretAlwaysGivesTheSameKey(t *testing.T) {
	const want = "BP7gpxU3S9c-ajjQbBEiXno32evuAZaIzZCxAiCdHyLAzyZearecVK7WOgDtaeJ2gxbdrNEq9dtozEIaiFr0Dd4"
	if keys, err := push.KeysFromSecret(secret + "\r\n"); err != nil || keys.Public != want {
		t.Errorf("%s, %v", keys.Public, err)
	}
	if _, err := push.KeysFromSecret("short"); err == nil {
		t.Error("a short secret was taken")
	}
}
