package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/wire"
)

// fill has the server store count messages, whose texts are their numbers, and returns those.
func fill(t *testing.T, r *relay, from, to *device, count int) (texts []string) {
	start := fromNow(-time.Hour)
	for i := range count {
		texts = append(texts, strconv.Itoa(i))
		submit(t, r, wire.OpReceiveIncomingMessage, wire.Submit{IncomingBlobB64: blob(incoming(from, to, start+uint64(i), 0, texts[i]))})
	}
	return texts
}

// countArrivals counts the blocks that clients are sent from now on. It leaves out
// users' notes to themselves, whose echo may come just as the sync that wrote them ends.
func (r *relay) countArrivals() *atomic.Int64 {
	var count atomic.Int64
	r.onReply(wire.EventMessageArrived, func(f *wire.Frame) bool {
		var arrived wire.Arrived
		if json.Unmarshal(f.Payload, &arrived) != nil || !strings.EqualFold(arrived.FromLogin, arrived.ToLogin) {
			count.Add(1)
		}
		return true
	})
	return &count
}

func copyOf(t *testing.T, d *device) *device {
	path := filepath.Join(t.TempDir(), "copy.db")
	check(t, os.WriteFile(path, must(os.ReadFile(d.path)), 0o600))
	return openDevice(t, d.account, path)
}

func TestASecondSyncFetchesNothingEvenIfAcksWereRefused(t *testing.T) {
	r, alice, bob := twoUsers(t)
	fill(t, r, alice, bob, 350)
	replies := 0
	r.onReply(wire.OpAckSessionDelivery, func(f *wire.Frame) bool {
		if replies++; replies%2 == 1 {
			f.Status = http.StatusServiceUnavailable
		}
		return true
	})
	check(t, bob.Sync(t.Context()))
	arrivals := r.countArrivals()
	check(t, bob.Sync(t.Context()))
	if arrivals.Load() != 0 || len(r.acks()) <= 350 {
		t.Errorf("%d came again, after %d acks", arrivals.Load(), len(r.acks()))
	}
}

func TestARestoredOrClonedStoreIsPutRight(t *testing.T) {
	r, alice, bob := twoUsers(t)
	deleted := alice.send("bob", "deleted")
	bob.wantTexts("alice", "deleted")
	backup := copyOf(t, bob)
	alice.send("bob", "later")
	check(t, alice.Delete(t.Context(), deleted.ID))
	bob.wantTexts("alice", "later")

	backup.send("alice", "sent before it logs in")
	backup.wantTexts("alice", "later", "sent before it logs in")
	bob.wantTexts("alice", "later", "sent before it logs in")
	bob.wantTexts("alice", "later", "sent before it logs in")
	if resends := len(sent[wire.Empty](r, wire.OpResendHistory)); resends != 2 {
		t.Errorf("the history was asked for %d times", resends)
	}
}

func TestANewDeviceGetsTheNewestFirstAndListensInOrder(t *testing.T) {
	r, alice, bob := twoUsers(t)
	texts := fill(t, r, alice, bob, 300)
	arrivals := 0
	r.onReply(wire.EventMessageArrived, func(*wire.Frame) bool { arrivals++; return arrivals <= 100 })
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	bob = newDevice(t, bob.account, func(o *client.Options) { o.Fetched = func(int) { interrupt() } })
	wantError(t, bob.Sync(ctx), context.Canceled)
	if part := must(bob.History(t.Context(), "alice", 0)); len(part) > 100 || part[len(part)-1].Text != "299" {
		t.Fatalf("the first %d messages end in %q", len(part), part[len(part)-1].Text)
	}

	r.with(func() { r.tamper = nil })
	l := bob.listen()
	for _, text := range texts {
		l.expect("message " + text)
	}
	l.expect("caught-up")
	alice.send("bob", "live")
	l.expect("message live")
}

// plainStore hides its transactions' paging, as a Store written for the release does.
type plainStore struct{ client.Store }

func (p plainStore) View(ctx context.Context, read func(client.Tx) error) error {
	return p.Store.View(ctx, func(tx client.Tx) error { return read(struct{ client.Tx }{tx}) })
}

