package bridge_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/bridge"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/server"
)

const (
	token     = "the-token"
	anyStatus = 0
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a server, the user bob, and a bridge for the user bot.
type world struct {
	t          testing.TB
	front      *rig.Relay
	address    string // the server's own
	bob        *client.Client
	bobAccount client.Account
	bot        client.Account
	path       string
	web        *http.Client
	log        rig.Log

	url  string
	stop func()
}

func newWorld(t testing.TB, webhook string) *world {
	s, front := rig.InProcessBehindRelay(t, server.Options{})
	w := &world{t: t, front: front, address: s.Addr().String(), path: filepath.Join(t.TempDir(), "bot.db")}
	w.web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	w.bobAccount, w.bob = w.register("bob")
	w.bot, _ = w.register("bot")
	w.start(webhook)
	return w
}

func (w *world) open(account client.Account) *client.Client {
	c := must(client.New(w.t.Context(), account, client.Options{}))
	w.t.Cleanup(func() { c.Close() })
	return c
}

func (w *world) register(login string) (client.Account, *client.Client) {
	account := must(client.NewAccount(login, w.front.URL()))
	c := w.open(account)
	rig.Must(w.t, c.Register(w.t.Context()))
	return account, c
}

func (w *world) start(webhook string) {
	ctx, cancel := context.WithCancel(w.t.Context())
	store := must(sqlitestore.Open(ctx, w.path))
	c := must(client.New(ctx, w.bot, client.Options{Store: store, Warn: func(err error) { fmt.Fprintln(&w.log, err) }}))
	b := must(bridge.New(bridge.Options{Client: c, Store: store, Token: token, Webhook: webhook, Wait: rig.Patience}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var running sync.WaitGroup
	running.Go(func() {
		if err := b.Run(ctx, listener); ctx.Err() == nil {
			w.t.Errorf("the bridge ended: %v", err)
		}
	})
	w.url, w.stop = "http://"+listener.Addr().String(), sync.OnceFunc(func() {
		w.web.CloseIdleConnections()
		cancel()
		running.Wait()
		c.Close()
		store.Close()
	})
	w.t.Cleanup(w.stop)
}

// ask makes a request, given as "METHOD /path", and requires a status and a part of the answer. headers are names and values.
func (w *world) ask(status int, part, route, body string, headers ...string) string {
	w.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequest(method, w.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := w.web.Do(request)
	if err != nil {
		w.t.Errorf("%s: %v", route, err)
		return ""
	}
	defer response.Body.Close()
	answer := string(must(io.ReadAll(response.Body)))
	checkDescribed(w.t, response, answer)
	if status != anyStatus && response.StatusCode != status || !strings.Contains(answer, part) {
		w.t.Errorf("%s: got %d %s, want %d with %q", route, response.StatusCode, answer, status, part)
	}
	return answer
}

func (w *world) history() []client.Message {
	rig.Must(w.t, w.bob.Sync(w.t.Context()))
	return must(w.bob.History(w.t.Context(), "bot", 0))
}

func (w *world) wantTexts(want ...string) {
	w.t.Helper()
	var got []string
	for _, m := range w.history() {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("bob has %q, want %q", got, want)
	}
}

func (w *world) awaitEmptyOutbox() {
	rig.Eventually(w.t, "the outbox is empty", func() bool { return strings.Contains(w.ask(200, "", "GET /status", ""), `"queued":0`) })
}

var asJSON = []string{"Content-Type", "application/json; charset=utf-8"}

func TestTheThreeFormsOfARequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.register("carol")
	w.ask(200, `"status":"sent"`, "POST /send/BOB", "\ufeffa+b=100%&c\r\n")
	question := must(w.bob.Send(t.Context(), "bot", "which?"))
	w.ask(200, "", "POST /send", `{"to":"bob","text":"this","replyTo":"`+question.ShortID()+`","files":[{"name":"a.txt","data":"YQ=="}]}`, asJSON...)
	w.ask(207, `"to":"nobody","status":"failed"`, "POST /send/carol", `{"to":["bob","nobody"],"text":"all"}`, asJSON...)

	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	rig.Must(t, parts.WriteField("to", "bob, carol"))
	rig.Must(t, parts.WriteField("text", "a form"))
	must(must(parts.CreateFormFile("file", "b.bin")).Write([]byte{0, 255}))
	w.ask(400, "", "POST /send", body.String(), "Content-Type", parts.FormDataContentType()) // It is cut short.
	rig.Must(t, parts.Close())
	w.ask(200, `"to":"carol","status":"sent"`, "POST /send", body.String(), "Content-Type", parts.FormDataContentType())

	w.wantTexts("a+b=100%&c", "which?", "this", "all", "a form")
	history := w.history()
	if history[2].ReplyTo != question.ID || string(must(w.bob.Download(t.Context(), history[2].Files[0]))) != "a" ||
		string(must(w.bob.Download(t.Context(), history[4].Files[0]))) != "\x00\xff" {
		t.Errorf("bob has %+v", history)
	}
}

func TestBadRequestsAreRefusedAndSendNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	for _, route := range []string{"POST /send/bob", "GET /status", "GET /files/a/0", "GET /nothing"} {
		for _, given := range []string{"", "Bearer ", "Bearer " + token + "x", "Basic " + token} {
			w.ask(401, "Authorization", route, "hello", "Authorization", given)
		}
	}
	w.ask(400, "empty", "POST /send/bob", "")
	w.ask(400, "no recipient", "POST /send/", "hello")
	w.ask(400, "not a login", "POST /send/b%20b", "hello")
	w.ask(400, "not UTF-8", "POST /send/bob", "caf\xe9")
	w.ask(400, "not UTF-8", "POST /send/bob", "{\"text\":\"caf\xe9\"}", asJSON...)
	w.ask(400, "unknown field", "POST /send/bob", `{"txet":"hello"}`, asJSON...)
	w.ask(400, "not one JSON value", "POST /send/bob", `{"text":"a"} {"text":"b"}`, asJSON...)
	w.ask(400, "no alerts", "POST /alertmanager/bob", `{}`)
	w.ask(404, "knows no user", "POST /send/nobody", "hello")
	w.ask(404, "no message", "POST /send/bob", `{"text":"a","replyTo":"12345678"}`, asJSON...)
	w.ask(404, "no ticket", "GET /tickets/1", "")
	w.ask(413, "as a file", "POST /send/bob", strings.Repeat("x", e2ee.MaxTextSize+1))
	w.ask(413, "too long", "POST /send/bob", strings.Repeat("x", form.MaxText+1))

	// The refusal comes before any of the body does.
	conn := must(net.Dial("tcp", strings.TrimPrefix(w.url, "http://")))
	defer conn.Close()
	fmt.Fprintf(conn, "POST /send/bob HTTP/1.1\r\nHost: b\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", token, bridge.MaxRequestSize+1)
	if status := string(must(io.ReadAll(io.LimitReader(conn, 12)))); status != "HTTP/1.1 413" {
		t.Errorf("got %q", status)
	}
	w.wantTexts()
}

func TestAnIdempotencyKeyMakesARepeatHarmless(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	const body = `{"text":"once","files":[{"name":"a","data":"YQ=="}]}`
	keyed := append([]string{"Idempotency-Key", "k1"}, asJSON...)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { w.ask(200, "sent", "POST /send/bob", body, keyed...) })
	}
	all.Wait()
	first := w.ask(200, "sent", "POST /send/bob", body, keyed...)
	w.stop()
	w.start("")
	w.ask(200, first, "POST /send/bob", body, keyed...)
	w.ask(422, "another message", "POST /send/bob", `{"text":"other"}`, keyed...)
	w.wantTexts("once")

	// Only what was given up is tried again.
	w.ask(207, "failed", "POST /send/bob,carol", body, keyed...)
	w.register("carol")
	w.ask(200, "carol", "POST /send/bob,carol", body, keyed...)
	w.wantTexts("once")
}

