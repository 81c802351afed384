package client_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// lieAbout lets change rewrite a user's record in every reply.
func (r *relay) lieAbout(login string, change func(*wire.User)) {
	r.with(func() {
		r.tamper = func(f *wire.Frame) bool {
			var found wire.FoundUser
			isRecord := f.Op == wire.OpGetUser || f.Op == wire.OpRefreshUser
			if isRecord && json.Unmarshal(f.Payload, &found) == nil && found.Exists && found.Login == login {
				change(found.User)
				f.Payload = must(json.Marshal(found))
			}
			var greeting wire.Greeting
			if f.Op == wire.OpGetServerInfo && json.Unmarshal(f.Payload, &greeting) == nil {
				greeting.User = nil // The device then asks with GetUser.
				f.Payload = must(json.Marshal(greeting))
			}
			return true
		}
	})
}

// swapKey makes the server claim a key of its own for a user, and returns the impostor who has it.
func (r *relay) swapKey(victim *device) *device {
	impostor := &device{account: must(client.NewAccount(victim.account.Login, r.url))}
	r.lieAbout(victim.account.Login, func(u *wire.User) { u.ClientKey, u.Version = wire.EncodeBase64(impostor.key()), u.Version+1 })
	return impostor
}

// sealedTo counts the submitted pairs that reader can open.
func (r *relay) sealedTo(reader *device) (count int) {
	for _, pair := range sent[wire.Submit](r, wire.OpSendMessagePair) {
		b := must(envelope.Parse(must(wire.DecodeBase64(pair.IncomingBlobB64))))
		if _, err := e2ee.Open(reader.account.Key, b.Key(), b.RevisionTimeMs, b.Body); err == nil {
			count++
		}
	}
	return count
}

// reopen returns the same device in a new process.
func (d *device) reopen(adjust ...func(*client.Options)) *device {
	return openDevice(d.t, d.account, d.path, adjust...)
}

func (d *device) replaceKey() *device {
	next := must(d.account.WithNewKey())
	check(d.t, d.ReplaceKey(d.t.Context(), next))
	return openDevice(d.t, next, d.path)
}

func TestASwappedKeyGetsNothingAndSaysNothingUntilItIsTrusted(t *testing.T) {
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	old := alice.send("bob", "before")
	impostor := r.swapKey(bob)
	forged := []*envelope.Signed{
		incoming(impostor, alice, fromNow(time.Second), 0, "forged"),
		impostor.sign(envelope.Block{ID: must(parseID(old.ID)), Type: envelope.MessageDeletedByRecipient}),
	}

	alice = alice.reopen()
	_, err := alice.Send(ctx, "bob", "secret")
	if change, ok := errors.AsType[*client.KeyChange](err); !ok || !change.Old.Equal(bob.key()) || !change.New.Equal(impostor.key()) {
		t.Fatalf("got %v", err)
	}
	_, err = alice.Edit(ctx, old.ID, "secret")
	wantError(t, err, client.ErrKeyChanged)
	_, err = alice.Reencrypt(ctx, "bob")
	wantError(t, err, client.ErrKeyChanged)
	wantError(t, alice.React(ctx, old.ID, "👍"), client.ErrKeyChanged)
	r.deliver(forged...)
	alice.wantTexts("bob", "before")
	alice.listen().expect("message before", "key-changed", "caught-up")
	if held := must(alice.HeldKeys(ctx)); len(held) != 1 || held[0].Time.IsZero() || r.sealedTo(impostor) != 0 {
		t.Fatalf("%+v are held, and the impostor can read %d pairs", held, r.sealedTo(impostor))
	}

	check(t, alice.Trust(ctx, "BOB", impostor.key()))
	if done := must(alice.Reencrypt(ctx, "bob")); done != 1 || r.sealedTo(impostor) != 1 || len(must(alice.HeldKeys(ctx))) != 0 {
		t.Errorf("re-encrypted %d after the key was trusted", done)
	}
}

