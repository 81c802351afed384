package onchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gagliardetto/solana-go"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack/chain"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// reading returns the flags of a server that only reads the chain.
func reading(c *chain.Chain, more ...string) []string {
	return append([]string{"--solana-rpc=" + c.URL, "--solana-program=" + c.Program, rig.PrivatePeers}, more...)
}

// paying returns the flags of a server that has a payer of its own.
func paying(c *chain.Chain, more ...string) []string {
	return reading(c, append(more, "--solana-payer="+c.Wallet(10*solana.LAMPORTS_PER_SOL).File)...)
}

// person is one device.
type person struct {
	rig.Command
	t *testing.T
}

func newPerson(t *testing.T) person { return person{rig.CLI(t), t} }

func signUp(t *testing.T, login string, at rig.Deployment, more ...string) person {
	p := newPerson(t)
	p.Says("Registered", append([]string{"register", login, "--server", at.URL()}, more...)...)
	return p
}

// comesToRead waits until the history with peer has the text, and returns all of it.
func (p person) comesToRead(peer, text string) (history string) {
	p.t.Helper()
	rig.Eventually(p.t, "the history has "+text, func() bool {
		history, _, _ = p.Try("history", peer)
		return strings.Contains(history, text)
	})
	return history
}

func TestDemo(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	scratch := t.TempDir()
	demo := exec.CommandContext(rig.Soon(t), "../demo-solana.sh", rig.Binary(t))
	demo.Env = append(rig.Env(t), "TMPDIR="+scratch)
	demo.Cancel = func() error { return demo.Process.Signal(os.Interrupt) }
	output, err := demo.CombinedOutput()
	if err != nil || !regexp.MustCompile(`has 99\.99\d+ SOL, and has paid for 2 of`).Match(output) {
		t.Errorf("%v:\n%s", err, output)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}

// This is the demo's story, with either deployment as the server that takes the user in. It goes on to a new key
// and a deletion.
func TestAUserLeavesADeadServer(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c := chain.Start(t)
		a, b := rig.StartServer(t, paying(c)...), start(t, paying(c)...)
		alice, bob := signUp(t, "alice", a), signUp(t, "Bob", b)
		alice.Says("Sent", "send", "bob", "Dinner at eight?")
		bob.comesToRead("alice", "Dinner at eight?")
		menu := filepath.Join(t.TempDir(), "menu.txt")
		rig.Must(t, os.WriteFile(menu, []byte("Soup, then pie."), 0o600))
		withFile := strings.Fields(bob.Says("Sent", "send", "alice", "The menu", "--file", menu))[1]
		alice.comesToRead("bob", "menu.txt")

		a.Kill()
		c.SetFaults(chain.Faults{Drop: 1, Lag: 2})
		alice.Says(b.URL(), "account", "servers", b.URL())
		bob.Says("Sent", "send", "alice", "Are you still there?")
		phone := newPerson(t)
		phone.Stdin = []byte(alice.Says("alice", "whoami", "--recovery"))
		phone.Says("Signed in", "login", "--server", b.URL())
		phone.Exits(0, `(?s)Dinner at eight.*The menu.*still there`, "history", "bob")
		downloads := t.TempDir()
		phone.Says("menu.txt", "download", withFile, "--dir", downloads)
		if got, err := os.ReadFile(filepath.Join(downloads, "menu.txt")); string(got) != "Soup, then pie." {
			t.Errorf("the file has %q, %v", got, err)
		}

		// Bob follows the new key with no question, since the old one has signed for it.
		alice.Says("is replaced", "account", "replace-key", "--yes")
		phone.Exits(5, "replaced", "history", "bob")
		alice.Says("Sent", "send", "bob", "With a new key")
		bob.comesToRead("alice", "With a new key")

		alice.Says("is deleted", "account", "delete", "--yes", "--force")
		newPerson(t).Fails("taken", "register", "ALICE", "--server", rig.StartServer(t, paying(c)...).URL())
	})
}

