package solana

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack/chain"
)

// These tests run the built program on Solana's runtime, with instructions that no Payer would send.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheBuiltProgramIsOfThePresentSource(t *testing.T) {
	const dir = "../../../../infra/program/"
	sources, _ := filepath.Glob(dir + "src/*")
	files := slices.Concat([]string{dir + ".cargo/config.toml", dir + "Cargo.lock", dir + "Cargo.toml"}, sources, []string{dir + "registry.so"})
	var sums string
	for _, path := range files {
		content, err := os.ReadFile(path)
		must(t, err)
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(content), strings.TrimPrefix(filepath.ToSlash(path), dir))
	}
	recorded, err := os.ReadFile(dir + "registry.sum")
	must(t, err)
	if sums != string(recorded) {
		t.Errorf("run `make program`. The files are now\n%sand it was built from\n%s", sums, recorded)
	}
}

// bench is a payer on a local chain.
type bench struct {
	*Payer
	t     *testing.T
	chain *chain.Chain
}

func newBench(t *testing.T, on *chain.Chain, lamports uint64) bench {
	payer, err := OpenPayer(open(t, on.URL, on.Program), on.Wallet(lamports).File)
	must(t, err)
	return bench{payer, t, on}
}

// account is a user with their secret key.
type account struct {
	login string
	key   ed25519.PrivateKey
}

func newKey() ed25519.PrivateKey                      { return ed25519.PrivateKey(probe.NewKey()) }
func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }
func newAccount() account                             { return account{probe.NewUser("User-").Login, newKey()} }

func (a account) user(servers ...string) store.User {
	return store.User{Login: a.login, ClientKey: public(a.key), AccessServers: servers}
}

// update returns a signed update. With more keys it passes all but the first, which becomes the user's.
func (a account) update(version int64, change func(*wire.UpdateUser), keys ...ed25519.PrivateKey) *wire.UpdateUser {
	keys = append(keys, a.key)
	u := &wire.UpdateUser{Login: a.login, Version: version, ClientKey: wire.EncodeBase64(public(keys[0]))}
	for i, old := range keys[1:] {
		u.PassedKeys = append(u.PassedKeys, wire.Retire(a.login, old, keys[i], time.Now().UnixMilli()))
	}
	if n := len(u.PassedKeys); n > 0 {
		u.Retired, u.PassedKeys = &u.PassedKeys[n-1].Retired, u.PassedKeys[:n-1]
	}
	if change != nil {
		change(u)
	}
	u.SignatureB64 = wire.EncodeBase64(ed25519.Sign(a.key, u.SignedText()))
	return u
}

func sign(key ed25519.PrivateKey, text []byte) signed {
	return signed{public(key), ed25519.Sign(key, text), text}
}

// link returns old as a previous key that leads to next.
func link(login string, old, next ed25519.PrivateKey, untilMs int64) store.PreviousKey {
	return store.PreviousKey{
		Key: public(old), UntilMs: untilMs,
		Signature:     ed25519.Sign(next, wire.RetiredText(login, public(old), untilMs)),
		NextSignature: ed25519.Sign(old, wire.NextKeyText(login, public(next))),
	}
}

func (b bench) in(login string) instructions {
	in, err := b.instructionsFor(login)
	must(b.t, err)
	return in
}

func (b bench) registered() account {
	a := newAccount()
	_, err := b.AddUser(b.t.Context(), a.user("wss://a.example/ws"), approveAll)
	must(b.t, err)
	return a
}

func (b bench) record(a account) store.User {
	user, err := b.source.Fetch(b.t.Context(), strings.ToLower(a.login))
	must(b.t, err)
	return user
}

func (b bench) lands(instructions ...solana.Instruction) {
	b.t.Helper()
	must(b.t, b.send(b.t.Context(), instructions))
}

