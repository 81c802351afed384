package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

type whoamiCmd struct {
	Recovery bool `help:"Print the recovery text. It holds your secret key."`
	home
}

func (*whoamiCmd) Help() string {
	return `Examples:

	shinedm whoami
	(umask 077; shinedm whoami --recovery > recovery.txt)`
}

func (w *whoamiCmd) Run(ctx context.Context) error {
	if w.Recovery {
		return w.printRecovery(ctx)
	}
	account, err := w.loadAccount(ctx)
	if err != nil {
		return err
	}
	me := w.describe(account)
	// The key must be shown even if the history cannot be opened.
	if err := w.useAs(ctx, account, func(c *client.Client) error { return me.addPlaces(ctx, c) }); err != nil {
		warn(err)
	}
	var lines []string
	var strictness string
	if me.StrictKeys {
		strictness = "every changed key is held (--strict-keys)"
	}
	for _, row := range [][2]string{
		{"login:", me.Login}, {"address:", me.Address}, {"link:", me.Link}, {"server:", me.Server},
		{"messages at:", strings.Join(me.AccessServers, " ")},
		{"public key:", wire.EncodeBase64(me.PublicKey)}, {"fingerprint:", me.Fingerprint}, {"home:", me.Home},
		{"contacts:", strictness},
	} {
		if row[1] != "" {
			lines = append(lines, fmt.Sprintf("%-12s %s", row[0], clean(row[1])))
		}
	}
	return w.print(me, strings.Join(lines, "\n"))
}

func (w *whoamiCmd) printRecovery(ctx context.Context) (err error) {
	var ring keyring
	if recoveryIsSet() {
		ring.account, err = accountInVariable()
	} else {
		ring, err = w.loadKeys(ctx)
	}
	if err != nil {
		return err
	}
	account := ring.account
	// The keys must be shown even if the history cannot be opened.
	err = w.useAs(ctx, account, func(c *client.Client) (err error) {
		account.Contacts, err = c.PinnedKeys(ctx)
		return err
	})
	if err != nil {
		warn(fmt.Errorf("the text lacks your contacts' keys: %w", err))
	}
	if ring.replacing { // The server may have either key, and this text holds both.
		account.Key, account.Retired = ring.spare[0], account.Keys()
	}
	me := w.describe(account)
	me.RecoveryKey, me.Recovery = account.Key.Seed(), account.Recovery()
	if err := w.print(me, strings.TrimSuffix(me.Recovery, "\n")); err != nil {
		return err
	}
	if ring.replacing {
		return failWith(exitTryLater, "this text works only once the key is replaced, so keep the earlier one too")
	}
	return nil
}

type passphraseCmd struct {
	Remove bool `help:"Leave the key file unlocked."`
	home
}

func (*passphraseCmd) Help() string {
	return `A script gives the present passphrase in SHINEDM_PASSPHRASE and the new one in SHINEDM_NEW_PASSPHRASE.

Examples:

	shinedm passphrase
	shinedm passphrase --remove`
}

func (p *passphraseCmd) Run(ctx context.Context) error {
	return p.changeKeys(ctx, func(keys *heldKeys) (err error) {
		keys.passphrase = ""
		result := "The key file is not locked."
		if !p.Remove {
			keys.passphrase, err = askNewPassphrase(ctx, "SHINEDM_NEW_PASSPHRASE")
			if err != nil {
				return err
			}
			result = "The key file is locked."
		}
		if err := keys.save(); err != nil {
			return err
		}
		return p.print(map[string]bool{"locked": !p.Remove}, result)
	})
}
