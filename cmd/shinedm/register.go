package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/wire"
)

type registerCmd struct {
	Login        string   `arg:"" help:"1 to 60 of A-Z a-z 0-9 _ . -"`
	Server       string   `placeholder:"URL" help:"The server: a ws(s):// or http(s):// address, or a host. An invitation's link names it already."`
	Invite       string   `placeholder:"LINK" help:"An invitation, as its link or its code."`
	AccessServer []string `placeholder:"URL" help:"A server that your messages are sent to; repeat it for up to 8. Default: the server that you register on."`
	File         string   `placeholder:"PATH" help:"Use the key in this recovery file, for an account that its server has lost."`
	Lock         bool     `help:"Lock the key file with a passphrase."`
	payingHome
}

func (*registerCmd) Help() string {
	return `The key is made here and saved before the server hears of it. If the command is cut off, run it again. Where registration is closed, it prints what the operator needs to add you.

Examples:

	shinedm register alice --server 127.0.0.1:7070
	shinedm register alice --invite "https://chat.example/#invite=CODE"
	shinedm register alice --server a.example --access-server a.example --access-server b.example`
}

// newAccount checks the command line.
func (r *registerCmd) newAccount() (account client.Account, err error) {
	var invitedTo string
	if r.Invite != "" {
		if _, invitedTo, err = wire.TypedInvite(r.Invite); err != nil {
			return account, err
		}
	}
	if r.Server == "" && invitedTo == "" {
		return account, errors.New("missing flags: --server=URL, or --invite with a whole link")
	}
	if r.AccessServer, err = wire.TypedServerURLs(r.AccessServer); err != nil {
		return account, err
	}
	return client.NewAccount(strings.TrimSpace(r.Login), cmp.Or(r.Server, invitedTo))
}

func (r *registerCmd) Run(ctx context.Context) error {
	account, err := r.newAccount()
	if err != nil {
		return codedError{err, exitUsage}
	}
	if r.File != "" {
		account, err = r.withRecoveredKeys(ctx, account)
		if err != nil {
			return err
		}
	}
	return r.holdKeys(ctx, func(keys *heldKeys) error { return r.register(ctx, keys, account) })
}

func (r *registerCmd) withRecoveredKeys(ctx context.Context, account client.Account) (client.Account, error) {
	text, err := readRecoveryFile(ctx, r.File)
	if err != nil {
		return account, err
	}
	recovered, err := client.ParseRecovery(text)
	if err != nil {
		return account, err
	}
	if recovered.Login != "" && !strings.EqualFold(recovered.Login, account.Login) {
		return account, failWith(exitUsage, "%s holds the key of %s, not of %s", r.File, recovered.Login, account.Login)
	}
	recovered.Login, recovered.Server = account.Login, account.Server
	return recovered, nil
}

func (r *registerCmd) register(ctx context.Context, keys *heldKeys, account client.Account) (err error) {
	saved, fresh := keys.account, keys.empty()
	_, noHistory := os.Stat(r.historyPath())
	switch {
	case fresh:
		err = r.saveNewKey(ctx, keys, account)
	case !strings.EqualFold(saved.Login, account.Login), r.File != "" && !hasKey(saved.Keys(), account.Key.Public()):
		err = r.occupiedBy(saved.Login)
	default:
		account.Login, account.Key, account.Retired = saved.Login, saved.Key, saved.Retired
		if err = r.checkNotElsewhere(ctx, saved, account.Server); err == nil {
			r.note("Using the key that is already in %s.", r.Home)
		}
	}
	if err != nil {
		return err
	}

	err = r.useAs(ctx, account, func(c *client.Client) error {
		if r.Invite != "" {
			return c.RegisterInvited(ctx, r.Invite, r.AccessServer...)
		}
		return c.Register(ctx, r.AccessServer...)
	})
	refusal, refused := errors.AsType[*client.ServerError](err)
	switch {
	case refused && refusal.Code == wire.CodeRegistrationClosed && !errors.Is(err, client.ErrTooOld) && !errors.Is(err, client.ErrOnChain):
		return r.askOperator(account)
	case refused && fresh && noHistory != nil && !refusal.Retryable():
		// The server has said that this key is nobody's, and it would stand in the way of the next try.
		return errors.Join(err, keys.erase())
	case refused && refusal.Code == wire.CodeUserAlreadyExists:
		return fmt.Errorf("%s is taken on %s under another key than the one in %s; choose another login, with SHINEDM_HOME set to another folder", account.Login, account.Server, r.Home)
	case err != nil && exitCode(err) == exitFailure:
		return err
	case err != nil:
		return fmt.Errorf("%w (the key is saved, so run the same command again)", err)
	case !fresh && saved.Server != account.Server:
		keys.account.Server = account.Server
		if err := keys.save(); err != nil {
			return err
		}
	}
	if err := r.print(r.describe(account), fmt.Sprintf("Registered %s on %s.", account.Login, account.Server)); err != nil {
		return err
	}
	r.note("Nobody can restore a lost key. Keep a copy of what this prints: shinedm whoami --recovery")
	if inviter := wire.Inviter(r.Invite); inviter != "" {
		r.note("%[1]s invited you. To write to them, run: shinedm send %[1]s TEXT", inviter)
	}
	return nil
}

