package solana

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack/chain"
)

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal.Code
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func (b bench) awaitHeld(count int) {
	for deadline := time.Now().Add(time.Minute); b.chain.Counts().Held < count; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("fewer than %d transactions have come", count)
		}
	}
}

func TestAChangeLandsOnceAndIsThenRead(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]chain.Faults{
		"dropped": {Drop: 1}, "expired": {Expire: 1}, "with its reply lost": {LoseReply: 1}, "with a node behind": {Lag: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
			a := b.registered()
			b.chain.SetFaults(faults)
			got, err := b.UpdateUser(t.Context(), public(a.key), a.update(7, nil), approveAll)
			if landed := b.chain.Counts().Landed; err != nil || got.Version != 7 || landed != 2 {
				t.Errorf("got version %d and %v, after %d transactions", got.Version, err, landed)
			}
		})
	}
}

func TestAChangeThatLandsAfterItsCallerGaveUpIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	a := b.registered()
	update := a.update(1, nil, newKey(), newKey())
	b.chain.SetFaults(chain.Faults{Hold: true})
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	failed := make(chan error, 1)
	go func() {
		_, err := b.UpdateUser(ctx, public(a.key), update, approveAll)
		failed <- err
	}()
	b.awaitHeld(1)
	giveUp()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, which must not pass for a refusal", err)
	}
	b.chain.SetFaults(chain.Faults{})

	var asked int
	got, err := b.UpdateUser(t.Context(), public(a.key), update, func(n int) error { asked = n; return nil })
	if landed := b.chain.Counts().Landed; err != nil || len(got.PreviousKeys) != 2 || asked != 2 || landed != 4 {
		t.Errorf("got %+v and %v, with %d approved and %d landed", got, err, asked, landed)
	}
}

func TestOfTwoRegistrationsAtOnceOneWins(t *testing.T) {
	t.Parallel()
	local := chain.Start(t)
	first, second := newBench(t, local, solana.LAMPORTS_PER_SOL), newBench(t, local, solana.LAMPORTS_PER_SOL)
	winner, loser := account{"Sam", newKey()}, account{"sam", newKey()}
	local.SetFaults(chain.Faults{Hold: true})
	start := func(b bench, a account) <-chan error {
		done := make(chan error, 1)
		go func() {
			_, err := b.AddUser(t.Context(), a.user(), approveAll)
			done <- err
		}()
		return done
	}
	won := start(first, winner)
	first.awaitHeld(1)
	lost := start(second, loser)
	first.awaitHeld(2)
	local.SetFaults(chain.Faults{})
	must(t, <-won)
	if err := <-lost; codeOf(err) != wire.CodeUserAlreadyExists {
		t.Errorf("the second got %v", err)
	}
	if got := second.record(loser); got.Login != "Sam" || !got.ClientKey.Equal(public(winner.key)) {
		t.Errorf("the record is %+v", got)
	}
	if _, err := second.AddUser(t.Context(), winner.user(), approveAll); err != nil {
		t.Errorf("the winner's own repeat got %v", err)
	}
	_, err := second.AddUser(t.Context(), winner.user("wss://a.example/ws"), approveAll)
	if codeOf(err) != wire.CodeUserAlreadyExists {
		t.Errorf("the same key with other servers got %v", err)
	}
}

func TestAnEmptyPayerIsNamed(t *testing.T) {
	t.Parallel()
	local := chain.Start(t)
	for _, lamports := range []uint64{0, 900_000, 1_500_000} { // no account; too little for the rent; too little left after it
		b := newBench(t, local, lamports)
		_, err := b.AddUser(t.Context(), newAccount().user(), approveAll)
		if codeOf(err) != wire.CodePayerEmpty || !strings.Contains(err.Error(), b.Address()) {
			t.Errorf("with %d lamports: %v", lamports, err)
		}
	}
}

func TestWhatCannotFitOrIsNotApprovedCostsNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t, chain.Start(t), solana.LAMPORTS_PER_SOL)
	a := b.registered()
	long := "wss://a.example/" + strings.Repeat("a", 200)
	errNo := errors.New("no")
	for want, change := range map[error]func(*wire.UpdateUser){
		errServers:  func(u *wire.UpdateUser) { u.AccessServers = []string{long + "1", long + "2", long + "3"} },
		errUnproven: func(u *wire.UpdateUser) { u.Retired.NextSignatureB64 = "" },
		errKey:      func(u *wire.UpdateUser) { u.ClientKey = "ed25519/" + u.ClientKey },
		errNo:       nil,
	} {
		_, err := b.UpdateUser(t.Context(), public(a.key), a.update(1, change, newKey()), func(int) error { return errNo })
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	wordy := newAccount().user(long+"1", long+"2")
	wordy.BlockchainName, wordy.SolanaKey, wordy.BlockchainKey = long, long, long
	if _, err := b.AddUser(t.Context(), wordy, approveAll); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
	if landed := b.chain.Counts().Landed; landed != 1 {
		t.Errorf("%d transactions have landed", landed)
	}
}

func TestTheSecretKeyIsNeverShown(t *testing.T) {
	source := open(t, "http://127.0.0.1:1", solana.MemoProgramID.String())
	key := solana.PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32)))
	keypair := strings.ReplaceAll(fmt.Sprint([64]byte(key)), " ", ",")
	for _, text := range []string{key.String(), keypair, keypair[:len(keypair)-1], "[171,171]"} {
		_, byPath := OpenPayer(source, text)
		payer, byContent := NewPayer(source, []byte(text))
		shown := fmt.Sprintf("%v %v %+v", byPath, byContent, payer)
		if byPath == nil || (byContent == nil) != (text == keypair) || strings.Contains(shown, text[:8]) || strings.Contains(shown, key.String()) {
			t.Errorf("%.12s gives %s", text, shown)
		}
	}
}
