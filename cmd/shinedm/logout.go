package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	_, account, err := l.loadKey(ctx)
	if err != nil {
		return err
	}
	err = l.useAs(ctx, account, func(c *client.Client) error {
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
	if err := l.erase(); err != nil {
		return err
	}
	return l.print(map[string]string{"loggedOut": account.Login}, fmt.Sprintf("Logged out. The key of %s and the history are erased from %s.", account.Login, l.Home))
}

// erase removes the key last, so that a logout which is cut short can be run again.
func (l *logoutCmd) erase() error {
	paths := []string{l.historyPath(), l.historyPath() + "-journal", l.tokenPath()}
	entries, err := os.ReadDir(l.Home)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(l.Home, entry.Name()); strings.HasPrefix(path, l.keyPath()+nextSuffix) { // A crash can leave one.
			paths = append(paths, path)
		}
	}
	for _, path := range append(paths, l.keyPath()) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syncFolder(l.Home)
	return nil
}
