package fieldtest

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// keyChange returns the update that takes u through some new keys at once, and u with the last of them.
func (w *world) keyChange(u probe.User, keys int, untilMs int64, servers ...string) (wire.UpdateUser, probe.User) {
	var links []wire.PreviousKey
	next := u
	for range keys {
		key := probe.NewKey()
		links = slices.Insert(links, 0, wire.Retire(u.Login, ed25519.PrivateKey(next.Key), ed25519.PrivateKey(key), untilMs))
		next.Key = key
	}
	p := wire.UpdateUser{
		Login: u.Login, Version: w.nowMs.Add(1), ClientKey: next.Key.Text(), AccessServers: servers,
		Retired: &links[keys-1].Retired, PassedKeys: links[:keys-1],
	}
	p.SignatureB64 = probe.Base64(u.Key.Sign(p.SignedText()))
	return p, next
}

// replaceKeys makes an honest keyChange, which must be taken.
func (s *server) replaceKeys(u probe.User, keys int) probe.User {
	s.t.Helper()
	p, next := s.keyChange(u, keys, s.now().Add(store.KeyOverlap).UnixMilli(), s.url)
	s.success(s.handle(noConnection, wire.OpUpdateUser, p))
	return next
}

func (s *server) record(op, login string) wire.User {
	s.t.Helper()
	return *ask[wire.FoundUser](&conn{server: s}, op, wire.Login{Login: login}).User
}

func (s *server) info() wire.ServerInfo {
	s.t.Helper()
	return ask[wire.ServerInfo](&conn{server: s}, wire.OpGetServerInfo, wire.Empty{})
}

func (s *server) exported() []byte {
	s.t.Helper()
	var export bytes.Buffer
	_, err := backup.Export(s.t.Context(), s.operator(), &export, s.now())
	check(s.t, err)
	return export.Bytes()
}

func (s *server) imports(export []byte) backup.Summary {
	s.t.Helper()
	summary, err := backup.Import(s.t.Context(), s.operator(), bytes.NewReader(export), s.now)
	check(s.t, err)
	return summary
}

func (s *server) wantSound() {
	s.t.Helper()
	faults, err := s.operator().Verify(s.t.Context(), false)
	check(s.t, err)
	equal(s.t, "the faults", fmt.Sprint(faults), "[]")
}

func TestAnImportKeepsTheIdentityAndChangesTheGeneration(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.Limits.Retention = 30 * day
		old, moved := w.start("old"), w.start("moved")
		before := old.info()
		equal(t, "the retention", before.RetentionMs, (30 * day).Milliseconds())
		equal(t, "two stores differ", moved.info().Identity != before.Identity, true)
		export, exportedMs := old.exported(), w.nowMs.Load()
		w.pass(day)

		equal(t, "the export's time", moved.imports(export).CreatedMs, exportedMs)
		after := moved.info()
		equal(t, "the identity", after.Identity, before.Identity)
		equal(t, "the former URLs", fmt.Sprint(after.FormerURLs), fmt.Sprint([]string{old.url}))
		equal(t, "the generation has changed", after.Generation != before.Generation, true)
		moved.imports(export)
		equal(t, "the same export changes it again", moved.info().Generation != after.Generation, true)
	})
}

func TestAStoreRemembersItsLatestURLs(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.start("home")
		id := s.info().Identity
		for i := range 20 {
			_, err := store.ClaimIdentity(t.Context(), s.store, fmt.Sprintf("wss://%d.example/ws", i))
			check(t, err)
		}
		info := s.info()
		equal(t, "the identity", info.Identity, id)
		equal(t, "the former URLs", fmt.Sprint(len(info.FormerURLs), info.FormerURLs[0]), "8wss://19.example/ws")
	})
}

func TestARestoredHostGetsPastOtherServersCaches(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoHosts()
		first, export := plain(w.alice), a.exported()
		second := a.replaceKeys(first, 1)
		third := a.replaceKeys(second, 1)
		cached := b.record(wire.OpRefreshUser, w.alice.Login)
		equal(t, "the cached chain", wire.JudgeChain(w.alice.Login, first.Key.Public(), cached), wire.ChainFollowed)

		a = w.start("a")
		a.imports(export)
		equal(t, "the key after the host went back", b.record(wire.OpRefreshUser, w.alice.Login).ClientKey, third.Key.Text())
		fourth := a.replaceKeys(first, 3)
		equal(t, "the key after its next update", b.record(wire.OpRefreshUser, w.alice.Login).ClientKey, fourth.Key.Text())

		copied := w.start("copy")
		copied.imports(a.exported())
		equal(t, "the exported chain", wire.JudgeChain("bob", first.Key.Public(), copied.record(wire.OpGetUser, "bob")), wire.ChainFollowed)
		copied.wantSound()
	})
}

