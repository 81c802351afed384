package bench

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func prepare(t *testing.T, o Options) *Load {
	load, err := Prepare(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(load.Close)
	return load
}

func TestEveryPairIsAnsweredAndDelivered(t *testing.T) {
	url := rig.InProcess(t, server.Options{}).URL()
	for name, o := range map[string]Options{
		"an uneven share":      {Connections: 4, Count: 30, BodySize: 200},
		"a lone sender":        {Connections: 1, Count: 3, BodySize: 1},
		"idle connections":     {Connections: 3, Count: 1, BodySize: 16384},
		"at a rate of 50 a s.": {Connections: 2, Count: 11, BodySize: 200, Rate: 50},
	} {
		t.Run(name, func(t *testing.T) {
			o.URL = url
			answered := 0
			result, err := prepare(t, o).Run(t.Context(), func(n int) { answered = n })
			if err != nil || answered != o.Count || result.Pairs != o.Count {
				t.Fatalf("got %+v, %v, with progress at %d", result, err, answered)
			}
			for _, l := range []Latency{result.Reply, result.Delivery} {
				if l.P50Ms <= 0 || l.P50Ms > l.P99Ms || l.P99Ms > l.MaxMs || l.MaxMs > result.Seconds*1000 {
					t.Errorf("the figures of %+v contradict each other", result)
				}
			}
			if o.Rate > 0 && result.Seconds < float64(o.Count-1)/o.Rate {
				t.Errorf("the run took %v s, which is faster than its rate", result.Seconds)
			}
		})
	}
}

func TestARefusalEndsTheRun(t *testing.T) {
	load := prepare(t, Options{URL: rig.InProcess(t, server.Options{RateLimit: 1}).URL(), Connections: 1, Count: 1000, BodySize: 10})
	_, err := load.Run(t.Context(), nil)
	if refusal, ok := errors.AsType[*probe.Refusal](err); !ok || refusal.Code != "RATE_LIMITED" {
		t.Errorf("got %v", err)
	}
	_, err = Prepare(t.Context(), Options{URL: rig.InProcess(t, server.Options{Registration: "closed"}).URL(), Connections: 20, Count: 1, BodySize: 1})
	if refusal, ok := errors.AsType[*probe.Refusal](err); !ok || refusal.Code != "REGISTRATION_CLOSED" {
		t.Errorf("got %v", err)
	}
}

func TestALostServerEndsTheRun(t *testing.T) {
	s := rig.InProcess(t, server.Options{})
	load := prepare(t, Options{URL: s.URL(), Connections: 2, Count: 2, BodySize: 10, Rate: 0.01})
	if _, err := load.Run(t.Context(), func(int) { _ = s.Close() }); err == nil {
		t.Error("the run succeeded")
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for word, bad := range map[string][]Options{
		"connections": {{Count: 1, BodySize: 1}, {Connections: 10_001, Count: 1, BodySize: 1}},
		"count":       {{Connections: 1, BodySize: 1}, {Connections: 1, Count: 100_000, BodySize: 16384}},
		"body size":   {{Connections: 1, Count: 1}, {Connections: 1, Count: 1, BodySize: 16385}},
		"rate":        {{Connections: 1, Count: 1, BodySize: 1, Rate: -1}, {Connections: 1, Count: 1, BodySize: 1, Rate: math.NaN()}},
	} {
		for _, o := range bad {
			if _, err := Prepare(t.Context(), o); err == nil || !strings.Contains(err.Error(), word+" must be") {
				t.Errorf("%+v: got %v", o, err)
			}
		}
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var waits []time.Duration
	for ms := 200; ms > 0; ms-- {
		waits = append(waits, time.Duration(ms)*time.Millisecond)
	}
	if got, want := summarize(waits), (Latency{P50Ms: 100, P99Ms: 198, MaxMs: 200}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, want := summarize(waits[:1]), (Latency{1, 1, 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
