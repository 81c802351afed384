package lanes

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
)

const peer store.Lane = "peer wss://b.example/ws"

// world is a table with one lease, and a queue that only remembers. Tests run on synctest's clock.
type world struct {
	store.Outbox
	t             *testing.T
	beforeRelease func()

	mu    sync.Mutex
	owner string
	until time.Time
	wakes map[store.Lane][]time.Time
}

func run(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{Outbox: memory.New(0), t: t, beforeRelease: func() {}, wakes: map[store.Lane][]time.Time{}})
	})
}

func (w *world) Lease(_ context.Context, _ store.Lane, owner string, now time.Time, term time.Duration) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.owner == owner || !now.Before(w.until) {
		w.owner, w.until = owner, now.Add(term)
	}
	return w.owner == owner, nil
}

func (w *world) Release(_ context.Context, _ store.Lane, owner string) error {
	w.beforeRelease()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.owner == owner {
		w.until = time.Time{}
	}
	return nil
}

func (w *world) Wake(_ context.Context, lane store.Lane, at time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakes[lane] = append(w.wakes[lane], at)
	return nil
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) add(lane store.Lane, dueMs int64) {
	job := store.NewJob(lane, store.KeyOf(envelope.ID{From: "alice", To: "bob"}, envelope.MessageIncoming), time.Now())
	job.DueMs = dueMs
	_, err := w.Enqueue(w.t.Context(), "", time.Now(), []store.Job{job})
	w.check(err)
}

// handler finishes its jobs, unless it returns an error for the lane.
type handler func(context.Context) error

func (h handler) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	if err := h(ctx); err != nil {
		return nil, err
	}
	return Discard{}.Do(ctx, lane, jobs)
}

func (w *world) invoke(atMs int64, h handler) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Minute)
	defer cancel()
	return NewWorker(w, w, slog.New(slog.DiscardHandler), map[string]jobs.Handler{store.LanePeer: h}).Run(ctx, peer, atMs)
}

func (w *world) wantWakes(n int) {
	w.t.Helper()
	if len(w.wakes[peer]) != n {
		w.t.Fatalf("wakes: %v, want %d", w.wakes[peer], n)
	}
}

func (w *world) mustNotRun(context.Context) error {
	w.t.Error("the lane ran")
	return nil
}

func succeed(context.Context) error { return nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAJobThatComesWhileTheLaneIsTakenIsNotStranded(t *testing.T) {
	run(t, func(w *world) {
		w.add(peer, 0)
		w.beforeRelease = func() {
			w.add(peer, 0)
			w.check(w.invoke(0, w.mustNotRun))
		}
		w.check(w.invoke(0, succeed))
		w.wantWakes(1)

		w.beforeRelease = func() {}
		w.check(w.invoke(0, succeed))
		w.check(w.invoke(0, w.mustNotRun))
		w.wantWakes(1)
	})
}

func TestAFailingLaneHasOneTimer(t *testing.T) {
	run(t, func(w *world) {
		w.add(peer, 0)
		w.check(w.invoke(0, func(context.Context) error { return errors.New("down") }))
		w.add(peer, 0)
		w.check(w.invoke(0, w.mustNotRun))
		w.wantWakes(1)

		// The timer is on time by another clock than this one.
		w.check(w.invoke(w.wakes[peer][0].UnixMilli(), succeed))
		if lanes, err := w.Lanes(t.Context()); len(lanes) != 0 || err != nil {
			t.Errorf("left: %v, %v", lanes, err)
		}
	})
}

func TestAHangingPeerTakesOneInvocationAndIsBackedOff(t *testing.T) {
	run(t, func(w *world) {
		w.add(peer, 0)
		ended := make(chan error)
		go func() { ended <- w.invoke(0, hang) }()
		for range 4 {
			time.Sleep(time.Minute)
			w.check(w.invoke(0, w.mustNotRun))
		}
		w.check(<-ended)
		if backoff, err := w.Backoff(t.Context(), peer); backoff.Failures == 0 || err != nil {
			t.Errorf("backoff: %+v, %v", backoff, err)
		}
		w.wantWakes(1)
	})
}

func TestALongLaneIsHandedOn(t *testing.T) {
	run(t, func(w *world) {
		for range 3 * jobs.BatchSize {
			w.add(peer, 0)
		}
		w.check(w.invoke(0, func(context.Context) error { time.Sleep(startRoundsFor); return nil }))
		w.wantWakes(1)
		if left, err := w.Jobs(t.Context(), peer, store.Job{}, 1000); len(left) != 2*jobs.BatchSize || err != nil {
			t.Errorf("%d jobs left (%v)", len(left), err)
		}
	})
}

func TestAWorkerStopsWhenItsLeaseIsLost(t *testing.T) {
	run(t, func(w *world) {
		w.add(peer, 0)
		began := time.Now()
		err := w.invoke(0, func(ctx context.Context) error {
			w.mu.Lock()
			w.owner = "another"
			w.mu.Unlock()
			return hang(ctx)
		})
		if err == nil || time.Since(began) > leaseTerm {
			t.Errorf("ended after %v with %v", time.Since(began), err)
		}
	})
}

func TestTheStreamWakesEachLaneOnce(t *testing.T) {
	run(t, func(w *world) {
		const job = `{"eventName": "INSERT", "dynamodb": {"NewImage": {"wake": {"S": "` + peer + `"}}}}`
		var event events.DynamoDBEvent
		w.check(json.Unmarshal([]byte(`{"Records": [`+job+`, {"eventName": "REMOVE", "dynamodb": {}}, `+job+`]}`), &event))
		_, err := Dispatcher{Waker: w}.Handle(t.Context(), event)
		w.check(err)
		w.wantWakes(1)
	})
}

func TestTheSweepWakesWhatIsDueAndCountsWhatIsStuck(t *testing.T) {
	run(t, func(w *world) {
		w.add(peer, time.Now().UnixMilli())
		w.add(peer, store.Parked)
		w.add("peer parked", store.Parked)
		w.add("push parked", store.Parked)
		w.add("peer down", 0)
		w.check(w.SetBackoff(t.Context(), "peer down", store.Backoff{Failures: 1, UntilMs: time.Now().Add(time.Minute).UnixMilli()}))

		var event events.DynamoDBEvent
		w.check(json.Unmarshal([]byte(`{"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}`), &event))
		counts := map[string]int{}
		_, err := Dispatcher{Outbox: w, Waker: w, Count: func(metric string, n int) { counts[metric] = n }}.Handle(t.Context(), event)
		w.check(err)
		w.wantWakes(1)
		if len(w.wakes) != 1 || !maps.Equal(counts, map[string]int{"ParkedForwards": 2, "FailingPeers": 1}) {
			t.Errorf("wakes %v, counts %v", w.wakes, counts)
		}
	})
}
