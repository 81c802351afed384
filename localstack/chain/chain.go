// Package chain starts a local Solana chain that runs the registry program, for tests. serve.py is the chain.
package chain

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/rpc"

	"github.com/shine-dm/shinedm/localstack/internal/project"
)

// Chain is a running chain.
type Chain struct {
	URL, Program string
	// RPC is a client of its node.
	RPC *rpc.Client

	t testing.TB
}

// Start returns a chain with no users, which stops when the test ends.
func Start(t testing.TB) *Chain {
	t.Helper()
	root, err := project.Root()
	if err != nil {
		t.Fatal(err)
	}
	python := filepath.Join(root, ".tools", "venv", "bin", "python")
	cmd := exec.Command(python, "-I", filepath.Join(root, "localstack", "chain", "serve.py"))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting the chain: %v; `make test` installs what it needs", err)
	}
	t.Cleanup(func() {
		stdin.Close()
		_ = cmd.Wait()
	})
	c := &Chain{t: t}
	if _, err := fmt.Fscan(bufio.NewReader(stdout), &c.URL, &c.Program); err != nil {
		t.Fatalf("the chain did not start: %v; `make test` installs what it needs", err)
	}
	c.RPC = rpc.New(c.URL)
	t.Cleanup(func() { _ = c.RPC.Close() })
	return c
}

// Wallet is a keypair, and the file in which Solana's own tools would keep it.
type Wallet struct {
	Key  solana.PrivateKey
	File string
	// JSON is the file's content.
	JSON string
}

// Wallet returns a new wallet that holds that many lamports.
func (c *Chain) Wallet(lamports uint64) Wallet {
	c.t.Helper()
	key := solana.NewWallet().PrivateKey
	text, _ := json.Marshal([64]byte(key))
	w := Wallet{Key: key, File: filepath.Join(c.t.TempDir(), "id.json"), JSON: string(text)}
	if err := os.WriteFile(w.File, text, 0o600); err != nil {
		c.t.Fatal(err)
	}
	if lamports > 0 {
		c.Fund(key.PublicKey(), lamports)
	}
	return w
}

// Flags returns the flags with which a server reads this chain.
func (c *Chain) Flags() []string {
	return []string{"--solana-rpc", c.URL, "--solana-program", c.Program}
}

// Fund pays into any address.
func (c *Chain) Fund(address solana.PublicKey, lamports uint64) {
	c.t.Helper()
	c.call(nil, "requestAirdrop", address, lamports)
}

// Balance returns an address's lamports.
func (c *Chain) Balance(address solana.PublicKey) uint64 {
	c.t.Helper()
	var balance struct{ Value uint64 }
	c.call(&balance, "getBalance", address)
	return balance.Value
}

// Faults are what a cluster does to transactions. Each count is of the next ones.
type Faults struct {
	// Drop counts transactions that are accepted and never land.
	Drop int `json:"drop"`
	// Expire is like Drop, and the chain then moves past the transaction's blockhash.
	Expire int `json:"expire"`
	// LoseReply counts transactions that land although the sender gets an error.
	LoseReply int `json:"loseReply"`
	// Lag counts reads that go to a node which has not seen the latest transaction.
	Lag int `json:"lag"`
	// Hold delays all transactions until it is turned off. Then they land in order.
	Hold bool `json:"hold"`
}

// SetFaults replaces the faults.
func (c *Chain) SetFaults(faults Faults) {
	c.t.Helper()
	c.call(nil, "setFaults", faults)
}

// AdvanceClock puts the time that programs see further ahead.
func (c *Chain) AdvanceClock(seconds int64) {
	c.t.Helper()
	c.call(nil, "advanceClock", seconds)
}

// Counts are totals since the start. Landed includes transactions that failed on chain.
type Counts struct{ Landed, Held, ComputeUnits int }

// Counts returns the totals.
func (c *Chain) Counts() (counts Counts) {
	c.t.Helper()
	c.call(&counts, "getCounts")
	return counts
}

func (c *Chain) call(result any, method string, params ...any) {
	c.t.Helper()
	if result == nil {
		result = new(any)
	}
	if err := c.RPC.RPCCallForInto(context.Background(), result, method, params); err != nil {
		c.t.Fatalf("%s on the local chain: %v", method, err)
	}
}