func (p plainStore) Update(ctx context.Context, write func(client.Tx) error) error {
	return p.Store.Update(ctx, func(tx client.Tx) error { return write(struct{ client.Tx }{tx}) })
}

func TestPagesOfHistory(t *testing.T) {
	r, alice, bob := twoUsers(t)
	fill(t, r, alice, bob, 7)
	for _, d := range []*device{bob, newDevice(t, bob.account, func(o *client.Options) { o.Store = plainStore{o.Store} })} {
		all := d.history("alice")
		for want, page := range map[string]client.Page{
			"456": {Limit: 3}, "123": {Before: all[4].ID, Limit: 3}, "0": {Before: all[1].ShortID(), Limit: 3},
			"34": {After: all[2].ID, Limit: 2}, "56": {Since: all[5].Time}, "23": {After: all[1].ID, Before: all[4].ID}, "": {After: all[6].ID},
		} {
			got := ""
			for _, m := range must(d.HistoryPage(t.Context(), "ALICE", page)) {
				got += m.Text
			}
			if got != want {
				t.Errorf("%+v gave %q, want %q", page, got, want)
			}
		}
	}
}

// meteredStore counts the keys and values that are read.
type meteredStore struct {
	client.Store
	read atomic.Int64
}

type meteredTx struct {
	client.PagedTx
	read *atomic.Int64
}

func (m *meteredStore) View(ctx context.Context, read func(client.Tx) error) error {
	return m.Store.View(ctx, func(tx client.Tx) error { return read(meteredTx{tx.(client.PagedTx), &m.read}) })
}

func (m *meteredStore) Update(ctx context.Context, write func(client.Tx) error) error {
	return m.Store.Update(ctx, func(tx client.Tx) error { return write(meteredTx{tx.(client.PagedTx), &m.read}) })
}

func (m meteredTx) Get(key string) ([]byte, error) {
	m.read.Add(1)
	return m.PagedTx.Get(key)
}

func (m meteredTx) Keys(from, to string) ([]string, error) {
	keys, err := m.PagedTx.Keys(from, to)
	m.read.Add(int64(len(keys)))
	return keys, err
}

func TestEverydayCallsReadNoMoreOfALongHistory(t *testing.T) {
	r, alice, bob := twoUsers(t)
	store := &meteredStore{}
	bob = newDevice(t, bob.account, func(o *client.Options) { store.Store, o.Store = o.Store, store })
	cost := func() int64 {
		history := bob.history("alice")
		check(t, bob.MarkRead(t.Context(), history[len(history)-1].ID))
		m := alice.send("bob", "one more")
		check(t, bob.Sync(t.Context()))
		store.read.Store(0)
		must(bob.History(t.Context(), "alice", 1))
		must(bob.Chats(t.Context()))
		check(t, bob.MarkRead(t.Context(), m.ID))
		return store.read.Load()
	}
	alice.send("bob", "first")
	short := cost()
	fill(t, r, alice, bob, 200)
	if long := cost(); long != short {
		t.Errorf("%d reads with a short history, and %d with a long one", short, long)
	}
}

func TestEveryDeviceAgreesOnWhatIsRead(t *testing.T) {
	rig.Slow(t)
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	readAll := func(count, wantPairs int) {
		t.Helper()
		var last client.Message
		for range count {
			last = alice.send("bob", "text")
		}
		check(t, bob.Sync(ctx))
		before := r.pairs()
		check(t, bob.MarkRead(ctx, last.ID))
		check(t, bob.MarkRead(ctx, last.ID))
		if pairs := r.pairs() - before; pairs != wantPairs {
			t.Errorf("reading %d sent %d pairs, want %d", count, pairs, wantPairs)
		}
		for peer, d := range map[string]*device{"alice": newDevice(t, bob.account), "bob": newDevice(t, alice.account)} {
			if slices.ContainsFunc(d.history(peer), func(m client.Message) bool { return !m.Read }) || must(d.Chat(ctx, peer)).Unread != 0 {
				t.Errorf("a device of %s has unread messages", d.account.Login)
			}
		}
	}
	readAll(3, 1)
	readAll(501, 2)
}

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

