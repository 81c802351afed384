package fieldtest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestAPushServiceFails(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		browser, bob := pushtest.Start(t).Subscribe(), s.newDevice(w.bob)
		s.success(bob.call(wire.OpUpsertPushToken, browser.Token()))
		bob.hangUp()

		var missed [][]byte
		for answer, cause := range map[int]string{http.StatusForbidden: "answered 403", http.StatusInternalServerError: "answered 500", pushtest.Silence: "timeout"} {
			browser.Answer(answer)
			missed = append(missed, s.send("unannounced").Incoming())
			s.work()
			if log := s.log.Take(); !strings.Contains(log, cause) || strings.Contains(log, browser.Subscription.Endpoint) {
				t.Errorf("the log must say %q, and must not give the endpoint away:\n%s", cause, log)
			}
		}

		browser.Answer(http.StatusCreated)
		m := s.send("announced")
		s.work()
		notices := browser.Notices()
		equal(t, "pushes on the same subscription", len(notices), 1)
		equal(t, "push", notices[0], wire.PushNotice{MessageKey: m.Key(envelope.MessageIncoming), FromLogin: "alice", TimeMs: m.TimeMs})
		bob.again().want(append(missed, m.Incoming())...)
	})
}