func parseID(baseKey string) (envelope.ID, error) {
	id, _, err := envelope.ParseMessageKey(baseKey + "|1")
	return id, err
}

func TestASignedChangeIsFollowedUnlessTheStoreIsStrict(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	strict := newDevice(t, alice.account, func(o *client.Options) { o.StrictKeys = true })
	alice.send("bob", "one")
	strict.send("bob", "two")
	bob = bob.replaceKey().replaceKey()
	bob.send("alice", "three")

	alice.wantTexts("bob", "one", "two", "three")
	if changes := must(alice.KeyChanges(ctx, "bob")); len(changes) != 1 || !changes[0].Followed || !changes[0].New.Equal(bob.key()) {
		t.Errorf("got %+v", changes)
	}
	// Strictness belongs to the store, so a process that does not ask for it releases nothing.
	strict = strict.reopen()
	strict.wantTexts("bob", "one", "two")
	check(t, strict.Trust(ctx, "bob", bob.key()))
	strict.wantTexts("bob", "one", "two", "three")
}

func TestALaggingServerDoesNotLeadBackToAReplacedKey(t *testing.T) {
	r, alice, bob := twoUsers(t)
	stolen := bob
	bob = bob.replaceKey()
	alice.send("bob", "one")
	r.lieAbout("bob", func(u *wire.User) { u.ClientKey, u.Version, u.PreviousKeys = wire.EncodeBase64(stolen.key()), 0, nil })
	alice.reopen().send("bob", "two")

	r.lieAbout("bob", func(u *wire.User) { u.ClientKey, u.Version = wire.EncodeBase64(stolen.key()), u.Version+1 })
	_, err := alice.reopen().Send(t.Context(), "bob", "three")
	wantError(t, err, client.ErrKeyChanged)
	if r.sealedTo(stolen) != 0 || r.sealedTo(bob) != 2 {
		t.Errorf("the old key opens %d pairs, and the new one %d", r.sealedTo(stolen), r.sealedTo(bob))
	}
}

func TestAServerCannotKeepAStolenKeyAlive(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice.send("bob", "hello")
	stolen := bob
	bob.replaceKey()
	r.lieAbout("bob", func(u *wire.User) { u.PreviousKeys[0].UntilMs = int64(fromNow(24 * time.Hour)) })
	alice = alice.reopen()
	must(alice.Contact(t.Context(), "bob"))
	r.deliver(incoming(stolen, alice, fromNow(time.Hour), 0, "forged"))
	alice.wantTexts("bob", "hello")
}

func TestANewDeviceTakesItsContactsKeysFromTheOthers(t *testing.T) {
	r, alice, bob := twoUsers(t)
	bob.send("alice", "genuine")
	alice.wantTexts("bob", "genuine")
	withKeys := alice.account
	withKeys.Contacts = must(alice.PinnedKeys(t.Context()))
	impostor := r.swapKey(bob)

	synced := newDevice(t, alice.account)
	check(t, synced.Sync(t.Context()))
	synced.wantTexts("bob", "genuine")
	for _, fresh := range []*device{synced, newDevice(t, must(client.ParseRecovery(withKeys.Recovery())))} {
		_, err := fresh.Send(t.Context(), "bob", "secret")
		wantError(t, err, client.ErrKeyChanged)
	}
	if r.sealedTo(impostor) != 0 {
		t.Error("the impostor can read a pair")
	}
}

func TestSigningInNeverStartsAChangeOfKey(t *testing.T) {
	_, alice, _ := twoUsers(t)
	cancelled := must(alice.account.WithNewKey())
	wantError(t, newDevice(t, cancelled).Login(t.Context()), client.ErrKeyNotTaken)
	wantError(t, openDevice(t, cancelled, alice.path).Login(t.Context()), client.ErrKeyNotTaken)
	check(t, alice.reopen().Login(t.Context()))
}

