package solana

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack/chain"
)

// twins makes each request of a server that keeps its own records, and of the program, with nothing in between
// that knows a server's rules.
type twins struct {
	bench
	random *rand.Rand
	server *core.Core
	store  *memory.Store
	ahead  time.Duration
	// outcomes counts the codes that were met, with "" for a success.
	outcomes map[string]int
}

func (w *twins) now() time.Time { return time.Now().Add(w.ahead) }

func (w *twins) newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	for i := range seed {
		seed[i] = byte(w.random.Uint32())
	}
	return ed25519.NewKeyFromSeed(seed)
}

func pick[T any](w *twins, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *twins) servers() []string {
	all := []string{"a.example", "https://B.example:443", "wss://c.example:8443/x:0", "wss://a.example/ws", "ws://[::1]:1"}
	return all[w.random.IntN(3) : 2+w.random.IntN(4)]
}

// both reports whether the request was taken.
func (w *twins) both(op, login string, payload any, onChain func(context.Context) error) bool {
	w.t.Helper()
	request, _ := json.Marshal(wire.Request{Op: op, RequestID: "1", Payload: payload})
	var reply struct{ Error string }
	w.server.Handle(w.t.Context(), core.Caller{}, request, func(_ int, frame []byte) { must(w.t, json.Unmarshal(frame, &reply)) })
	if got := codeOf(onChain(w.t.Context())); got != reply.Error {
		w.t.Fatalf("the program answers %q, and a server %q, to %s", got, reply.Error, request)
	}
	w.outcomes[reply.Error]++
	own, ownErr := w.store.User(w.t.Context(), strings.ToLower(login))
	written, err := w.source.Fetch(w.t.Context(), strings.ToLower(login))
	if (err == nil) != (ownErr == nil) || !reflect.DeepEqual(directory.Describe(own), directory.Describe(written)) {
		w.t.Fatalf("after %s\nthe program has %+v, %v\nand a server %+v", request, directory.Describe(written), err, directory.Describe(own))
	}
	return reply.Error == ""
}

func (w *twins) register(a account) bool {
	record := wire.User{Login: a.login, ClientKey: wire.EncodeBase64(public(a.key)), AccessServers: w.servers(), SolanaKey: pick(w, "", "key")}
	next := a.key
	for range w.random.IntN(3) {
		old := w.newKey()
		record.PreviousKeys, next = append(record.PreviousKeys, wire.Retire(a.login, old, next, w.random.Int64N(1e12))), old
	}
	return w.both(wire.OpAddUser, a.login, record, func(ctx context.Context) error { return Wallet{w.Payer}.AddUser(ctx, record) })
}

// update makes one change with at most one fault, and returns the account as it then is.
func (w *twins) update(a account) account {
	version := w.record(a).Version
	var keys []ed25519.PrivateKey
	for range pick(w, 0, 0, 1, 1, 1, 2, 7) {
		keys = append(keys, w.newKey())
	}
	signer, next := a, pick(w, version+1, max(version+1, w.now().UnixMilli()))
	fault := func(*wire.UpdateUser) {}
	switch w.random.IntN(12) {
	case 0:
		next = version - w.random.Int64N(min(version, 5)+1)
	case 1:
		next = w.now().Add(time.Hour).UnixMilli()
	case 2:
		signer.key, keys = w.newKey(), nil
	case 3:
		keys, fault = nil, func(u *wire.UpdateUser) { u.AccessServers = []string{"ftp://a.example"} }
	}
	u := signer.update(next, func(u *wire.UpdateUser) {
		u.Login, u.AccessServers = pick(w, a.login, strings.ToUpper(a.login)), w.servers()
		fault(u)
	}, slices.Clone(keys)...)
	taken := w.both(wire.OpUpdateUser, a.login, u, func(ctx context.Context) error {
		if next == version { // A Payer would take this for a repeat, if it happens to change nothing.
			return w.send(ctx, w.in(a.login).update(sign(a.key, u.SignedText()), 0))
		}
		return Wallet{w.Payer}.UpdateUser(ctx, public(a.key), *u)
	})
	if taken && len(keys) > 0 {
		a.key = keys[0]
	}
	return a
}

func TestTheProgramKeepsAServersRules(t *testing.T) {
	t.Parallel()
	seeds := uint64(2)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &twins{
				bench: newBench(t, chain.Start(t), 100*solana.LAMPORTS_PER_SOL), random: rand.New(rand.NewPCG(seed, 0)),
				store: memory.New(0), outcomes: map[string]int{},
			}
			log := slog.New(slog.DiscardHandler)
			w.server = core.New(core.Config{RegistrationOpen: true}, core.Deps{
				Store: w.store, Connections: conntable.New(), Now: w.now, Log: log,
				Directory: directory.New(directory.Config{Store: w.store, Now: w.now, Log: log}),
			})
			w.register(account{"Support", w.newKey()})
			for i := range 3 {
				a := account{strings.Repeat("A.b_", 1+7*i), w.newKey()}
				w.register(a)
				w.register(account{strings.ToLower(a.login), w.newKey()})
				for range 30 {
					a = w.update(a)
					// Sums of these stay clear of a whole day, where two clocks could disagree.
					wait := pick(w, 0, 0, 0, 0, 0, 25*time.Hour+7*time.Minute, 8*24*time.Hour)
					w.ahead += wait
					w.chain.AdvanceClock(int64(wait.Seconds()))
				}
				for _, deleted := range []bool{true, false} {
					u := a.update(w.record(a).Version+1, func(u *wire.UpdateUser) { u.Deleted = deleted })
					w.both(wire.OpUpdateUser, a.login, u, func(ctx context.Context) error {
						return Wallet{w.Payer}.UpdateUser(ctx, public(a.key), *u)
					})
				}
			}
			for _, code := range []string{
				"", wire.CodeUserAlreadyExists, wire.CodeVersionConflict, wire.CodeBadSignature, wire.CodeTimeInFuture,
				wire.CodeRateLimited, wire.CodeUserDeleted,
			} {
				if w.outcomes[code] == 0 {
					t.Errorf("no request got %q: %v", code, w.outcomes)
				}
			}
		})
	}
}
