package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestRegisteringAgainNeedsTheSameKey(t *testing.T) {
	r, alice, _ := twoUsers(t)
	check(t, alice.Register(t.Context()))
	if servers := must(alice.Contact(t.Context(), "alice")).AccessServers; len(servers) != 1 || servers[0] != r.url {
		t.Errorf("the access servers are %q", servers)
	}
	if err := alice.Register(t.Context(), r.upstream); err == nil {
		t.Error("new access servers were passed over in silence")
	}
	impostor := newDevice(t, must(client.NewAccount("ALICE", r.url)))
	if refusal, ok := errors.AsType[*client.ServerError](impostor.Register(t.Context())); !ok || refusal.Code != wire.CodeUserAlreadyExists {
		t.Errorf("got %v", refusal)
	}
	wantError(t, impostor.Login(t.Context()), client.ErrWrongKey)
}

func TestAnotherServersChallengeIsNotSigned(t *testing.T) {
	r, alice, bob := twoUsers(t)
	check(t, bob.Login(t.Context()))
	for op, d := range map[string]*device{wire.OpAuthChallenge: alice, wire.OpGetServerInfo: bob} {
		r.onReply(op, func(f *wire.Frame) bool {
			f.Payload = []byte(`{"authNonce": "home.example:443|abc", "nonce": "home.example:443|abc"}`)
			return true
		})
		if err := d.Sync(t.Context()); err == nil || !strings.Contains(err.Error(), "home.example") {
			t.Errorf("%s: got %v", op, err)
		}
	}
	if len(sent[wire.Empty](r, wire.OpCreateAuthSession)) != 1 || len(sent[wire.Empty](r, wire.OpSessionLogin)) != 0 {
		t.Error("a signature was sent")
	}
}

func TestARevokedDeviceStaysOutUntilItLogsIn(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	l := bob.listen()
	l.expect("caught-up")
	offline, laptop := newDevice(t, bob.account), newDevice(t, bob.account)
	check(t, offline.Login(ctx))
	for _, d := range must(laptop.Devices(ctx)) {
		if !d.Current {
			check(t, laptop.Revoke(ctx, d.ID))
			wantError(t, laptop.Revoke(ctx, d.ID), client.ErrNotFound)
		}
	}
	l.expect("")
	wantError(t, l.stop(), client.ErrRevoked)
	wantError(t, bob.Sync(ctx), client.ErrRevoked)

	alice.send("bob", "hello")
	for _, d := range []*device{bob, offline} {
		check(t, d.Login(ctx))
		d.wantTexts("alice", "hello")
	}
}

func TestASignOutOrBlockWhoseNoteIsRefusedIsNotCalledDone(t *testing.T) {
	r, _, bob := twoUsers(t)
	ctx, laptop := t.Context(), newDevice(t, bob.account)
	lost := must(laptop.Devices(ctx))[0]
	if !lost.Current {
		t.Fatalf("the latest login is %+v", lost)
	}
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool {
		f.Status, f.OK, f.Error = 403, false, wire.CodeQuotaExceeded
		return true
	})
	wantError(t, bob.Revoke(ctx, lost.ID), client.ErrUnfinished)
	wantError(t, laptop.Sync(ctx), client.ErrRevoked)
	wantError(t, bob.Block(ctx, "alice"), client.ErrUnfinished)
	if blocked := must(bob.Blocked(ctx)); len(blocked) != 1 {
		t.Errorf("the server blocks %v", blocked)
	}
	r.onReply("", nil)
	must(bob.Reconcile(ctx))
	check(t, bob.Revoke(ctx, must(bob.Devices(ctx))[0].ID)) // It is this device.
}

