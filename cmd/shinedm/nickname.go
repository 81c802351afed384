package main

import (
	"context"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client"
)

type nicknameCmd struct {
	Login string  `arg:"" help:"The user's login or address."`
	Name  *string `arg:"" optional:"" help:"Up to 64 characters, or \"\" to remove it. With none, it shows the nickname."`
	home
}

func (*nicknameCmd) Help() string {
	return `It shows beside the login in "shinedm chats", and on your other devices. Commands still take the login.

Examples:

	shinedm nickname bob@b.example "Bob from work"
	shinedm nickname bob@b.example ""`
}

func (n *nicknameCmd) Run(ctx context.Context) error {
	return n.useCaughtUp(ctx, func(c *client.Client) error {
		if n.Name != nil {
			if err := c.SetNickname(ctx, n.Login, *n.Name); err != nil {
				return err
			}
		}
		chat, err := c.Chat(ctx, n.Login)
		if err != nil {
			return err
		}
		text := chatName(chat)
		if chat.Nickname == "" {
			text = fmt.Sprintf("%s has no nickname.", chat.Peer)
		}
		return n.print(map[string]string{"login": chat.Peer, "nickname": chat.Nickname}, text)
	})
}
