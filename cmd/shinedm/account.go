package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

// leavingWait is how long a user who deletes the account waits for their last messages to be passed on.
const leavingWait = 10 * time.Second

type accountCmd struct {
	ReplaceKey replaceKeyCmd    `cmd:"" help:"Give the account a new key, after a device was lost or stolen."`
	NewKey     newKeyCmd        `cmd:"" help:"Make a key for the operator to set, when yours is lost or a thief has replaced it."`
	Servers    serversCmd       `cmd:"" help:"Show the access servers, or move to others with the whole history."`
	Restore    restoreCmd       `cmd:"" help:"Check now that your servers have this device's whole history."`
	Delete     deleteAccountCmd `cmd:"" help:"Delete the account for good."`
}

type deleteAccountCmd struct {
	Yes   bool `short:"y" help:"Do not ask first."`
	Force bool `help:"Go ahead although some of what you sent has not reached other servers. That is then lost."`
	payingHome
}

func (*deleteAccountCmd) Help() string {
	return `Every device is signed out, and the login is never given out again. The servers erase your copies after 7 days. The people you wrote to keep theirs, unless you clear those conversations first.

It refuses while something that you sent is still on its way to another server.

Example:

	shinedm account delete`
}

func (d *deleteAccountCmd) Run(ctx context.Context) error {
	account, err := d.loadAccount(ctx)
	if err != nil {
		return err
	}
	return d.useAs(ctx, account, func(c *client.Client) error {
		if err := d.delete(ctx, c, account.Login); err != nil && !errors.Is(err, client.ErrAccountDeleted) {
			return err
		}
		defer d.note("The history on this device can still be read with --offline. To erase it, run: shinedm logout")
		return d.print(map[string]string{"deleted": account.Login}, fmt.Sprintf("The account %s is deleted.", account.Login))
	})
}

func (d *deleteAccountCmd) delete(ctx context.Context, c *client.Client, login string) error {
	if err := c.CheckChangeable(ctx); err != nil {
		return err
	}
	if err := insist(ctx, d.Yes, fmt.Sprintf("Delete the account %s for good?", login)); err != nil {
		return err
	}
	if d.Force {
		return c.ForceDeleteAccount(ctx)
	}
	// Whatever keeps this from learning more, DeleteAccount looks again.
	_, _ = c.AwaitForwards(ctx, leavingWait)
	return c.DeleteAccount(ctx)
}
