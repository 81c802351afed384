package reconcile

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file decides who writes a record that is on Solana: the user's own wallet, or a server that has a payer.

const (
	// serverLag is how long a command waits for a server's Solana node to catch up with the wallet's.
	serverLag = 30 * time.Second
	// longestNodeLag is how long a server that lacks a change is taken to be behind the chain.
	longestNodeLag = 5 * time.Minute
)

// Wallet is client.Wallet.
type Wallet interface {
	Program() string
	AddUser(ctx context.Context, record wire.User) error
	UpdateUser(ctx context.Context, present ed25519.PublicKey, update wire.UpdateUser) error
}

func onChain(cn *link.Conn) bool { return cn.Info.Directory == wire.DirectorySolana }

func (l *Loop) paysItself(cn *link.Conn) bool { return onChain(cn) && l.Wallet != nil }

// canChange reports whether the user's record can be changed by way of holder.
func (l *Loop) canChange(holder *link.Conn) bool {
	return keepsRecords(holder) || l.paysItself(holder) || onChain(holder) && holder.Info.SolanaPayer != ""
}

// checkNotBehindChain keeps a change from being built on an old record, and a slow node from passing for a rollback.
func (l *Loop) checkNotBehindChain(ctx context.Context, holder *link.Conn, record link.Record) error {
	if !onChain(holder) {
		return nil
	}
	known, err := history.Read(ctx, l.DB, (*history.Tx).Account)
	isRecent := int64(l.Me.Clock.NowMs())-known.Version < longestNodeLag.Milliseconds() // A version is its time.
	if err != nil || record.Version >= known.Version || !isRecent {
		return err
	}
	return wire.Refuse(wire.CodeDirectoryUnavailable, "%s has not seen the account's latest change on Solana yet", holder.Server)
}

func (l *Loop) sendAddUser(ctx context.Context, holder *link.Conn, request wire.AddUser) error {
	if !l.paysItself(holder) {
		return holder.Call(ctx, wire.OpAddUser, request, nil)
	}
	return l.pay(ctx, holder, 0, func() error { return l.Wallet.AddUser(ctx, request.User) })
}

func (l *Loop) sendUpdate(ctx context.Context, holder *link.Conn, present ed25519.PublicKey, update wire.UpdateUser) error {
	if !l.paysItself(holder) {
		return holder.Call(ctx, wire.OpUpdateUser, update, nil)
	}
	return l.pay(ctx, holder, update.Version, func() error { return l.Wallet.UpdateUser(ctx, present, update) })
}

// pay writes from the user's wallet, and waits until cn's server shows that version. With an older one
// in sight, the caller would pay for the change again.
func (l *Loop) pay(ctx context.Context, cn *link.Conn, version int64, write func() error) error {
	if program := l.Wallet.Program(); program != cn.Info.SolanaProgram {
		return fmt.Errorf("the wallet is set to the Solana program %s, but %s reads %.60q", program, cn.Server, cn.Info.SolanaProgram)
	}
	if err := write(); err != nil {
		return err
	}
	for deadline := time.Now().Add(serverLag); time.Now().Before(deadline); {
		record, err := cn.LookUpAfresh(ctx, l.Me.Login)
		if err != nil && !errors.Is(err, link.ErrNoUser) && !link.RateLimited(err) {
			return err
		}
		if err == nil && record.Version >= version {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
	return fmt.Errorf("the change is on Solana, but %s does not show it; check that both use the same cluster", cn.Server)
}