func TestTheOutboxOutlastsAnOutageARestartAndAClear(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.ask(200, "", "POST /send/bob", "before")
	w.front.PointAt("")
	w.front.Cut()
	w.stop()
	w.start("")
	var want []string
	var last struct{ Results []struct{ Ticket string } }
	for i := range 70 {
		want = append(want, strconv.Itoa(i))
		rig.Must(t, json.Unmarshal([]byte(w.ask(202, `"status":"queued"`, "POST /send/bob", want[i])), &last))
	}
	w.ask(200, `"queued":70`, "GET /status", "")
	var mistake struct{ Results []struct{ Ticket string } }
	rig.Must(t, json.Unmarshal([]byte(w.ask(202, "", "POST /send/bob", "a mistake")), &mistake))
	if bytes.Contains(must(os.ReadFile(w.path)), []byte("mistake")) {
		t.Error("the outbox holds readable text")
	}
	w.ask(200, "withdrawn", "DELETE /tickets/"+mistake.Results[0].Ticket, "")
	w.stop()

	w.front.PointAt(w.address)
	rig.Must(t, w.bob.Clear(t.Context(), "bot"))
	w.start("")
	w.awaitEmptyOutbox()
	w.ask(200, `"status":"sent"`, "GET /tickets/"+last.Results[0].Ticket, "")
	w.ask(409, "", "DELETE /tickets/"+last.Results[0].Ticket, "")
	w.wantTexts(want...)
}

