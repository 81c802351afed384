package client_test

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestADeviceGoesByTheServersClock(t *testing.T) {
	for _, skew := range []time.Duration{-2 * time.Minute, 10 * time.Minute, -13 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			_, alice, bob := twoUsers(t)
			alice.send("bob", "question")
			bob = newDevice(t, bob.account)
			bob.SkewClock(skew)
			time.Sleep(100 * time.Millisecond)
			answer := bob.send("alice", "answer")
			if off := time.Since(answer.Time).Abs(); off > time.Minute {
				t.Errorf("the answer's time is %v off", off)
			}
			bob.wantTexts("alice", "question", "answer")
			check(t, bob.Clear(t.Context(), "alice"))
			alice.wantTexts("bob")
		})
	}
}

func TestAThrottledRequestWaitsOnTheSameConnection(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice.send("bob", "warm")
	var refusedAt time.Time
	replies := 0
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool {
		switch replies++; replies {
		case 1:
			*f = wire.Frame{Message: "Too Many Requests"} // API Gateway's own notice
		case 2:
			f.Status, f.Payload, refusedAt = http.StatusTooManyRequests, []byte(`{"retryAfterMs": 700}`), time.Now()
		default:
			if waited := time.Since(refusedAt); waited < 700*time.Millisecond {
				t.Errorf("it tried again after %v", waited)
			}
		}
		return true
	})
	dials := len(sent[wire.Empty](r, wire.OpGetServerInfo))
	alice.send("bob", "throttled")
	if more := len(sent[wire.Empty](r, wire.OpGetServerInfo)) - dials; more != 0 {
		t.Errorf("it connected %d more times", more)
	}
	bob.wantTexts("alice", "warm", "throttled")
}

func TestPingsComeAsOftenAsTheServerAsks(t *testing.T) {
	rig.Slow(t)
	r, _, bob := twoUsers(t)
	r.onReply(wire.OpGetServerInfo, func(f *wire.Frame) bool {
		f.Payload = bytes.Replace(f.Payload, []byte(`"pingIntervalMs":30000`), []byte(`"pingIntervalMs":1000`), 1)
		return true
	})
	bob.listen().expect("caught-up")
	before := len(sent[wire.Empty](r, wire.OpPing))
	eventually(t, "pings", func() bool { return len(sent[wire.Empty](r, wire.OpPing)) >= before+5 }) // At the usual interval, patience has room for 4.
	if dials := len(sent[wire.Empty](r, wire.OpCreateAuthSession)); dials != 1 {
		t.Errorf("it logged in %d times", dials)
	}
}
