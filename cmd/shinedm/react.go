package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
)

type reactCmd struct {
	ID    string `arg:"" help:"The message's id, as history shows it."`
	Emoji string `arg:"" help:"One emoji. It replaces your earlier one, and \"\" takes that back."`
	home
}

func (*reactCmd) Help() string {
	return `Examples:

	shinedm react 5c1e09ab 👍
	shinedm react 5c1e09ab ""`
}

func (r *reactCmd) Run(ctx context.Context) error {
	return r.useCaughtUp(ctx, func(c *client.Client) error {
		m, err := findMessage(ctx, c, r.ID)
		if err != nil {
			return err
		}
		emoji := strings.TrimSpace(r.Emoji)
		if err := c.React(ctx, m.ID, emoji); err != nil {
			return err
		}
		text := fmt.Sprintf("Reacted to %s with %s.", m.ShortID(), oneLine(emoji))
		if emoji == "" {
			text = fmt.Sprintf("Took back your reaction to %s.", m.ShortID())
		}
		return r.print(map[string]string{"reacted": m.ShortID(), "emoji": emoji}, text)
	})
}
