package solana

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/wire"
)

// walletTimeout outlasts a blockhash, so that a dropped transaction is signed again at least once.
const walletTimeout = 3 * time.Minute

// Wallet is a user's own [Payer]. It is a client.Wallet.
type Wallet struct{ payer *Payer }

// OpenWallet takes a node's URL, the registry program's id and the path of a keypair file. The program can spend
// all that the wallet holds, so its id must come from the user, and never from a server.
func OpenWallet(rpcURL, programID, path string) (Wallet, error) {
	source, err := New(rpcURL, programID)
	if err != nil {
		return Wallet{}, err
	}
	payer, err := OpenPayer(source, path)
	return Wallet{payer}, err
}

// Program implements client.Wallet.
func (w Wallet) Program() string { return w.payer.source.program.String() }

// AddUser implements client.Wallet.
func (w Wallet) AddUser(ctx context.Context, record wire.User) error {
	user, err := directory.ParseUser(&record)
	if err != nil {
		return err
	}
	if user.PreviousKeys, err = directory.ParsePreviousKeys(record.PreviousKeys); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, walletTimeout)
	defer cancel()
	if _, err := w.payer.AddUser(ctx, user, approveAll); err != nil {
		return fmt.Errorf("registering on Solana: %w", err)
	}
	return nil
}

// UpdateUser implements client.Wallet.
func (w Wallet) UpdateUser(ctx context.Context, present ed25519.PublicKey, update wire.UpdateUser) error {
	ctx, cancel := context.WithTimeout(ctx, walletTimeout)
	defer cancel()
	if _, err := w.payer.UpdateUser(ctx, present, &update, approveAll); err != nil {
		return fmt.Errorf("changing the record on Solana: %w", err)
	}
	return nil
}

func approveAll(int) error { return nil }