// refuses requires a failure whose text has want: a refusal's code, or the runtime's name for the error.
func (b bench) refuses(want string, instructions ...solana.Instruction) {
	b.t.Helper()
	if err := b.send(b.t.Context(), instructions); err == nil || !strings.Contains(err.Error(), want) {
		b.t.Errorf("got %v, want %s", err, want)
	}
}

const (
	wrongAccount = `{"Custom":101}`
	badDraft     = `{"Custom":112}`
)

// withAccount returns the registry's instruction with one account swapped.
func withAccount(call *solana.GenericInstruction, index int, meta *solana.AccountMeta) *solana.GenericInstruction {
	accounts := slices.Clone(call.AccountValues)
	accounts[index] = meta
	return solana.NewInstruction(call.ProgID, accounts, call.DataBytes)
}

func TestTheProgramRefuses(t *testing.T) {
	t.Parallel()
	local := chain.Start(t)
	// Each case gets a registered user, and a signed update of theirs. It must leave their record as it is.
	for name, try := range map[string]func(b bench, a account, in instructions, good signed){
		"another key's signature": func(b bench, _ account, in instructions, good signed) {
			b.refuses(wire.CodeBadSignature, in.update(sign(newKey(), good.text), 0)...)
		},
		"the payer's signature": func(b bench, _ account, in instructions, good signed) {
			b.refuses(wire.CodeBadSignature, in.update(sign(ed25519.PrivateKey(b.key), good.text), 0)...)
		},
		"a signature over other bytes": func(b bench, _ account, in instructions, good signed) {
			good.text = slices.Concat(bytes.TrimSuffix(good.text, []byte("0")), []byte("1"))
			b.refuses(wire.CodeBadSignature, in.update(good, 0)...)
		},
		"what the user signed for another purpose or login": func(b bench, a account, in instructions, good signed) {
			b.refuses(wire.CodeBadSignature, in.update(sign(a.key, wire.NextKeyText(a.login, public(newKey()))), 0)...)
			b.refuses(wire.CodeBadSignature, in.update(sign(a.key, bytes.Replace(good.text, []byte("User-"), []byte("Else-"), 1)), 0)...)
		},
		"no signature, or one that is not right before": func(b bench, _ account, in instructions, good signed) {
			call := in.call(kindUpdate, 0, nil)
			b.refuses(wire.CodeBadSignature, call)
			b.refuses(wire.CodeBadSignature, call, verify(good))
			b.refuses(wire.CodeBadSignature, verify(good), verify(sign(newKey(), good.text)), call)
		},
		"a signature that was checked in another instruction": func(b bench, _ account, in instructions, good signed) {
			// The forgery's table sends the Ed25519 program to the first instruction, where a stranger has really signed.
			real := sign(newKey(), good.text)
			for _, elsewhere := range [][]int{{4, 8}, {4, 8, 14}} {
				forged := verify(signed{good.key, make([]byte, 64), good.text})
				for _, at := range elsewhere {
					binary.LittleEndian.PutUint16(forged.DataBytes[at:], 0)
				}
				b.refuses(wire.CodeBadSignature, verify(real), forged, in.call(kindUpdate, 0, nil))
			}
			// Here only the text is elsewhere: the user has signed that one, and not the one that lies in its place.
			forged := verify(signed{good.key, good.signature, append(slices.Clone(good.text[:len(good.text)-1]), '1')})
			binary.LittleEndian.PutUint16(forged.DataBytes[14:], 0)
			b.refuses(wire.CodeBadSignature, verify(good), forged, in.call(kindUpdate, 0, nil))
		},
		"a signature past the count that was checked": func(b bench, a account, in instructions, _ signed) {
			thief := newKey()
			pair := verify(
				sign(thief, wire.RetiredText(a.login, public(a.key), 1)),
				signed{public(a.key), make([]byte, 64), wire.NextKeyText(a.login, public(thief))},
			)
			pair.DataBytes[0] = 1
			b.refuses(wire.CodeBadSignature, pair, in.call(kindStage, 0, nil))
		},
		"another program in place of the Ed25519 program": func(b bench, _ account, in instructions, good signed) {
			// With the signature at offset 0, the system program takes this table for an Assign, and checks nothing.
			table := verify(good).DataBytes
			binary.LittleEndian.PutUint16(table[2:], 0)
			lookalike := solana.NewInstruction(solana.SystemProgramID, solana.AccountMetaSlice{solana.Meta(in.payer).WRITE().SIGNER()}, table)
			b.refuses(wire.CodeBadSignature, lookalike, in.call(kindUpdate, 0, nil))
		},
		"another account in place of the instructions sysvar": func(b bench, _ account, in instructions, good signed) {
			b.refuses("UnsupportedSysvar", verify(good), withAccount(in.call(kindUpdate, 0, nil), 3, solana.Meta(solana.SysVarClockPubkey)))
		},
		"an old version": func(b bench, a account, in instructions, _ signed) {
			b.refuses(wire.CodeVersionConflict, in.update(sign(a.key, a.update(0, nil).SignedText()), 0)...)
		},
		"a version far ahead, or too long for a server": func(b bench, a account, in instructions, _ signed) {
			b.refuses(wire.CodeTimeInFuture, in.update(sign(a.key, a.update(time.Now().Add(time.Hour).UnixMilli(), nil).SignedText()), 0)...)
			b.refuses(wire.CodeBadFields, in.update(sign(a.key, a.update(1<<63-1, nil).SignedText()), 0)...)
		},
		"another user's account, or an address that is no PDA": func(b bench, _ account, in instructions, good signed) {
			for _, address := range []solana.PublicKey{b.in(b.registered().login).user, in.draft, in.payer, solana.NewWallet().PublicKey()} {
				b.refuses(wrongAccount, verify(good), withAccount(in.call(kindUpdate, 0, nil), 1, solana.Meta(address).WRITE()))
			}
		},
		"the login's address under another program": func(b bench, _ account, _ instructions, _ signed) {
			a := newAccount()
			elsewhere, err := (&Source{program: solana.MemoProgramID}).userAddress(a.login)
			must(b.t, err)
			b.refuses(wrongAccount, withAccount(b.in(a.login).register(a.user())[0].(*solana.GenericInstruction), 1, solana.Meta(elsewhere).WRITE()))
		},
		"an account that the program does not own": func(b bench, _ account, _ instructions, _ signed) {
			a := newAccount()
			b.chain.Fund(b.in(a.login).user, solana.LAMPORTS_PER_SOL)
			b.refuses(wire.CodeUserNotFound, b.in(a.login).update(sign(a.key, a.update(1, nil).SignedText()), 0)...)
		},
		"a payer who has not signed": func(b bench, _ account, in instructions, good signed) {
			b.refuses("MissingRequiredSignature", verify(good), withAccount(in.call(kindUpdate, 0, nil), 0, solana.Meta(solana.NewWallet().PublicKey()).WRITE()))
		},
		"a taken login in another letter case, or a reserved one": func(b bench, a account, _ instructions, _ signed) {
			for _, login := range []string{a.login, strings.ToUpper(a.login), "Admin"} {
				b.refuses(wire.CodeUserAlreadyExists, b.in(login).register(account{login, newKey()}.user())...)
			}
		},
		"a bad login, key or list of servers": func(b bench, _ account, _ instructions, _ signed) {
			for _, login := range []string{"", "a:b", "a@b", "алиса", strings.Repeat("a", 61)} {
				b.refuses(wire.CodeBadLogin, b.in(login).register(account{login, newKey()}.user())...)
			}
			a := newAccount()
			for _, first := range []byte{0, 1, 2} { // of order 4, neutral, and not on the curve
				b.refuses(wire.CodeBadKeyFormat, b.in(a.login).register(store.User{ClientKey: append([]byte{first}, make([]byte, 31)...)})...)
			}
			b.refuses("access servers", b.in(a.login).register(a.user(strings.Fields("a b c d e f g h i")...))...)
			b.refuses("access servers", b.in(a.login).register(a.user(strings.Repeat("a", maxServerBytes+1)))...)
		},
		"data that is cut short, too long or of no kind": func(b bench, _ account, in instructions, good signed) {
			b.refuses(wire.CodeBadFields, in.call(kindRegister, 0, make([]byte, 31)))
			b.refuses(wire.CodeBadFields, verify(good), in.call(kindUpdate, 0, []byte{0}))
			b.refuses(wire.CodeBadFields, verify(good), in.call(kindUpdate, 17, nil))
			b.refuses(wire.CodeBadFields, verify(good), in.call(3, 0, nil))
		},
		"a new key with its proof left out or swapped": func(b bench, a account, in instructions, _ signed) {
			next, other := newKey(), newKey()
			change := sign(a.key, a.update(1, nil, next).SignedText())
			b.refuses(wire.CodeBadSignature, in.update(change, 0)...)
			b.refuses(badDraft, in.update(change, 1)...)
			b.lands(in.stage(0, link(a.login, a.key, other, 1), public(other))...)
			b.refuses(badDraft, in.update(change, 1)...)
			b.lands(in.stage(0, link(a.login, other, next, 1), public(next))...)
			b.refuses(badDraft, in.update(change, 1)...)
			b.refuses(badDraft, in.update(change, 2)...)
		},
		"a link that is out of order, another user's or too late": func(b bench, a account, in instructions, _ signed) {
			next := newKey()
			b.refuses(badDraft, in.stage(1, link(a.login, a.key, next, 1), public(next))...)
			b.lands(in.stage(0, link(a.login, newKey(), next, 1), public(next))...)
			b.refuses(badDraft, in.stage(1, link(a.login, a.key, next, 1), public(next))...)
			b.refuses(wire.CodeBadSignature, b.in("else").stage(0, link("else", a.key, next, 1), public(next))[0], in.call(kindStage, 0, nil))
			b.refuses(wire.CodeTimeInFuture, in.stage(0, link(a.login, a.key, next, time.Now().Add(time.Hour).UnixMilli()), public(next))...)
		},
		"another payer's draft": func(b bench, a account, in instructions, _ signed) {
			next, other := newKey(), newBench(b.t, b.chain, solana.LAMPORTS_PER_SOL)
			b.lands(in.stage(0, link(a.login, a.key, next, 1), public(next))...)
			call := withAccount(other.in(a.login).call(kindUpdate, 1, nil), 2, solana.Meta(in.draft).WRITE())
			other.refuses(wrongAccount, verify(sign(a.key, a.update(1, nil, next).SignedText())), call)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, local, solana.LAMPORTS_PER_SOL)
			a := b.registered()
			in := b.in(a.login)
			before, err := b.source.read(t.Context(), in.user)
			must(t, err)
			good := sign(a.key, a.update(1, nil).SignedText())
			try(b, a, in, good)
			if after, err := b.source.read(t.Context(), in.user); !bytes.Equal(before, after) {
				t.Errorf("the record has changed: %v", err)
			}
			b.lands(in.update(good, 0)...)
		})
	}
}