func TestAnImportDoesNotUndoARegistrationWithANewerKey(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		stolen := s.replaceKeys(w.alice, 1)
		export, newest := s.exported(), probe.User{Login: "alice", Key: probe.NewKey()}
		link := wire.Retire("alice", ed25519.PrivateKey(stolen.Key), ed25519.PrivateKey(newest.Key), w.nowMs.Load())

		s = w.start("home")
		s.do(newest.Add(s.url).With(probe.Object{"previousKeys": []wire.PreviousKey{link}}))
		s.imports(export)
		equal(t, "the key", s.record(wire.OpGetUser, "alice").ClientKey, newest.Key.Text())
	})
}

func TestKeysCannotBePushedOffTheRecordInAHurry(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		waits := func(u probe.User, keys int, want time.Duration) {
			t.Helper()
			p, _ := w.keyChange(u, keys, 1)
			reply := s.handle(noConnection, wire.OpUpdateUser, p)
			equal(t, "the refusal", reply.Error, wire.CodeRateLimited)
			details, err := probe.ParseObject(reply.Payload)
			check(t, err)
			equal(t, "the wait", (time.Duration(details.Number("retryAfterMs")) * time.Millisecond).Round(time.Hour), want)
		}
		u := w.alice
		for range 3 { // Each of these is one change.
			u = s.replaceKeys(u, 5)
		}
		waits(u, 1, day)
		w.pass(day)
		waits(u, 2, 6*day)
		u = s.replaceKeys(u, 1)
		waits(u, 1, 6*day)
		w.pass(6 * day)
		s.replaceKeys(u, 1)
		equal(t, "the listed keys", len(s.record(wire.OpGetUser, "alice").PreviousKeys), wire.MaxPreviousKeys)
	})
}

func TestSetKeyUndoesAllOfAThiefsUpdate(t *testing.T) {
	for name, keepsHerKey := range map[string]bool{"with a new key": false, "with the key that she had": true} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				s := w.oneServer()
				oldest := w.message("under her first key")
				w.alice = s.replaceKeys(w.alice, 1)
				w.pass(8 * day)
				latest := w.message("under the stolen key")

				// The thief disowns her messages, pushes her first key off the list, and takes the account away.
				p, thief := w.keyChange(w.alice, wire.MaxPreviousKeys, 1, "wss://thief.example/ws")
				p.Deleted, p.Version = true, w.now().Add(5*time.Minute).UnixMilli()
				p.SignatureB64 = probe.Base64(w.alice.Key.Sign(p.SignedText()))
				s.success(s.handle(noConnection, wire.OpUpdateUser, p))
				forged := w.message("forged")
				forged.From = thief
				restored := func() string {
					return fmt.Sprint(s.newDevice(w.bob).restore(oldest.Incoming(), latest.Incoming(), forged.Incoming()).Outcomes)
				}
				equal(t, "what counts as hers after the theft", restored(), "[BAD_SIGNATURE BAD_SIGNATURE applied]")

				pinned, change := w.alice.Key.Public(), admin.NewKey{Key: w.alice.Key.Public()}
				verdict := wire.ChainSame
				if !keepsHerKey {
					w.alice.Key, verdict = probe.NewKey(), wire.ChainHeld
					change = admin.NewKey{Key: w.alice.Key.Public(), Drop: 1}
				}
				check(t, s.operator().SetKey(t.Context(), "alice", change, w.now()))
				record := s.record(wire.OpGetUser, "alice")
				equal(t, "the record", fmt.Sprint(record.AccessServers, record.Deleted), fmt.Sprint([]string{s.url}, false))
				equal(t, "the version is above the thief's", record.Version > p.Version, true)
				equal(t, "a contact's verdict", wire.JudgeChain("alice", pinned, record), verdict)
				equal(t, "what counts as hers again", restored(), "[applied applied BAD_SIGNATURE]")
				s.submit(w.message("after").Pair(), rules.Applied)
				w.pass(6 * time.Minute)
				s.replaceKeys(w.alice, 1)
				s.wantSound()
			})
		})
	}
}

func TestVerifyFindsABrokenChain(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		s.replaceKeys(w.alice, 2)
		check(t, s.store.ChangeUser(t.Context(), "alice", func(u *store.User) ([]store.Job, error) {
			u.PreviousKeys[1].NextSignature = u.PreviousKeys[0].NextSignature
			return nil, nil
		}))
		faults, err := s.operator().Verify(t.Context(), false)
		check(t, err)
		equal(t, "the faults", fmt.Sprint(faults), "[user alice: a signature of previous key 2 does not hold]")
	})
}

func TestAnImportDoesNotFreezeARecordThatHasNoVersions(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		users := chain{}
		w.chain = users
		s := w.start("home")
		newKey := func() {
			w.alice.Key = probe.NewKey()
			users.publish(w.alice, s)
			w.pass(time.Second)
			equal(t, "the key", s.record(wire.OpRefreshUser, "alice").ClientKey, w.alice.Key.Text())
		}
		newKey()
		export := s.exported()
		newKey()
		s.imports(export)
		newKey()
	})
}
