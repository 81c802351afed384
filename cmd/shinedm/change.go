package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/wire"
)

type editCmd struct {
	ID        string  `arg:"" help:"The message's id, as history shows it."`
	Text      *string `arg:"" optional:"" help:"The new text. \"-\" or none reads standard input."`
	DropFiles bool    `help:"Take the files off the message, for both people, and keep its text."`
	home
}

func (*editCmd) Help() string {
	return `The message keeps its files. --drop-files sends the text alone, as when the other person's server has refused a file.

Examples:

	shinedm edit 5c1e09ab "See you at nine"
	shinedm edit 5c1e09ab --drop-files`
}

func (e *editCmd) Run(ctx context.Context) error {
	if e.DropFiles && e.Text != nil {
		return failWith(exitUsage, "give either a new text or --drop-files")
	}
	return e.useCaughtUp(ctx, func(c *client.Client) error {
		m, err := findMessage(ctx, c, e.ID)
		if err != nil {
			return err
		}
		if m, err = e.edit(ctx, c, m.ID); err != nil {
			return err
		}
		return e.print(form.OfMessage(m), fmt.Sprintf("Edited %s.", m.ShortID()))
	})
}

func (e *editCmd) edit(ctx context.Context, c *client.Client, id string) (client.Message, error) {
	if e.DropFiles {
		return c.DropFiles(ctx, id)
	}
	text, err := messageText(ctx, e.Text)
	if err != nil {
		return client.Message{}, err
	}
	return c.Edit(ctx, id, text)
}

// isBaseKey tells a message's full id from its short one.
func isBaseKey(id string) bool { return strings.Contains(id, "|") }

func findMessage(ctx context.Context, c *client.Client, id string) (client.Message, error) {
	m, err := c.Message(ctx, id)
	if errors.Is(err, client.ErrNotFound) {
		err = fmt.Errorf(`%w. "shinedm history PEER" shows the ids`, err)
	}
	return m, err
}

// useToDelete is useCaughtUp, but for a suspended user too, who may delete and cannot catch up.
func (h *home) useToDelete(ctx context.Context, do func(*client.Client) error) error {
	return h.use(ctx, func(c *client.Client) error {
		err := h.sync(ctx, c)
		refusal, refused := errors.AsType[*client.ServerError](err)
		if err == nil || refused && refusal.Code == wire.CodeUserSuspended {
			return do(c)
		}
		return err
	})
}

type deleteCmd struct {
	IDs []string `arg:"" name:"id" help:"The messages' ids, as history shows them."`
	home
}

func (*deleteCmd) Help() string {
	return `You can delete what you sent and what you received. It cannot be undone.

Example:

	shinedm delete 5c1e09ab 07d2f4c6`
}

func (d *deleteCmd) Run(ctx context.Context) error {
	return d.useToDelete(ctx, func(c *client.Client) (err error) {
		// One mistyped id deletes nothing.
		messages := make([]client.Message, len(d.IDs))
		for i, id := range d.IDs {
			if messages[i], err = findMessage(ctx, c, id); err != nil {
				return err
			}
		}
		for _, m := range messages {
			if err := c.Delete(ctx, m.ID); err != nil && !errors.Is(err, client.ErrNotFound) {
				return err
			}
			if err := d.print(map[string]string{"deleted": m.ShortID()}, fmt.Sprintf("Deleted %s.", m.ShortID())); err != nil {
				return err
			}
		}
		return nil
	})
}

type clearCmd struct {
	Peer string `arg:"" help:"The other person's login or address."`
	Yes  bool   `short:"y" help:"Do not ask first. It asks only on a terminal."`
	home
}

func (*clearCmd) Help() string {
	return `Everything up to now is deleted, on every device of both people. It cannot be undone.

Example:

	shinedm clear bob`
}

func (k *clearCmd) Run(ctx context.Context) error {
	return k.useToDelete(ctx, func(c *client.Client) error {
		peer, err := c.UserName(k.Peer)
		if err != nil {
			return err
		}
		if !k.Yes && isTerminal(os.Stdin) {
			if err := confirm(ctx, fmt.Sprintf("Delete the whole conversation with %s, for both of you?", oneLine(peer))); err != nil {
				return err
			}
		}
		if err := c.Clear(ctx, peer); err != nil {
			return err
		}
		return k.print(map[string]string{"cleared": peer}, fmt.Sprintf("Cleared the conversation with %s.", peer))
	})
}

type reencryptCmd struct {
	Peer string `arg:"" help:"The other person's login or address."`
	home
}

func (*reencryptCmd) Help() string {
	return `Use it after the other person's key has changed and you have trusted the new one, so that they can read what you wrote before. Only you can re-encrypt your messages, and only they theirs. It is safe to interrupt and to run again.

Example:

	shinedm reencrypt bob`
}

func (r *reencryptCmd) Run(ctx context.Context) error {
	return r.useCaughtUp(ctx, func(c *client.Client) error {
		peer, err := c.UserName(r.Peer)
		if err != nil {
			return err
		}
		done, err := c.Reencrypt(ctx, peer)
		if err != nil {
			return fmt.Errorf("stopped after %s: %w", countOf(done, "message"), err)
		}
		return r.print(map[string]int{"reencrypted": done}, fmt.Sprintf("Re-encrypted %s to %s.", countOf(done, "message"), peer))
	})
}
