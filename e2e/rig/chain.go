package rig

import (
	"testing"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/directory/solana"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack/chain"
)

// Chain is a local Solana chain, and a wallet that writes there behind the servers' backs.
type Chain struct {
	*chain.Chain
	Own solana.Wallet
}

// StartChain returns a chain with no users.
func StartChain(t testing.TB) Chain {
	t.Helper()
	const tenSOL = 10e9
	c := chain.Start(t)
	wallet, err := solana.OpenWallet(c.URL, c.Program, c.Wallet(tenSOL).File)
	Must(t, err)
	return Chain{c, wallet}
}

// Federated returns the flags of a server that reads its users from the chain, and has peers on loopback.
func (c Chain) Federated(more ...string) []string {
	return append([]string{"--solana-rpc=" + c.URL, "--solana-program=" + c.Program, PrivatePeers, NoLimits}, more...)
}

// Register returns a new user whose record is on the chain.
func (c Chain) Register(t testing.TB, name string, accessServers ...string) probe.User {
	t.Helper()
	u := probe.NewUser(name + "-")
	Must(t, c.Own.AddUser(Soon(t), wire.User{Login: u.Login, ClientKey: u.Key.Text(), AccessServers: accessServers}))
	return u
}

// Move gives a user other access servers.
func (c Chain) Move(t testing.TB, u probe.User, accessServers ...string) {
	t.Helper()
	update := wire.UpdateUser{Login: u.Login, Version: int64(probe.NowMs()), ClientKey: u.Key.Text(), AccessServers: accessServers}
	update.SignatureB64 = wire.EncodeBase64(u.Key.Sign(update.SignedText()))
	Must(t, c.Own.UpdateUser(Soon(t), u.Key.Public(), update))
}