func TestASessionThatTheServerLostIsReplacedUnasked(t *testing.T) {
	r, alice, bob := twoUsers(t)
	check(t, bob.Login(t.Context()))
	r.onReply(wire.OpSessionLogin, func(f *wire.Frame) bool {
		f.Status, f.Error = 422, wire.CodeSessionNotFound
		return true
	})
	alice.send("bob", "hello")
	bob.wantTexts("alice", "hello")
}

func TestAHandlerCanSkipAnEventOrPutItOff(t *testing.T) {
	_, alice, bob := twoUsers(t)
	alice.send("bob", "hopeless")
	regretted := alice.send("bob", "regretted")
	alice.send("bob", "fine")
	var got []string
	done := errors.New("done")
	wantError(t, bob.Listen(t.Context(), func(e client.Event) error {
		switch got = append(got, e.Message.Text); e.Message.Text {
		case "hopeless":
			_, err := bob.Send(t.Context(), "nobody", "hello")
			return client.SkipIfFinal(err)
		case "regretted":
			return errors.Join(client.ErrLater, bob.Delete(t.Context(), regretted.ID))
		}
		return done
	}), done)
	if !slices.Equal(got, []string{"hopeless", "regretted", "fine"}) || len(bob.warned()) != 2 {
		t.Errorf("got %q and the warnings %v", got, bob.warned())
	}
	if err := client.SkipIfFinal(client.ErrUnreachable); errors.Is(err, client.ErrSkip) {
		t.Error("an outage would skip events")
	}
}

func TestOfTwoReactionsTheLaterWinsInAnyOrder(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	m := alice.send("bob", "hello")
	check(t, bob.Sync(ctx))
	for _, emoji := range []string{"👎", "", "👍"} {
		check(t, bob.React(ctx, m.ID, emoji))
	}
	check(t, alice.React(ctx, m.ID, "🙂"))
	want := []client.Reaction{{From: "Alice", Emoji: "🙂"}, {From: "bob", Emoji: "👍"}}
	for _, got := range []client.Message{bob.history("alice")[0], newDevice(t, alice.account).history("bob")[0]} {
		if !slices.Equal(got.Reactions, want) {
			t.Errorf("got %v", got.Reactions)
		}
	}
}

func TestUploadsWaitOutARateLimit(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice = newDevice(t, alice.account, func(o *client.Options) { o.RetryFor = time.Nanosecond })
	var uploads atomic.Int64
	r.with(func() {
		r.serve = func(w http.ResponseWriter, req *http.Request) bool {
			refuse := req.URL.Path == "/upload" && uploads.Add(1)%2 == 0
			if refuse {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return refuse
		}
	})
	m := must(alice.Send(t.Context(), "bob", "", fileOf("a", []byte("1")), fileOf("b", []byte("2")), fileOf("c", []byte("3"))))
	for i, file := range m.Files {
		if got := must(bob.Download(t.Context(), file)); string(got) != strconv.Itoa(i+1) {
			t.Errorf("%s holds %q", file.Name, got)
		}
	}
}

// It is not parallel, so that no other test's allocations are counted.
func TestManyLargeFilesTakeTheMemoryOfOne(t *testing.T) {
	const size = 4 << 20
	t.Setenv("TMPDIR", t.TempDir())
	alice := newDevice(t, must(client.NewAccount("alice", rig.InProcess(t, server.Options{}).URL())))
	check(t, alice.Register(t.Context()))
	var files []fs.File
	for i := range envelope.MaxAttachments {
		files = append(files, fileOf(fmt.Sprint(i), bytes.Repeat([]byte{byte(i)}, size-i)))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m := must(alice.Send(t.Context(), "alice", "", files...))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 3*size {
		t.Errorf("sending 12 files of %d bytes allocated %d, the server's share included", size, used)
	}
	for i, file := range m.Files {
		if !bytes.Equal(must(alice.Download(t.Context(), file)), bytes.Repeat([]byte{byte(i)}, size-i)) {
			t.Errorf("file %d came out different", i)
		}
	}
	if left := must(os.ReadDir(os.TempDir())); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
