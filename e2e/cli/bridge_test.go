package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// runningBridge is "shinedm bridge" in the background.
type runningBridge struct {
	t          *testing.T
	url, token string
	process    *rig.Process
}

func (p person) startBridge(flags ...string) runningBridge {
	p.t.Helper()
	command := append([]string{p.Binary, "bridge", "--listen=127.0.0.1:0"}, flags...)
	process := rig.StartProcess(p.t, p.Env, `ready at (\S+)\n.*SHINEDM_BRIDGE_TOKEN=(\S+)\n`, command...)
	return runningBridge{p.t, process.Ready[0], process.Ready[1], process}
}

func (b runningBridge) kill() { _ = b.process.End(os.Kill) }

// try makes a request, given as "METHOD /path". The status is 0 if no answer came. headers are names and values.
func (b runningBridge) try(route, body string, headers ...string) (status int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	return request(method, b.url+path, body, append([]string{"Authorization", "Bearer " + b.token}, headers...)...)
}

// ask requires a status, and a part of the answer.
func (b runningBridge) ask(status int, part, route, body string) string {
	b.t.Helper()
	got, answer := b.try(route, body)
	if got != status || !strings.Contains(answer, part) {
		b.t.Fatalf("%s: got %d %s, want %d with %q", route, got, answer, status, part)
	}
	return answer
}

func (b runningBridge) comesToSay(part, route string) {
	b.t.Helper()
	var answer string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s last gave %s", route, answer)
		}
	}()
	rig.Eventually(b.t, route+" gives "+part, func() bool {
		_, answer = b.try(route, "")
		return strings.Contains(answer, part)
	})
}

func request(method, url, body string, headers ...string) (status int, answer string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Close = true
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // A bridge that is killed leaves it short.
	return response.StatusCode, string(text)
}

func TestABridgeHoldsASwappedKeyUntilItIsTrusted(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		bot := signUp(t, "bot", s.URL())
		signUp(t, "ben", s.URL())
		bot.Says("", "contact", "ben")
		ben := impostor(t, s, "ben")
		ben.send("bot", "held")

		bridge := bot.startBridge()
		bridge.ask(202, "/contacts/ben/trust", "POST /send/ben", "alert")
		bridge.comesToSay(`"held":[{"login":"ben"`, "GET /status")
		bot.Says("", "chats")
		if events := bridge.ask(200, `"event":"key-changed"`, "GET /events", ""); strings.Contains(events, `"text"`) {
			t.Errorf("a held message was given out: %s", events)
		}
		ben.comesToHave("bot", "held")

		bridge.ask(400, "malformed", "POST /contacts/ben/trust", "3F2A")
		bridge.ask(409, "do not trust it", "POST /contacts/ben/trust", bot.whoami().Fingerprint)
		bridge.ask(200, `"earlier":false`, "POST /contacts/ben/trust", ben.whoami().Fingerprint)
		bridge.ask(200, `"held":[]`, "GET /status", "")
		bridge.ask(200, "sent", "POST /send/ben", "trusted")
		bridge.comesToSay(`"text":"held"`, "GET /events")
		ben.comesToHave("bot", "held", "alert", "trusted")
	})
}

func TestAnotherServersRefusalReachesTheTicketTheStatusAndTheLog(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		_, _, bot, bob := twoHosts(t, start)
		bob.Says("Blocked", "block", bot.whoami().Address)
		bridge := bot.startBridge()
		_, answer := bridge.try("POST /send/"+bob.whoami().Address, "unwanted")
		ticket := decodeLines[struct{ Results []struct{ Ticket string } }](t, answer)[0].Results[0].Ticket

		const cause = "does not accept your messages"
		bridge.comesToSay(cause, "GET /tickets/"+ticket)
		bridge.ask(200, `"status":"failed"`, "GET /tickets/"+ticket, "")
		bridge.ask(200, cause, "GET /status", "")
		rig.Eventually(t, "the log has it", func() bool { return strings.Contains(bridge.process.Log.String(), cause) })
	})
}

func TestTheBridgeOutlastsASuspension(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t)
	bot, bob := signUp(t, "bot", s.URL()), signUp(t, "bob", s.URL())
	s.Admin().Says("", "user", "suspend", "bot")
	bridge := bot.startBridge()
	rig.Eventually(t, "the log tells of it", func() bool { return strings.Contains(bridge.process.Log.String(), "suspended") })
	bridge.ask(202, "suspended", "POST /send/bob", "alert")
	s.Admin().Says("", "user", "resume", "bot")
	bob.comesToHave("bot", "alert")
	bridge.comesToSay(`"connected":true`, "GET /status")
}