// askOperator gives the whole command, since a user who is added with no access server gets nothing from other servers.
func (r *registerCmd) askOperator(account client.Account) error {
	command := fmt.Sprintf("shinedm admin user add %s %s", account.Login, wire.EncodeBase64(r.describe(account).PublicKey))
	servers := r.AccessServer
	if len(servers) == 0 {
		servers = []string{account.Server}
	}
	for _, server := range servers {
		command += " --access-server " + server
	}
	return fmt.Errorf("%s takes no new users by itself. Your key is saved; ask the operator for an invitation to give to --invite, or to run\n%s\nand then run this command again",
		account.Server, command)
}

// checkNotElsewhere refuses to abandon an account that this home already has on another server.
func (r *registerCmd) checkNotElsewhere(ctx context.Context, saved client.Account, server string) error {
	if wire.SameServer(saved.Server, server) {
		return nil
	}
	var known []string
	err := r.useAs(ctx, saved, func(c *client.Client) (err error) {
		known, err = c.AccessServers(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(known) == 0 {
		if holder, err := r.lookUp(ctx, saved); err != nil || !holder.Key.Equal(saved.Key.Public()) {
			return ctx.Err() // The first registration never got through.
		}
	}
	return fmt.Errorf("%s already has the account %s on %s.\nTo have its messages go to %[4]s, run: shinedm account servers %[4]s\nFor a separate account there, set SHINEDM_HOME to another folder",
		r.Home, saved.Login, saved.Server, server)
}

// saveNewKey looks first, so that a mistyped address or a taken login leaves nothing behind.
func (r *registerCmd) saveNewKey(ctx context.Context, keys *heldKeys, account client.Account) error {
	switch holder, err := r.lookUp(ctx, account); {
	case err == nil:
		return fmt.Errorf(`the login %s is already taken on %s; choose another, or if it is yours, use "shinedm login"`, holder.Login, account.Server)
	case !errors.Is(err, client.ErrNotFound):
		return err
	}
	return keys.create(ctx, account, r.Lock)
}

// accountJSON is an account as --json prints it.
type accountJSON struct {
	Login       string `json:"login"`
	Server      string `json:"server"`
	PublicKey   []byte `json:"publicKey"`
	Fingerprint string `json:"fingerprint"`
	Home        string `json:"home"`
	RecoveryKey []byte `json:"recoveryKey,omitempty"`
	// Recovery is the whole text, which has the retired keys too.
	Recovery      string   `json:"recovery,omitempty"`
	Address       string   `json:"address,omitempty"`
	Link          string   `json:"link,omitempty"`
	AccessServers []string `json:"accessServers,omitempty"`
	StrictKeys    bool     `json:"strictKeys,omitempty"`
}

// addPlaces fills in what the device has learnt from its servers, and what it has been told.
func (a *accountJSON) addPlaces(ctx context.Context, c *client.Client) (err error) {
	a.Address, a.Link = c.Address(), c.ChatLink()
	a.StrictKeys, err = c.StrictKeys(ctx)
	if err != nil {
		return err
	}
	a.AccessServers, err = c.AccessServers(ctx)
	return err
}

func (h *home) describe(account client.Account) accountJSON {
	key := account.Key.Public().(ed25519.PublicKey)
	return accountJSON{Login: account.Login, Server: account.Server, PublicKey: key, Fingerprint: e2ee.Fingerprint(key), Home: h.Home}
}
