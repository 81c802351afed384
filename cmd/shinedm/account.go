package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// leavingWait is how long a user who deletes the account waits for their last messages to be passed on.
const leavingWait = 10 * time.Second

type accountCmd struct {
	ReplaceKey replaceKeyCmd    `cmd:"" help:"Give the account a new key, after a device was lost or stolen."`
	NewKey     newKeyCmd        `cmd:"" help:"Make a key for the operator to set, when yours is lost or a thief has replaced it."`
	Servers    serversCmd       `cmd:"" help:"Show the access servers, or move to others with the whole history."`
	Restore    restoreCmd       `cmd:"" help:"Give this device's history to a server that has lost data."`
	Delete     deleteAccountCmd `cmd:"" help:"Delete the account for good."`
}

type serversCmd struct {
	URLs []string `arg:"" optional:"" name:"url" help:"Up to 8 servers that share the account's directory. With none, it shows the present ones."`
	home
}

func (*serversCmd) Help() string {
	return `Each new server is given this device's history, its files and the block list. The old server may be gone, as long as the one that holds your record is not. It is safe to interrupt and to run again.

Examples:

	shinedm account servers
	shinedm account servers b.example c.example`
}

func (s *serversCmd) Run(ctx context.Context) error {
	servers, err := wire.TypedServerURLs(s.URLs)
	if err != nil {
		return codedError{err, exitUsage}
	}
	if len(servers) == 0 {
		return s.use(ctx, func(c *client.Client) error { return s.show(ctx, c) })
	}
	ring, err := s.loadKeys(ctx)
	if err != nil {
		return err
	}
	account := ring.account
	return s.useAs(ctx, account, func(c *client.Client) error {
		reports, err := c.SetAccessServers(ctx, servers...)
		err = errors.Join(err, s.showRestored(reports))
		if now, _ := c.AccessServers(context.WithoutCancel(ctx)); !slices.Equal(now, servers) {
			return err
		}
		// A new device starts from the server in the recovery text, so that must be one which stays.
		if !wire.Lists(servers, account.Server) {
			err = errors.Join(err, s.changeKeys(ctx, func(keys *heldKeys) error {
				keys.account.Server = servers[0]
				return keys.save()
			}))
			s.note("The recovery text now names %s. Keep a copy of what this prints: shinedm whoami --recovery", servers[0])
		}
		if err != nil {
			return fmt.Errorf("%w (the servers are changed; run the same command again to finish)", err)
		}
		return s.print(map[string][]string{"accessServers": servers}, "Your messages now go to "+strings.Join(servers, " and ")+".")
	})
}

func (s *serversCmd) show(ctx context.Context, c *client.Client) error {
	if err := s.sync(ctx, c); err != nil {
		warn(fmt.Errorf("the list may be out of date: %w", err))
	}
	servers, err := c.AccessServers(ctx)
	if err != nil {
		return err
	}
	text := clean(strings.Join(servers, " "))
	if len(servers) == 0 {
		text = "The account lists no access server."
	}
	return s.print(map[string][]string{"accessServers": append([]string{}, servers...)}, text)
}

type restoreCmd struct{ home }

func (*restoreCmd) Help() string {
	return `It gives the history, the deletions and the block list to each of your access servers. What a server already has stays as it is. A file comes back only if another of your servers still has it.

Example:

	shinedm account restore`
}

func (r *restoreCmd) Run(ctx context.Context) error {
	return r.use(ctx, func(c *client.Client) error {
		reports, err := c.Restore(ctx)
		return errors.Join(err, r.showRestored(reports))
	})
}

type restoredJSON struct {
	Server   string     `json:"server"`
	Messages int        `json:"messages"`
	Left     []leftJSON `json:"left"`
}

type leftJSON struct {
	ID       string `json:"id"`
	Code     string `json:"code"`
	Deletion bool   `json:"deletion"`
}

func (h *home) showRestored(reports []client.Restored) (err error) {
	h.bar.finish()
	for _, report := range reports {
		value := restoredJSON{report.Server, report.Messages, []leftJSON{}}
		text := fmt.Sprintf("%s has %s of your history.", oneLine(report.Server), countOf(report.Messages, "message"))
		if len(report.Left) > 0 {
			text += " These could not be brought, and stay on this device:"
		}
		for _, left := range report.Left {
			value.Left = append(value.Left, leftJSON{left.ShortID(), left.Code, left.Deletion})
			switch {
			case left.Code == wire.CodeFileNotFound:
				text += fmt.Sprintf("\n  %s: one of its files could not be had from any server", left.ShortID())
			case left.Deletion:
				text += fmt.Sprintf("\n  the deletion of %s: refused as %s", left.ShortID(), oneLine(left.Code))
			default:
				text += fmt.Sprintf("\n  %s: refused as %s", left.ShortID(), oneLine(left.Code))
			}
		}
		err = errors.Join(err, h.print(value, text))
	}
	return err
}

type deleteAccountCmd struct {
	Yes bool `short:"y" help:"Do not ask first."`
	home
}

func (*deleteAccountCmd) Help() string {
	return `Every device is signed out, and the login is never given out again. The servers erase your copies after 7 days. The people you wrote to keep theirs, unless you clear those conversations first.

Example:

	shinedm account delete`
}

func (d *deleteAccountCmd) Run(ctx context.Context) error {
	account, err := d.loadAccount(ctx)
	if err != nil {
		return err
	}
	return d.useAs(ctx, account, func(c *client.Client) error {
		if err := c.CheckChangeable(ctx); !errors.Is(err, client.ErrAccountDeleted) {
			if err == nil {
				err = d.delete(ctx, c, account.Login)
			}
			if err != nil {
				return err
			}
		}
		defer d.note("The history on this device can still be read with --offline. To erase it, run: shinedm logout")
		return d.print(map[string]string{"deleted": account.Login}, fmt.Sprintf("The account %s is deleted.", account.Login))
	})
}

func (d *deleteAccountCmd) delete(ctx context.Context, c *client.Client, login string) error {
	if left, err := c.AwaitForwards(ctx, leavingWait); err != nil {
		warn(fmt.Errorf("cannot tell whether all that you sent has been passed on: %w", err))
	} else if left > 0 {
		warn(fmt.Errorf("%d of your messages and deletions have not reached other servers yet, and may never", left))
	}
	if err := insist(ctx, d.Yes, fmt.Sprintf("Delete the account %s for good?", login)); err != nil {
		return err
	}
	return c.DeleteAccount(ctx)
}
