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

// background starts a program, and waits until its output matches ready. It returns the match's groups.
func background(t *testing.T, env []string, ready string, command ...string) (groups []string, kill func()) {
	t.Helper()
	p := rig.StartProcess(t, env, ready, command...)
	return p.Ready, func() { _ = p.End(os.Kill) }
}

func (p person) startBridge(flags ...string) (url, token string, kill func()) {
	groups, kill := background(p.t, p.Env, `ready at (\S+)\n.*SHINEDM_BRIDGE_TOKEN=(\S+)\n`, append([]string{p.Binary, "bridge", "--listen=127.0.0.1:0"}, flags...)...)
	return groups[0], groups[1], kill
}

// post returns the status, or 0 if no answer came.
func post(url, body string, headers ...string) int {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Close = true
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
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
			url, token, kill := bot.startBridge("--webhook", hook.URL)
			firstToken = cmp.Or(firstToken, token)
			last := round == 7
			for answers := 0; !last || answers == 0; answers++ {
				text := strconv.Itoa(len(want))
				status := post(url+"/send/bob", text, "Authorization", "Bearer "+firstToken, "Idempotency-Key", text)
				if status == 0 && answers > 0 {
					break
				} else if status/100 != 2 {
					t.Fatalf("got the status %d", status)
				}
				if want = append(want, text); answers == 0 && !last {
					time.AfterFunc(time.Duration(random.IntN(60_000))*time.Microsecond, kill)
				}
			}
			if !last {
				kill()
			}
		}
		bob.comesToHave("bot", want...)
		bot.comesToHave("bob", want...)
		rig.Eventually(t, "the webhook has had each event, in order", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return slices.Equal(posted, want)
		})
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
	url, _, _ := bot.startBridge()

	config := strings.NewReplacer("/var/lib/shinedm-alerts", bot.home(), "route:\n", "route:\n  group_wait: 0s\n  group_interval: 1s\n").
		Replace(recipe(t, "Prometheus Alertmanager", "yaml", url))
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(dir, "alertmanager.yml"), []byte(config), 0o600))
	groups, _ := background(t, rig.Env(t), `Listening on" address=(127\.0\.0\.1:\d+)`, program,
		"--config.file="+filepath.Join(dir, "alertmanager.yml"), "--storage.path="+dir, "--web.listen-address=127.0.0.1:0", "--cluster.listen-address=")

	const alert = `[{"labels":{"alertname":"DiskFull","instance":"db1"},"annotations":{"summary":"3%% left on /var"},"startsAt":"2020-01-01T00:00:00Z"%s}]`
	var want []string
	for _, state := range []string{"FIRING", "RESOLVED"} {
		end := ""
		if state == "RESOLVED" {
			end = fmt.Sprintf(`,"endsAt":%q`, time.Now().UTC().Format(time.RFC3339Nano))
		}
		if status := post("http://"+groups[0]+"/api/v2/alerts", fmt.Sprintf(alert, end), "Content-Type", "application/json"); status != http.StatusOK {
			t.Fatalf("Alertmanager answered %d", status)
		}
		want = append(want, "["+state+"] DiskFull\n3% left on /var\ninstance: db1")
		bob.comesToHave("alerts", want...)
	}
}
