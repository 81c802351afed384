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
	account, err := w.loadAccount(ctx)
	if err != nil {
		return err
	}
	me := w.describe(account)
	if w.Recovery {
		me.RecoveryKey, me.Recovery = account.Key.Seed(), account.Recovery()
		return w.print(me, strings.TrimSuffix(me.Recovery, "\n"))
	}
	// The key must be shown even if the history cannot be opened.
	if err := w.useAs(ctx, account, func(c *client.Client) error { return me.addPlaces(ctx, c) }); err != nil {
		warn(err)
	}
	var lines []string
	for _, row := range [][2]string{
		{"login:", me.Login}, {"address:", me.Address}, {"link:", me.Link}, {"server:", me.Server},
		{"messages at:", strings.Join(me.AccessServers, " ")},
		{"public key:", wire.EncodeBase64(me.PublicKey)}, {"fingerprint:", me.Fingerprint}, {"home:", me.Home},
	} {
		if row[1] != "" {
			lines = append(lines, fmt.Sprintf("%-12s %s", row[0], clean(row[1])))
		}
	}
	return w.print(me, strings.Join(lines, "\n"))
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
	_, account, err := p.loadKey(ctx)
	if err != nil {
		return err
	}
	passphrase, result := "", "The key file is not locked."
	if !p.Remove {
		if passphrase, err = askNewPassphrase(ctx, "SHINEDM_NEW_PASSPHRASE"); err != nil {
			return err
		}
		result = "The key file is locked."
	}
	if err := newKeyFile(account, passphrase).replace(p.keyPath()); err != nil {
		return err
	}
	return p.print(map[string]bool{"locked": !p.Remove}, result)
}