func TestOnlyTheDeviceThatBeganAChangeOfKeyFinishesIt(t *testing.T) {
	r, alice, _ := twoUsers(t)
	next := must(alice.account.WithNewKey())
	r.setDown(true)
	hasty := alice.reopen(func(o *client.Options) { o.RetryFor = time.Millisecond })
	wantError(t, hasty.ReplaceKey(t.Context(), next), client.ErrUnreachable)
	r.setDown(false)
	wantError(t, newDevice(t, next).Login(t.Context()), client.ErrKeyNotTaken)
	check(t, openDevice(t, next, alice.path).Login(t.Context()))
	wantError(t, newDevice(t, alice.account).Login(t.Context()), client.ErrKeyReplaced)
}

func TestALostAnswerToAChangeOfKeyIsNoFailure(t *testing.T) {
	r, alice, _ := twoUsers(t)
	r.onReply(wire.OpUpdateUser, func(*wire.Frame) bool { return false })
	alice = alice.replaceKey()
	bare := newDevice(t, client.Account{Login: "alice", Server: r.url, Key: alice.account.Key})
	check(t, bare.Login(t.Context()))
	if !slices.ContainsFunc(bare.warned(), func(err error) bool { return errors.Is(err, client.ErrOldKeysMissing) }) {
		t.Errorf("a device with the bare key got the warnings %v", bare.warned())
	}
}

func TestWhatWasQueuedOnAStolenDeviceWaitsForTheUser(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	laptop := newDevice(t, alice.account)
	typed := must(laptop.Queue(ctx, "", client.Draft{Text: "the thief's"}, "bob"))[0]
	mine := must(laptop.Queue(ctx, "", client.Draft{Text: "mine", Files: files("photo")}, "bob"))[0]
	laptop = openDevice(t, alice.replaceKey().account, laptop.path)

	wantError(t, must(laptop.Ticket(ctx, typed.ID)).Err, client.ErrWithheld)
	if unsent := must(laptop.Unsent(ctx)); len(unsent) != 2 || must(laptop.Queued(ctx)) != 0 {
		t.Fatalf("got %+v", unsent)
	}
	check(t, laptop.Dismiss(ctx, typed.ID))
	check(t, laptop.SendAgain(ctx, mine.ID))
	bob.wantTexts("alice", "mine")
	if got := must(bob.Download(ctx, bob.history("alice")[0].Files[0])); string(got) != "photo" || len(must(laptop.Unsent(ctx))) != 0 {
		t.Errorf("the file is %q", got)
	}
}

func files(content string) []fs.File { return []fs.File{fileOf("f", []byte(content))} }

// The thief has Bob's key and his server. She replaces the key, and then claims that the server has lost his messages.
func TestAServersWordNeverHasAnOldMessageEncryptedToANewKey(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice.send("bob", "old")
	thief := newDevice(t, bob.account).replaceKey()
	alice = alice.reopen()
	must(alice.Contact(t.Context(), "bob"))
	alice.wantTexts("bob", "old")
	r.onReply(wire.OpRestoreHistory, func(f *wire.Frame) bool {
		f.Payload = bytes.ReplaceAll(f.Payload, []byte(`"duplicate"`), []byte(`"unpaired"`))
		return true
	})
	must(alice.Restore(t.Context()))
	if r.sealedTo(bob) != 2 || r.sealedTo(thief) != 0 {
		t.Fatalf("the old key opens %d pairs, and the new one %d", r.sealedTo(bob), r.sealedTo(thief))
	}
}

func TestAMessageUnderAKeyThatTheDirectoryLostIsFetchedAgain(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice.send("bob", "before")
	bob.wantTexts("alice", "before")
	lost := wire.EncodeBase64(alice.key())
	alice.replaceKey().send("bob", "after")
	r.lieAbout(alice.account.Login, func(u *wire.User) { u.ClientKey, u.Version, u.PreviousKeys = lost, 0, nil })
	bob.wantTexts("alice", "before")

	r.lieAbout(alice.account.Login, func(*wire.User) {})
	must(bob.Reconcile(t.Context()))
	bob.wantTexts("alice", "before", "after")
}
