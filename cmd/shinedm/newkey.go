package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/wire"
)

type newKeyCmd struct {
	Login  string `arg:"" optional:"" help:"Your login or address. A home that has your old key knows it."`
	Server string `placeholder:"URL" help:"The server that you registered on."`
	Lock   bool   `help:"Lock a new key file with a passphrase."`
	home
}

func (*newKeyCmd) Help() string {
	return `It saves a new key in this home, and prints the command with which the operator gives it to your account. ` +
		`The secret half never leaves this computer, and the home keeps every key that it had.

Example:

	shinedm account new-key alice --server chat.example
	shinedm login       (once the operator has run that command)`
}

func (n *newKeyCmd) Run(ctx context.Context) error {
	return n.holdKeys(ctx, func(keys *heldKeys) error {
		add := n.addToHome
		if keys.empty() {
			add = n.startHome
		}
		key, err := add(ctx, keys)
		if err != nil {
			return err
		}
		account := keys.account
		account.Key = key
		me := n.describe(account)
		defer n.note("Then run here: shinedm login\n"+
			"Your contacts will have to trust the new key. Tell them its fingerprint: %s", e2ee.Fingerprint(me.PublicKey))
		return n.print(me, fmt.Sprintf("The new key is saved. Ask the operator of %s to run:\nshinedm admin user set-key %s %s",
			me.Server, me.Login, wire.EncodeBase64(me.PublicKey)))
	})
}

// startHome looks first, so that a mistyped login or address leaves nothing behind.
func (n *newKeyCmd) startHome(ctx context.Context, keys *heldKeys) (ed25519.PrivateKey, error) {
	login, host, _ := strings.Cut(strings.TrimSpace(n.Login), "@")
	server := cmp.Or(n.Server, host)
	if login == "" || server == "" {
		return nil, failWith(exitUsage, "%s has no account; run: shinedm account new-key LOGIN --server URL", n.Home)
	}
	account, err := client.NewAccount(login, server)
	if err != nil {
		return nil, codedError{err, exitUsage}
	}
	holder, err := n.lookUp(ctx, account)
	if err != nil {
		return nil, err
	}
	account.Login = holder.Login
	return account.Key, keys.create(ctx, account, n.Lock)
}

// addToHome leaves the home's account as it is, until "shinedm login" finds that the server has the new key.
func (n *newKeyCmd) addToHome(_ context.Context, keys *heldKeys) (ed25519.PrivateKey, error) {
	login, _, _ := strings.Cut(strings.TrimSpace(n.Login), "@")
	if login != "" && !strings.EqualFold(login, keys.account.Login) {
		return nil, n.occupiedBy(keys.account.Login)
	}
	if keys.replacing {
		return nil, errors.New(`the key is being replaced; run "shinedm login" to finish that first`)
	}
	key, err := keys.addSpare()
	if err != nil {
		return nil, err
	}
	return key, keys.save()
}