func TestAFileOverTheQuotaHoldsUpNoAlert(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		url := start(t, "--quota=1000000", "--anonymous-uploads=0").URL()
		bot, bob := signUp(t, "bot", url), signUp(t, "bob", url)
		bridge := bot.startBridge()
		sendFile := func(text string, size int) {
			body := fmt.Sprintf(`{"text":%q,"files":[{"data":%q}]}`, text, strings.Repeat("AAAA", size/3))
			bridge.try("POST /send/bob", body, "Content-Type", "application/json")
		}
		sendFile("never fits", 1_100_000)
		sendFile("fits", 600_000)
		sendFile("needs room", 600_000)
		bridge.try("POST /send/bob", "alert")
		bob.comesToHave("bot", "fits", "alert")
		bridge.ask(200, "the whole quota", "GET /status", "")
		bridge.comesToSay(`"queued":1`, "GET /status")

		bridge.ask(204, "", "DELETE /messages/"+bob.history("bot")[0].ID, "")
		bob.comesToHave("bot", "alert", "needs room")
	})
}

func TestAKilledBridgeLosesNothingAndSendsNothingTwice(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		server := start(t, rig.NoLimits).URL()
		bot, bob := signUp(t, "bot", server), signUp(t, "bob", server)
		var mu sync.Mutex
		var posted []string
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var event struct{ Text string }
			body, _ := io.ReadAll(r.Body)
			mu.Lock()
			defer mu.Unlock()
			if json.Unmarshal(body, &event) == nil && !slices.Contains(posted, event.Text) {
				posted = append(posted, event.Text)
			}
		}))
		defer hook.Close()

		// The caller repeats a request until it is answered, and each bridge dies at some moment after its first answer.
		var want []string
		var firstToken string
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 8 {
			bridge := bot.startBridge("--webhook", hook.URL)
			firstToken = cmp.Or(firstToken, bridge.token)
			last := round == 7
			for answers := 0; !last || answers == 0; answers++ {
				text := strconv.Itoa(len(want))
				status, _ := bridge.try("POST /send/bob", text, "Authorization", "Bearer "+firstToken, "Idempotency-Key", text)
				if status == 0 && answers > 0 {
					break
				} else if status/100 != 2 {
					t.Fatalf("got the status %d", status)
				}
				if want = append(want, text); answers == 0 && !last {
					time.AfterFunc(time.Duration(random.IntN(60_000))*time.Microsecond, bridge.kill)
				}
			}
			if !last {
				bridge.kill()
			}
		}
		bob.comesToHave("bot", want...)
		bot.comesToHave("bob", want...)
		rig.Eventually(t, "the webhook has had each event", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(posted) >= len(want)
		})
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(posted, want) {
			t.Errorf("the webhook got %q, want %q", posted, want)
		}
	})
}

// It runs the configuration that docs/bridge.md gives.
func TestTheAlertmanagerRecipe(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	debian, _ := exec.LookPath("prometheus-alertmanager")
	upstream, _ := exec.LookPath("alertmanager")
	program := cmp.Or(debian, upstream)
	if program == "" {
		t.Skip("NOT RUN: this needs Prometheus Alertmanager in PATH")
	}
	server := rig.StartServer(t).URL()
	bot, bob := signUp(t, "alerts", server), signUp(t, "bob", server)
	url := bot.startBridge().url

	config := strings.NewReplacer("/var/lib/shinedm-alerts", bot.home(), "route:\n", "route:\n  group_wait: 0s\n  group_interval: 1s\n").
		Replace(recipe(t, "Prometheus Alertmanager", "yaml", url))
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "alertmanager.yml"), []byte(config), 0o600))
	alertmanager := rig.StartProcess(t, rig.Env(t), `Listening on" address=(127\.0\.0\.1:\d+)`, program,
		"--config.file="+filepath.Join(dir, "alertmanager.yml"), "--storage.path="+dir, "--web.listen-address=127.0.0.1:0", "--cluster.listen-address=")

	const alert = `[{"labels":{"alertname":"DiskFull","instance":"db1"},"annotations":{"summary":"3%% left on /var"},"startsAt":"2020-01-01T00:00:00Z"%s}]`
	var want []string
	for _, state := range []string{"FIRING", "RESOLVED"} {
		end := ""
		if state == "RESOLVED" {
			end = fmt.Sprintf(`,"endsAt":%q`, time.Now().UTC().Format(time.RFC3339Nano))
		}
		if status, _ := request("POST", "http://"+alertmanager.Ready[0]+"/api/v2/alerts", fmt.Sprintf(alert, end), "Content-Type", "application/json"); status != http.StatusOK {
			t.Fatalf("Alertmanager answered %d", status)
		}
		want = append(want, "["+state+"] DiskFull\n3% left on /var\ninstance: db1")
		bob.comesToHave("alerts", want...)
	}
}
