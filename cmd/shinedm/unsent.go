package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

type unsentCmd struct {
	Send []string `placeholder:"ID" help:"Send this now, under your present key. Repeatable."`
	Drop []string `placeholder:"ID" help:"Give this up. Repeatable."`
	home
}

func (*unsentCmd) Help() string {
	return `It lists the messages and deletions that have not reached the other person, and that nothing will send unasked. ` +
		`After your key was replaced, read them first: a thief may have written them.

Examples:

	shinedm unsent
	shinedm unsent --send 5c1e09ab --drop 07d2f4c6`
}

func (u *unsentCmd) Run(ctx context.Context) error {
	if len(u.Send) == 0 && len(u.Drop) == 0 {
		return catchUp{}.thenShow(ctx, &u.home, func(c *client.Client, _ bool) error { return u.list(ctx, c) })
	}
	return u.use(ctx, func(c *client.Client) error {
		for _, id := range u.Drop {
			if err := c.Dismiss(ctx, id); err != nil {
				return err
			}
			if err := u.print(map[string]string{"dropped": id}, fmt.Sprintf("Dropped %s.", oneLine(id))); err != nil {
				return err
			}
		}
		for _, id := range u.Send {
			if err := c.SendAgain(ctx, id); err != nil {
				return err
			}
			if err := u.print(map[string]string{"sent": id}, fmt.Sprintf("Sent %s.", oneLine(id))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u *unsentCmd) list(ctx context.Context, c *client.Client) error {
	all, err := c.Unsent(ctx)
	if err != nil {
		return err
	}
	for _, unsent := range all {
		if err := u.print(form.OfUnsent(unsent), unsentLines(unsent)); err != nil {
			return err
		}
	}
	if len(all) == 0 {
		u.note("Nothing is unsent.")
	} else {
		u.note("For each, run: shinedm unsent --send ID, or --drop ID")
	}
	return nil
}

func unsentLines(u client.Unsent) string {
	var what string
	switch u.Kind {
	case client.UnsentMessage:
		what = fmt.Sprintf("a message to %s: %s", u.Peer, clean(u.Text))
	case client.UnsentQueued:
		what = fmt.Sprintf("a queued message to %s: %s", u.Peer, clean(u.Text))
	case client.UnsentDeletion:
		what = "the deletion of a message, for " + u.Peer
	case client.UnsentClear:
		what = "the deletion of the whole conversation, for " + u.Peer
	}
	cause := "it was queued before the key was replaced on another device"
	if u.Undelivered != nil {
		cause = u.Undelivered.Cause()
	}
	return fmt.Sprintf("%s  %s\n  ! %s", u.ShortID(), what, cause)
}

// remindOfUnsent keeps in sight what no conversation shows. An undelivered message is marked where it stands.
func remindOfUnsent(ctx context.Context, c *client.Client) error {
	all, err := c.Unsent(ctx)
	for _, unsent := range all {
		if unsent.Kind != client.UnsentMessage {
			warn(errors.New("a deletion or a queued message has not been sent; to see it, run: shinedm unsent"))
			break
		}
	}
	return err
}