func TestAReplayAndADeletedAccount(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	a, stranger := b.registered(), newBench(t, b.chain, solana.LAMPORTS_PER_SOL)
	first := sign(a.key, a.update(1, nil).SignedText())
	b.lands(b.in(a.login).update(first, 0)...)
	stranger.refuses(wire.CodeVersionConflict, stranger.in(a.login).update(first, 0)...)

	// Whoever pays will do, and so will the login in another letter case.
	deletion := a.update(2, func(u *wire.UpdateUser) { u.Login, u.Deleted = strings.ToUpper(u.Login), true })
	stranger.lands(stranger.in(a.login).update(sign(a.key, deletion.SignedText()), 0)...)
	b.refuses(wire.CodeUserDeleted, b.in(a.login).update(sign(a.key, a.update(3, nil).SignedText()), 0)...)
	b.refuses(wire.CodeUserAlreadyExists, b.in(a.login).register(a.user())...)
	if got := b.record(a); !got.Deleted || got.Login != a.login || got.Version != 2 {
		t.Errorf("the record is %+v", got)
	}
}

func TestPayingIntoAnAddressFirstStopsNobody(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	for _, lamports := range []uint64{900_000, solana.LAMPORTS_PER_SOL} { // less than the rent, and more
		a, next := newAccount(), newKey()
		b.chain.Fund(b.in(a.login).user, lamports)
		b.chain.Fund(b.in(a.login).draft, lamports)
		if _, err := b.source.Fetch(t.Context(), strings.ToLower(a.login)); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("an account with only lamports gives %v", err)
		}
		_, err := b.AddUser(t.Context(), a.user(), approveAll)
		must(t, err)
		got, err := b.UpdateUser(t.Context(), public(a.key), a.update(1, nil, next), approveAll)
		if err != nil || !got.ClientKey.Equal(public(next)) || b.chain.Balance(b.in(a.login).draft) != 0 {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestAWordThatIsNoServerHidesNothingElse(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	a := newAccount()
	b.lands(b.in(a.login).register(a.user("ftp://a.example", "", "b.example", "\xff"))...)
	if got := b.record(a).AccessServers; !slices.Equal(got, []string{"wss://b.example/ws"}) {
		t.Errorf("the servers are %q", got)
	}
}

// docs/solana.md has the figures that this logs.
func TestCosts(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	seeded := func(n int) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(n)}, 32)) }
	measure := func(what string, do func() (store.User, error)) {
		counts, balance := b.chain.Counts(), b.chain.Balance(b.key.PublicKey())
		user, err := do()
		must(t, err)
		data, err := b.source.read(t.Context(), b.in(user.Login).user)
		must(t, err)
		after := b.chain.Counts()
		t.Logf("%s: %d transactions, %d compute units, %d lamports; the record has %d bytes", what,
			after.Landed-counts.Landed, after.ComputeUnits-counts.ComputeUnits, balance-b.chain.Balance(b.key.PublicKey()), len(data))
		if left := b.chain.Balance(b.in(user.Login).draft); left != 0 {
			t.Errorf("%s leaves %d lamports in the draft", what, left)
		}
	}
	change := func(what string, a account, u *wire.UpdateUser) {
		measure(what, func() (store.User, error) { return b.UpdateUser(t.Context(), public(a.key), u, approveAll) })
	}
	listing := func(servers ...string) func(*wire.UpdateUser) {
		return func(u *wire.UpdateUser) { u.AccessServers = servers }
	}
	alice := account{"alice", seeded(0)}
	measure("registering", func() (store.User, error) {
		return b.AddUser(t.Context(), alice.user("wss://a.example/ws"), approveAll)
	})
	change("moving", alice, alice.update(1, listing("wss://b.example/ws")))
	change("a new key", alice, alice.update(2, listing("wss://b.example/ws"), seeded(1)))

	// The largest record must still take every kind of change.
	large := account{strings.Repeat("a", 60), seeded(0)}
	long := "wss://a.example/" + strings.Repeat("a", 153)
	servers := []string{long + "1", long + "2", long + "3"}
	var keys []ed25519.PrivateKey
	for i := range wire.MaxPreviousKeys {
		keys = append(keys, seeded(1+i))
	}
	measure("the longest login and list", func() (store.User, error) { return b.AddUser(t.Context(), large.user(servers...), approveAll) })
	change("16 keys at once", large, large.update(time.Now().UnixMilli(), listing(servers...), keys...))
	if got := b.record(large); len(strings.Join(got.AccessServers, " ")) != maxServerBytes || len(got.PreviousKeys) != 16 {
		t.Errorf("the record is %+v", got)
	}
}
