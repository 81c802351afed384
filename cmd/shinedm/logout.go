package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client"
)

type logoutCmd struct {
	Yes bool `short:"y" help:"Do not ask: the recovery text is kept elsewhere."`
	home
}

func (*logoutCmd) Help() string {
	return `It ends this device's session, and erases the key and the history from this home. The account stays, and only its recovery text can get you back in.

Example:

	shinedm whoami --recovery > somewhere-safe.txt
	shinedm logout`
}

func (l *logoutCmd) Run(ctx context.Context) error {
	before, err := l.readKeys(ctx)
	if err != nil {
		return err
	}
	return l.changeKeys(ctx, func(keys *heldKeys) error {
		if keys.replacing {
			return errors.New(`the key is being replaced, and only this home has the new one; run "shinedm login" to finish that`)
		}
		if !keys.account.Key.Equal(before.account.Key) {
			return errors.New(`the key has just been replaced, so nothing was erased; first save what "shinedm whoami --recovery" prints now`)
		}
		return l.logOut(ctx, keys)
	})
}

func (l *logoutCmd) logOut(ctx context.Context, keys *heldKeys) error {
	account := keys.account
	err := l.useAs(ctx, account, func(c *client.Client) error {
		queued, err := c.Queued(ctx)
		if err != nil {
			return err
		}
		if queued > 0 {
			warn(fmt.Errorf("logging out discards the bridge's outbox, which holds %s", countOf(queued, "unsent message")))
		}
		question := fmt.Sprintf(`This erases the key of %s and the history from %s. Is the text of "shinedm whoami --recovery" kept elsewhere?`, account.Login, l.Home)
		if err := insist(ctx, l.Yes, question); err != nil {
			return err
		}
		if err := c.Logout(ctx); err != nil && ctx.Err() == nil {
			warn(fmt.Errorf("%w\nThis device stays on that server's list until another one runs: shinedm devices --revoke ID", err))
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if err := keys.erase(); err != nil {
		return err
	}
	return l.print(map[string]string{"loggedOut": account.Login}, fmt.Sprintf("Logged out. The key of %s and the history are erased from %s.", account.Login, l.Home))
}
