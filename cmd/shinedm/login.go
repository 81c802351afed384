package main

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

type loginCmd struct {
	Login  string `arg:"" optional:"" help:"Needed unless the recovery text names it."`
	Server string `placeholder:"URL" help:"Where to look the account up, if the recovery text names no server or that one is gone. It does not move the account."`
	File   string `placeholder:"PATH" help:"The recovery file. Default: standard input."`
	Lock   bool   `help:"Lock the new key file with a passphrase."`
	home
}

func (*loginCmd) Help() string {
	return `It takes a recovery file, from the web chat or from "shinedm whoami --recovery", or the key alone. Where the key is already saved, it signs a device that was signed out in again, or takes the new recovery text after the key was replaced.

Examples:

	shinedm login --file recovery.txt
	shinedm login alice --server chat.example`
}

func (l *loginCmd) Run(ctx context.Context) error {
	file, saved, err := l.loadKey(ctx)
	fresh := errors.Is(err, errNoAccount)
	if err != nil && !fresh {
		return err
	}
	account, err := l.chooseAccount(ctx, saved)
	if err != nil {
		return err
	}
	if fresh || account.Recovery() != saved.Recovery() {
		if account, err = l.checkKey(ctx, account); err != nil {
			return err
		}
		if fresh {
			err = l.saveKey(ctx, account, l.Lock)
		} else {
			err = newKeyFile(account, file.passphrase).replace(l.keyPath())
		}
		if err != nil {
			return err
		}
	}
	me := l.describe(account)
	err = l.useAs(ctx, account, func(c *client.Client) error {
		if err := c.Login(ctx); err != nil {
			return err
		}
		return me.addPlaces(ctx, c)
	})
	if err != nil {
		return err
	}
	if len(me.AccessServers) == 0 || wire.Lists(me.AccessServers, account.Server) {
		return l.print(me, fmt.Sprintf("Signed in as %s on %s.", account.Login, account.Server))
	}
	return l.print(me, fmt.Sprintf("Signed in as %s. Your messages go to %s, and not to %[3]s. To move there, run: shinedm account servers %[3]s",
		account.Login, oneLine(strings.Join(me.AccessServers, " and ")), account.Server))
}

// checkKey makes sure that the server knows the account by one of its keys, and spells the login as the server does.
func (l *loginCmd) checkKey(ctx context.Context, account client.Account) (client.Account, error) {
	holder, err := l.lookUp(ctx, account)
	switch {
	case err != nil:
		return account, err
	case holder.Deleted:
		return account, client.ErrAccountDeleted
	case slices.ContainsFunc(holder.PreviousKeys, func(key ed25519.PublicKey) bool { return key.Equal(account.Key.Public()) }):
		return account, client.ErrKeyReplaced
	case !holdsKey(account, holder.Key):
		return account, client.ErrWrongKey
	}
	account.Login = holder.Login
	return account, nil
}

func holdsKey(account client.Account, public crypto.PublicKey) bool {
	return slices.ContainsFunc(account.Keys(), func(key ed25519.PrivateKey) bool { return key.Public().(ed25519.PublicKey).Equal(public) })
}

// chooseAccount takes each part from the command line, else the recovery text, else what is saved.
func (l *loginCmd) chooseAccount(ctx context.Context, saved client.Account) (client.Account, error) {
	if info, err := os.Stat(l.Login); err == nil && !info.IsDir() && strings.ContainsAny(l.Login, `./\`) {
		return saved, failWith(exitUsage, "%[1]s is a file; to use it, run: shinedm login --file %[1]s", l.Login)
	}
	text, err := l.recoveryText(ctx, saved.Key == nil)
	if err != nil {
		return saved, err
	}
	given := saved
	if text != "" || saved.Key == nil {
		if given, err = client.ParseRecovery(text); err != nil {
			return saved, err
		}
	}
	typed, host, _ := strings.Cut(strings.TrimSpace(l.Login), "@")
	login, server := cmp.Or(typed, given.Login, saved.Login), cmp.Or(l.Server, given.Server, saved.Server, host)
	switch {
	case saved.Key != nil && !strings.EqualFold(login, saved.Login):
		return saved, l.occupiedBy(saved.Login)
	case login == "" || server == "":
		return saved, failWith(exitUsage, "the key alone is not enough; run: shinedm login LOGIN --server URL")
	}
	account, err := client.NewAccount(login, server) // It checks both, and spells the server.
	if account.Key = given.Key; err == nil && saved.Key != nil && !holdsKey(given, saved.Key.Public()) {
		err = l.checkSuccessor(ctx, saved, given.Key)
	}
	for _, key := range slices.Concat(given.Retired, saved.Keys()) { // A text that lacks one must not cost the home its old messages.
		if key != nil && !holdsKey(account, key.Public()) {
			account.Retired = append(account.Retired, key)
		}
	}
	return account, err
}

// checkSuccessor lets in a key that knows nothing of the saved one only if the saved account has it now, as after an operator's set-key.
func (l *loginCmd) checkSuccessor(ctx context.Context, saved client.Account, key ed25519.PrivateKey) error {
	holder, err := l.lookUp(ctx, client.Account{Login: saved.Login, Server: saved.Server, Key: key})
	if err == nil && !holder.Key.Equal(key.Public()) {
		return l.occupiedBy(saved.Login)
	}
	return err
}

func (l *loginCmd) recoveryText(ctx context.Context, needed bool) (text string, err error) {
	switch {
	case l.File != "" && l.File != "-":
		file, err := os.Open(l.File)
		if err != nil {
			return "", err
		}
		defer file.Close()
		return readText(ctx, l.File, file)
	case !isTerminal(os.Stdin):
		return readText(ctx, "standard input", os.Stdin)
	case !needed:
		return "", nil
	}
	for prompt := "Paste the recovery key or text (it stays hidden): "; ; prompt = "Go on, or press Enter to end: " {
		line, err := askSecret(ctx, prompt)
		text += line + "\n"
		// Only a key alone is known to be the end. After a "key:" line, retired keys may follow.
		if _, incomplete := client.ParseRecovery(text); err != nil || line == "" || incomplete == nil && !strings.Contains(text, ":") {
			return text, err
		}
	}
}