func TestAUserPaysFromTheirOwnWallet(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	c := chain.Start(t)
	a, b := rig.StartServer(t, reading(c)...), rig.StartServer(t, reading(c)...)
	wallet := c.Wallet(0)
	pay := func(args ...string) []string { return append(append(args, "--wallet", wallet.File), c.Flags()...) }
	register := []string{"register", "alice", "--server", a.URL()}

	alice := newPerson(t)
	alice.Exits(1, `(?s)pays for no registration.*--wallet KEYPAIR`, register...)
	a.Admin().Fails("--solana-payer", "invite")
	alice.Exits(2, "--wallet needs", append(register, "--wallet", wallet.File)...)
	alice.Exits(1, "too little SOL.*"+wallet.Key.PublicKey().String(), pay(register...)...)
	c.Fund(wallet.Key.PublicKey(), solana.LAMPORTS_PER_SOL)
	alice.Exits(1, "wallet is set to the Solana program", append(pay(register...), "--solana-program", solana.MemoProgramID.String())...)
	alice.Says("Registered", pay(register...)...)
	alice.Says("Sent", "send", "alice", "A note")

	a.Kill()
	alice.Exits(4, "(?s)cannot reach.*--wallet KEYPAIR", "account", "servers", b.URL(), "--retry-for=0")
	c.SetFaults(chain.Faults{Lag: 6}) // The node is first without her account, and then without her move.
	alice.Says(b.URL(), pay("account", "servers", b.URL())...)
	alice.Says("is replaced", pay("account", "replace-key", "--yes")...)
	alice.Says("A note", "history", "alice")
	alice.Says("is deleted", pay("account", "delete", "--yes", "--force")...)
	if landed := c.Counts().Landed; landed != 5 {
		t.Errorf("the wallet has paid for %d transactions, want one for each change and one for the key's proof", landed)
	}
}

func TestARegistrationThatAnotherMadeFirstWithOtherServersIsNoSuccess(t *testing.T) {
	t.Parallel()
	c := rig.StartChain(t)
	own, other := rig.StartServer(t, paying(c.Chain)...), rig.StartServer(t, reading(c.Chain)...)
	account, err := client.NewAccount("alice", own.URL())
	rig.Must(t, err)
	key := probe.Key(account.Key).Text()
	rig.Must(t, c.Own.AddUser(rig.Soon(t), wire.User{Login: "alice", ClientKey: key, AccessServers: []string{other.URL()}}))

	alice := rig.OpenSDK(t, account, client.Options{})
	if err := alice.Register(rig.Soon(t)); err == nil || !strings.Contains(err.Error(), other.URL()) {
		t.Fatalf("got %v, want an error that names the other server", err)
	}
	_, err = alice.SetAccessServers(rig.Soon(t), own.URL())
	rig.Must(t, err)
	rig.Must(t, alice.Register(rig.Soon(t)))
}

func TestAServerWithAPayerStandsInForOneWithout(t *testing.T) {
	t.Parallel()
	c := chain.Start(t)
	pays, reads := rig.StartServer(t, paying(c)...), rig.StartServer(t, reading(c)...)
	alice := signUp(t, "alice", pays, "--access-server", reads.URL())
	alice.Says(pays.URL(), "account", "servers", reads.URL(), pays.URL())
}

func TestNoChangeIsBuiltOnARecordThatIsBehindTheChain(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	c := chain.Start(t)
	a, b := rig.StartServer(t, paying(c)...), rig.StartServer(t, paying(c)...)
	alice := signUp(t, "alice", a, "--access-server", a.URL(), "--access-server", b.URL())
	b.Stop()
	alice.Try("account", "servers", b.URL(), a.URL(), "--retry-for=0") // It cannot finish at b, but the record changes.
	a.Kill()
	c.SetFaults(chain.Faults{Lag: 1000})
	b.Start()
	alice.Exits(4, "has not seen the account's latest change", "account", "servers", b.URL(), "--retry-for=0")
	if landed := c.Counts().Landed; landed != 2 {
		t.Errorf("%d transactions have landed", landed)
	}
	c.SetFaults(chain.Faults{})
	alice.Says("now go to "+b.URL(), "account", "servers", b.URL())
}
