package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/wire"
)

type serversCmd struct {
	URLs []string `arg:"" optional:"" name:"url" help:"Up to 8 servers that share the account's directory. With none, it shows the present ones."`
	payingHome
}

func (*serversCmd) Help() string {
	return `Each new server is given this device's history, its files and the block list. ` +
		`The old server may be gone, as long as the one that holds your record is not.

If it cannot finish, it exits with 4 and says what is left. Any command that catches up goes on from there.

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
	return s.useAs(ctx, ring.account, func(c *client.Client) error { return s.move(ctx, c, servers) })
}

func (s *serversCmd) move(ctx context.Context, c *client.Client, servers []string) error {
	reports, err := c.SetAccessServers(ctx, servers...)
	ctx = context.WithoutCancel(ctx) // An interrupted move has changed the servers all the same.
	if now, _ := c.AccessServers(ctx); !slices.Equal(now, servers) {
		return err
	}
	if err := errors.Join(err, s.showCarried(ctx, c, reports), s.keepServerListed(ctx, servers)); err != nil {
		return fmt.Errorf("the servers are changed, but the move is not complete: %w", err)
	}
	return s.print(map[string][]string{"accessServers": servers}, "Your messages now go to "+strings.Join(servers, " and ")+".")
}

// keepServerListed sees to it that the recovery text names a server which stays, since a new device starts from that.
func (s *serversCmd) keepServerListed(ctx context.Context, servers []string) error {
	return s.changeKeys(ctx, func(keys *heldKeys) error {
		if wire.Lists(servers, keys.account.Server) {
			return nil
		}
		keys.account.Server = servers[0]
		if err := keys.save(); err != nil {
			return err
		}
		s.note("The recovery text now names %s. Keep a copy of what this prints: shinedm whoami --recovery", servers[0])
		return nil
	})
}

func (s *serversCmd) show(ctx context.Context, c *client.Client) error {
	unfinished, failure := c.Reconcile(ctx)
	s.bar.finish()
	servers, err := c.AccessServers(ctx)
	if err != nil {
		return err
	}
	lines := []string{clean(strings.Join(servers, " "))}
	if len(servers) == 0 {
		lines = []string{"The account lists no access server."}
	}
	value := map[string]any{"accessServers": append([]string{}, servers...), "unfinished": form.OfUnfinished(unfinished)}
	if err := s.print(value, strings.Join(append(lines, unfinishedLines(unfinished)...), "\n")); err != nil {
		return err
	}
	if failure != nil && unfinished.Done() {
		warn(fmt.Errorf("the list may be out of date: %w", failure))
		return nil
	}
	return failure
}

type restoreCmd struct{ home }

func (*restoreCmd) Help() string {
	return `A device does this by itself when it notices that a server has lost data. ` +
		`This command checks the whole history at each of your servers now, and tries again what was left behind. ` +
		`A file comes back only if another of your servers still has it.

If it cannot finish, it exits with 4 and says what is left.

Example:

	shinedm account restore`
}

func (r *restoreCmd) Run(ctx context.Context) error {
	return r.use(ctx, func(c *client.Client) error {
		reports, err := c.Restore(ctx)
		return errors.Join(err, r.showCarried(context.WithoutCancel(ctx), c, reports))
	})
}

type restoredJSON struct {
	Server   string            `json:"server"`
	Messages int               `json:"messages"`
	Left     []form.LeftBehind `json:"left"`
}

// showCarried says what each server has, and names all that it has not.
func (h *home) showCarried(ctx context.Context, c *client.Client, reports []client.Restored) error {
	h.bar.finish()
	for _, report := range reports {
		value := restoredJSON{report.Server, report.Messages, form.OfLeftBehind(report.Left)}
		text := fmt.Sprintf("%s has %s of your history.", oneLine(report.Server), countOf(report.Messages, "message"))
		if err := h.print(value, text); err != nil {
			return err
		}
	}
	unfinished, err := c.Unfinished(ctx)
	if err != nil {
		return err
	}
	lines := unfinishedLines(unfinished)
	if len(lines) == 0 || h.JSON && unfinished.Done() {
		return nil
	}
	return h.print(map[string]form.Unfinished{"unfinished": form.OfUnfinished(unfinished)}, strings.Join(lines, "\n"))
}

// unfinishedLines are none when the user's servers have everything.
func unfinishedLines(u client.Unfinished) (lines []string) {
	if u.Blocks > 0 {
		lines = append(lines, fmt.Sprintf("Messages and deletions that are still to be carried: %d.", u.Blocks))
	}
	if u.Facts > 0 {
		lines = append(lines, fmt.Sprintf("Changes to the block list and the devices that are still to be made: %d.", u.Facts))
	}
	if u.Held > 0 {
		lines = append(lines, fmt.Sprintf("Messages and deletions that wait at a former server until you trust a key: %d.", u.Held))
	}
	for _, server := range u.Former {
		lines = append(lines, fmt.Sprintf("%s, which you have left, has not confirmed the move yet. It is asked again later.", oneLine(server)))
	}
	lines = append(lines, leftLines("These wait:", u.Waiting)...)
	return append(lines, leftLines("These could not be brought whole, and stay on this device:", u.Left)...)
}

func leftLines(heading string, all []client.LeftBehind) []string {
	if len(all) == 0 {
		return nil
	}
	lines := []string{heading}
	for _, left := range all {
		name := left.ShortID()
		if left.Deletion {
			name = "the deletion of " + name
		}
		line := fmt.Sprintf("  %s, at %s: %s", name, oneLine(left.Server), oneLine(left.Cause()))
		if left.TextKept {
			line += "; its text was brought"
		}
		lines = append(lines, line)
	}
	return lines
}