func TestLostAnswersSendNothingTwice(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.ask(200, "", "POST /send/bob", "0")
	w.front.PointAt("")
	w.front.Cut()
	want := []string{"0"}
	for i := 1; i < 40; i++ {
		want = append(want, strconv.Itoa(i))
		w.ask(202, "", "POST /send/bob", want[i])
	}
	for cut := range int64(8) {
		dials := w.front.Dials.Load()
		w.front.CutAfter(3000 + 311*cut)
		w.front.PointAt(w.address)
		rig.Eventually(t, "the bridge dials again", func() bool {
			return w.front.Dials.Load() > dials+1 || strings.Contains(w.ask(200, "", "GET /status", ""), `"queued":0`)
		})
	}
	w.awaitEmptyOutbox()
	w.wantTexts(want...)
}

func TestAQueuedAlertFollowsAReplacedKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.ask(200, "", "POST /send/bob", "to the old key")
	w.front.PointAt("")
	w.front.Cut()
	w.ask(202, "", "POST /send/bob", "to the new key")
	w.stop()
	w.front.PointAt(w.address)
	next := must(w.bobAccount.WithNewKey())
	rig.Must(t, w.bob.ReplaceKey(t.Context(), next))
	w.bob = w.open(next)

	w.start("")
	w.awaitEmptyOutbox()
	w.wantTexts("to the old key", "to the new key")
	fingerprint := e2ee.Fingerprint(next.Key.Public().(ed25519.PublicKey))
	w.ask(200, `"new":"`+fingerprint+`","followed":true`, "GET /events", "")
	w.ask(200, `"earlier":false`, "POST /contacts/bob/trust", fingerprint)
}

func TestAlertsBecomeText(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	const alert = `{"status":"firing","labels":{"alertname":"DiskFull","instance":"db1"},"annotations":{"summary":"%s"}}`
	w.ask(200, "", "POST /alertmanager/bob", fmt.Sprintf(`{"version":"4","alerts":[`+alert+`]}`, "3% left"), asJSON...)
	w.wantTexts("[FIRING] DiskFull\n3% left\ninstance: db1")
	many := slices.Repeat([]string{fmt.Sprintf(alert, strings.Repeat("я", 9000))}, 10)
	w.ask(200, "", "POST /alertmanager/bob", `{"alerts":[`+strings.Join(many, ",")+`]}`, asJSON...)
	if text := w.history()[1].Text; !strings.HasSuffix(text, "…\n\nand 6 more") {
		t.Errorf("a long notification ends in %q", text[len(text)-30:])
	}
}