func TestProcessesThatShareAStoreAreOneDevice(t *testing.T) {
	_, alice, bob := twoUsers(t)
	alice.send("bob", "hello")
	var all sync.WaitGroup
	for range 4 {
		process := openDevice(t, bob.account, bob.path)
		all.Go(func() {
			if err := process.Sync(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	eventually(t, "one device", func() bool { return len(must(bob.Devices(t.Context()))) == 1 })
	bob.listen().expect("message hello", "caught-up")
}

func TestADeviceInMemoryLeavesNoSession(t *testing.T) {
	_, alice, _ := twoUsers(t)
	passing := must(client.New(t.Context(), alice.account, client.Options{}))
	check(t, passing.Sync(t.Context()))
	check(t, passing.Close())
	if devices := must(alice.Devices(t.Context())); len(devices) != 1 {
		t.Errorf("got %+v", devices)
	}
}

func TestListenOutlastsAnOutage(t *testing.T) {
	r, alice, bob := twoUsers(t)
	l := bob.listen()
	l.expect("caught-up")
	r.setDown(true)
	hasty := newDevice(t, alice.account, func(o *client.Options) { o.RetryFor = time.Millisecond })
	_, err := hasty.Send(t.Context(), "bob", "lost")
	wantError(t, err, client.ErrUnreachable)
	eventually(t, "a warning", func() bool { return len(bob.warned()) > 0 })

	r.setDown(false)
	l.expect("caught-up")
	alice.send("bob", "back")
	l.expect("message back")
}

func TestFailoverToAnotherAccessServer(t *testing.T) {
	t.Parallel()
	first := startRelay(t, server.Options{})
	second := startRelay(t, server.Options{Directory: first.upstream})
	alice, bob := register(t, first, "alice", first.url, second.url), register(t, first, "bob", first.url, second.url)
	l := bob.listen()
	l.expect("caught-up")
	alice.send("bob", "through the first")
	l.expect("message through the first")

	first.setDown(true)
	l.expect("caught-up")
	m := must(alice.Send(t.Context(), "bob", "through the second", fileOf("a", []byte("content"))))
	l.expect("message through the second")
	if got := must(bob.Download(t.Context(), m.Files[0])); string(got) != "content" {
		t.Errorf("got %q", got)
	}
}

func TestANewDeviceGoesFromTheDirectoryToItsAccessServer(t *testing.T) {
	t.Parallel()
	directory := startRelay(t, server.Options{})
	access := startRelay(t, server.Options{Directory: directory.upstream})
	bob := register(t, directory, "bob", access.url)
	check(t, newDevice(t, bob.account).Sync(t.Context()))
	if len(sent[wire.Empty](directory, wire.OpCreateAuthSession)) != 0 || len(sent[wire.Empty](access, wire.OpCreateAuthSession)) != 1 {
		t.Error("the device logged in to the wrong server")
	}
}

func TestAServerWithoutTheAdditions(t *testing.T) {
	r, alice, bob := twoUsers(t)
	m := alice.send("bob", "hello")
	r.with(func() {
		r.tamper = func(f *wire.Frame) bool {
			switch f.Op {
			case wire.OpGetServerInfo:
				f.Payload = must(json.Marshal(map[string]string{"url": r.url}))
			case wire.EventBacklogDrained:
				f.Op = "SomethingElse"
			}
			return true
		}
	})
	eventually(t, "the message", func() bool { return len(bob.history("alice")) == 1 })
	if acks := sent[wire.Acks](r, wire.OpAckSessionDelivery); len(acks) == 0 || acks[0].MessageKey != m.ID+"|1" {
		t.Errorf("want single acks, got %+v", acks)
	}
}

func TestRecoveryText(t *testing.T) {
	const key = "gbY32PzSxtpjWeaWMROhFw3nleS3JbhNHgtM/Z7FjOk="
	const file = "login: bob\nserver: wss://chat.example/ws\nkey: " + key + "\n"
	for _, text := range []string{
		file,
		"\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"),
		"Keep this safe: it is your account.\n\n  KEY : " + key + " \nServer:\twss://chat.example/ws\nLogin: bob",
		file + file,
	} {
		if account, err := client.ParseRecovery(text); err != nil || account.Recovery() != file {
			t.Errorf("%q: got %v, %v", text, account, err)
		}
	}
	for _, text := range []string{key, " " + key[:20] + "\r\n" + key[20:43] + "\n", strings.ReplaceAll(key, "/", "_"), "key: " + key} {
		if account, err := client.ParseRecovery(text); err != nil || account.Login != "" || wire.EncodeBase64(account.Key.Seed()) != key {
			t.Errorf("%q: got %v, %v", text, account, err)
		}
	}
	for _, text := range []string{"", key[:40], key + key, "login: bob\n", file + "login: alice\n"} {
		if _, err := client.ParseRecovery(text); err == nil || strings.Contains(err.Error(), key[:20]) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if printed := fmt.Sprintf("%v", must(client.ParseRecovery(file))); printed != "bob at wss://chat.example/ws" {
		t.Errorf("an account prints as %s", printed)
	}
}

func TestServerAddresses(t *testing.T) {
	for typed, want := range map[string]string{
		"chat.example":           "wss://chat.example/ws",
		"HTTP://Chat.Example/":   "ws://chat.example/ws",
		" localhost:7000 ":       "ws://localhost:7000/ws",
		"127.0.0.1:7000":         "ws://127.0.0.1:7000/ws",
		"[::1]:7000":             "ws://[::1]:7000/ws",
		"https://localhost:7000": "wss://localhost:7000/ws",
		"localhost.example":      "wss://localhost.example/ws",
		"ftp://chat.example":     "",
	} {
		if account, err := client.NewAccount("bob", typed); account.Server != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", typed, account.Server, err)
		}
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
