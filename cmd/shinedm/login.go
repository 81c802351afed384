package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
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
	if info, err := os.Stat(l.Login); err == nil && !info.IsDir() && strings.ContainsAny(l.Login, `./\`) {
		return failWith(exitUsage, "%[1]s is a file; to use it, run: shinedm login --file %[1]s", l.Login)
	}
	before, err := l.loadKeys(ctx)
	if err != nil && !errors.Is(err, errNoAccount) {
		return err
	}
	// The text is read before the key file is held, since the command that writes it may need that too.
	text, err := l.recoveryText(ctx, before.empty())
	if err != nil {
		return err
	}
	var account client.Account
	err = l.holdKeys(ctx, func(keys *heldKeys) error {
		err := l.takeKeys(ctx, keys, text)
		account = keys.account
		return err
	})
	if err != nil {
		return err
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
	if text == "" && !account.Key.Equal(before.account.Key) {
		defer l.note("The account has the new key now. Keep a copy of what this prints: shinedm whoami --recovery")
	}
	if len(me.AccessServers) == 0 || wire.Lists(me.AccessServers, account.Server) {
		return l.print(me, fmt.Sprintf("Signed in as %s on %s.", account.Login, account.Server))
	}
	return l.print(me, fmt.Sprintf("Signed in as %s. Your messages go to %s, and not to %[3]s. To move there, run: shinedm account servers %[3]s",
		account.Login, oneLine(strings.Join(me.AccessServers, " and ")), account.Server))
}

// takeKeys brings the key file up to date with the recovery text, which may be empty, and with the server's record.
func (l *loginCmd) takeKeys(ctx context.Context, keys *heldKeys, text string) error {
	given, err := l.chooseAccount(keys.account, text)
	if err != nil {
		return err
	}
	if !keys.empty() && len(keys.spare) == 0 && given.Recovery() == keys.account.Recovery() {
		return nil
	}
	holder, err := l.lookUp(ctx, given)
	if errors.Is(err, client.ErrNotFound) {
		return fmt.Errorf("%w\nCheck the login and the server. If the server has lost the account, "+
			"run: shinedm register %s --server %s --file RECOVERY_FILE", err, given.Login, given.Server)
	}
	if err != nil {
		return err
	}
	if !keys.empty() && !hasKey(given.Keys(), keys.account.Key.Public()) {
		if err := l.checkSuccessor(ctx, keys.account, given.Key); err != nil {
			return err
		}
	}
	account := merge(given, keys.keyring, holder)
	err = checkKey(account, holder)
	// A server that was restored may have a key from before the home's. Signing in puts that right.
	serverIsBehind := errors.Is(err, client.ErrKeyNotTaken) && account.Key.Equal(keys.account.Key)
	if err != nil && !serverIsBehind {
		return err
	}
	if keys.empty() {
		return keys.create(ctx, account, l.Lock)
	}
	keys.replacing = keys.replacing && account.Key.Equal(keys.account.Key)
	keys.account = account
	return keys.save()
}

// merge adds to given what the home has saved, so that a text which lacks a key does not cost it its old messages.
// A spare key counts once the server's record shows that the account has it, or had it.
func merge(given client.Account, saved keyring, holder client.Contact) client.Account {
	account := client.Account{Login: holder.Login, Server: given.Server, Key: given.Key, Contacts: given.Contacts}
	older := slices.Concat(given.Keys(), saved.account.Keys())
	for _, key := range saved.spare {
		if holder.Key.Equal(key.Public()) {
			account.Key = key
		} else if wasKeyOf(holder, key) {
			older = append(older, key)
		}
	}
	for _, key := range older {
		if key != nil && !hasKey(account.Keys(), key.Public()) {
			account.Retired = append(account.Retired, key)
		}
	}
	return account
}

func wasKeyOf(holder client.Contact, key ed25519.PrivateKey) bool {
	return slices.ContainsFunc(holder.PreviousKeys, func(previous ed25519.PublicKey) bool {
		return previous.Equal(key.Public())
	})
}

// checkKey makes sure that the server knows the account by its present key.
func checkKey(account client.Account, holder client.Contact) error {
	switch {
	case holder.Deleted:
		return client.ErrAccountDeleted
	case holder.Key.Equal(account.Key.Public()):
		return nil
	case wasKeyOf(holder, account.Key):
		return client.ErrKeyReplaced
	case !hasKey(account.Retired, holder.Key):
		return client.ErrWrongKey
	}
	return client.ErrKeyNotTaken
}

// chooseAccount takes each part from the command line, else the recovery text, else what is saved.
func (l *loginCmd) chooseAccount(saved client.Account, text string) (given client.Account, err error) {
	given = saved
	if text != "" || saved.Key == nil {
		given, err = client.ParseRecovery(text)
		if err != nil {
			return given, err
		}
	}
	typed, host, _ := strings.Cut(strings.TrimSpace(l.Login), "@")
	login, server := cmp.Or(typed, given.Login, saved.Login), cmp.Or(l.Server, given.Server, saved.Server, host)
	if saved.Key != nil && !strings.EqualFold(login, saved.Login) {
		return given, l.occupiedBy(saved.Login)
	}
	if login == "" || server == "" {
		return given, failWith(exitUsage, "the key alone is not enough; run: shinedm login LOGIN --server URL")
	}
	checked, err := client.NewAccount(login, server) // It checks both, and spells the server.
	given.Login, given.Server = checked.Login, checked.Server
	return given, err
}

// checkSuccessor lets in a key that knows nothing of the saved one only if the saved account has it now,
// as after an operator's set-key.
func (l *loginCmd) checkSuccessor(ctx context.Context, saved client.Account, key ed25519.PrivateKey) error {
	holder, err := l.lookUp(ctx, client.Account{Login: saved.Login, Server: saved.Server, Key: key})
	if err != nil {
		return err
	}
	if holder.Key.Equal(key.Public()) {
		return nil
	}
	if hasKey(saved.Retired, key.Public()) {
		return errors.New(`that recovery text is older than the key in this home; run "shinedm login" without it`)
	}
	return l.occupiedBy(saved.Login)
}

func readRecoveryFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readWith(ctx, form.ReadRecovery, path, file)
}

func (l *loginCmd) recoveryText(ctx context.Context, needed bool) (text string, err error) {
	switch {
	case l.File != "" && l.File != "-":
		return readRecoveryFile(ctx, l.File)
	case !isTerminal(os.Stdin):
		return readWith(ctx, form.ReadRecovery, "standard input", os.Stdin)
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
