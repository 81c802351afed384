package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client"
)

type blockCmd struct {
	Login string `arg:"" optional:"" help:"The login or address to block. With none, it lists those that are blocked."`
	home
}

func (*blockCmd) Help() string {
	return `Your servers refuse that person's messages, edits and receipts, and they can tell. They can still delete your conversation, so save a copy first if it matters.

Examples:

	shinedm history mallory --json > mallory.json
	shinedm block mallory
	shinedm block`
}

func (b *blockCmd) Run(ctx context.Context) error {
	return b.use(ctx, func(c *client.Client) error {
		if b.Login == "" {
			return b.list(ctx, c)
		}
		if err := c.Block(ctx, b.Login); err != nil {
			return err
		}
		user, err := c.UserName(b.Login)
		if err != nil {
			return err
		}
		defer b.note("They can still delete the conversation. To keep a copy, save what this prints: shinedm history %s", user)
		return b.print(map[string]string{"blocked": user}, fmt.Sprintf("Blocked %s.", user))
	})
}

func (b *blockCmd) list(ctx context.Context, c *client.Client) error {
	users, err := c.Blocked(ctx)
	if len(users) == 0 && err == nil {
		b.note("Nobody is blocked.")
	}
	for _, user := range users {
		err = errors.Join(err, b.print(map[string]string{"login": user}, user))
	}
	return err
}

type unblockCmd struct {
	Login string `arg:"" help:"The login or address."`
	home
}

func (*unblockCmd) Help() string {
	return `What was refused in the meantime does not come.

Example:

	shinedm unblock mallory`
}

func (u *unblockCmd) Run(ctx context.Context) error {
	return u.use(ctx, func(c *client.Client) error {
		if err := c.Unblock(ctx, u.Login); err != nil {
			return err
		}
		user, err := c.UserName(u.Login)
		if err != nil {
			return err
		}
		return u.print(map[string]string{"unblocked": user}, fmt.Sprintf("Unblocked %s.", user))
	})
}