func TestTheWebhookGetsEachEventInOrder(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	var tries atomic.Int64
	events := make(chan form.Event, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		body, mac := must(io.ReadAll(r.Body)), hmac.New(sha256.New, []byte(token))
		mac.Write(body)
		event := form.Event{Message: &form.Message{}}
		if json.Unmarshal(body, &event) != nil || r.Header.Get(bridge.SignatureHeader) != fmt.Sprintf("sha256=%x", mac.Sum(nil)) {
			t.Errorf("got %s, signed %q", body, r.Header.Get(bridge.SignatureHeader))
		}
		switch {
		case failing.Load():
			answer.WriteHeader([]int{500, 429, 302}[tries.Add(1)%3])
		case event.Text == "poison":
			answer.WriteHeader(http.StatusBadRequest)
		default:
			events <- event
		}
	}))
	defer hook.Close()
	expect := func(want string) form.Event {
		t.Helper()
		select {
		case got := <-events:
			if strings.TrimSpace(string(got.Event)+" "+got.Text) != want {
				t.Fatalf("got %s %q, want %q", got.Event, got.Text, want)
			}
			return got
		case <-time.After(rig.Patience):
			t.Fatalf("no %q", want)
			return form.Event{}
		}
	}

	failing.Store(true)
	w := newWorld(t, hook.URL)
	must(w.bob.Send(t.Context(), "bot", "one"))
	poison := must(w.bob.Send(t.Context(), "bot", "poison"))
	regretted := must(w.bob.Send(t.Context(), "bot", "regretted", must(fstest.MapFS{"a": {}}.Open("a"))))
	must(w.bob.Send(t.Context(), "bot", "two", must(fstest.MapFS{"a": {Data: []byte("content")}}.Open("a"))))
	rig.Eventually(t, "the webhook has failed in every way", func() bool { return tries.Load() > 3 })
	w.ask(200, "the webhook answered", "GET /status", "")
	w.stop()
	rig.Must(t, w.bob.Delete(t.Context(), regretted.ID))
	w.start("")
	w.ask(404, "deleted", "GET /files/"+regretted.ShortID()+"/0", "")
	w.stop()
	failing.Store(false)
	w.start(hook.URL)

	expect("message one")
	withFile := expect("message two")
	expect("deleted")
	w.ask(200, "content", "GET /files/"+withFile.ID+"/0", "")
	w.ask(404, "numbered from 0", "GET /files/"+withFile.ID+"/1", "")
	status := w.ask(200, `"id":"`+poison.ShortID()+`","status":400`, "GET /status", "")
	if strings.Contains(status, "failingSince") {
		t.Errorf("the webhook works again, but the status is %s", status)
	}
	if !strings.Contains(w.log.String(), "set aside") {
		t.Errorf("the log has only: %s", &w.log)
	}
	w.ask(409, "webhook", "GET /events", "")
	w.ask(200, "", "POST /send/bob", "mine")
	expect("message mine")
}

// Each request waits until the server has stored its message, and all go to one user, in order.
func BenchmarkBridge(b *testing.B) {
	const messages = 3000
	for _, callers := range []int{1, 16, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			w := newWorld(b, "")
			w.ask(200, "", "POST /send/bob", "warm")
			b.ResetTimer()
			var sent atomic.Int64
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					for sent.Add(1) <= messages {
						w.ask(200, "", "POST /send/bob", "disk is full")
					}
				})
			}
			all.Wait()
			b.ReportMetric(messages/b.Elapsed().Seconds(), "messages/s")
		})
	}
}

func TestAPictureThatCannotBeCleanedIsSentOnlyIfAskedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	const heic = `{"text":"look","files":[{"name":"a.heic","data":"AAAAGGZ0eXBoZWlj"}]}`
	w.ask(400, "original=true", "POST /send/bob", heic, asJSON...)
	w.ask(400, "true or false", "POST /send/bob?original=perhaps", heic, asJSON...)
	w.ask(200, `"status":"sent"`, "POST /send/bob?original=true", heic, asJSON...)
	w.wantTexts("look")
}
