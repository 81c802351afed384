package core

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file lets a device connect and log in with two requests, where it would take six. On AWS each is billed.

// greet answers GetServerInfo, and with it the Ping, GetUser and SessionChallenge that would follow. It leaves
// out an answer that would be a refusal, which the device then gets from the op itself.
func (c *Core) greet(ctx context.Context, call *call, p *wire.Greet) (any, error) {
	var reply wire.Greeting
	err := c.together(
		func() (err error) {
			reply.ServerInfo, err = c.serverInfo(ctx)
			return err
		},
		func() error {
			answer, _ := c.getUser(ctx, call, &wire.Login{Login: p.Login})
			if found, ok := answer.(wire.FoundUser); ok {
				reply.User = &found
			}
			return nil
		},
		func() error {
			if call.ConnID == "" {
				return nil
			}
			if nonce, err := c.challengeSession(ctx, call, p.SessionID); err == nil {
				reply.Nonce = nonce
			}
			return nil
		},
	)
	reply.TS = c.deps.Now().UnixMilli()
	return reply, err
}

// allDelivered reports whether ListUndelivered is sure to have nothing for a user. The connection
// must be listening already, so that it hears of any later failure.
func (c *Core) allDelivered(ctx context.Context, login string) bool {
	// The waiting forwards are read first, so that one which fails meanwhile is among them or in the list.
	waiting, err := c.deps.Store.WaitingForwards(ctx, login)
	if err != nil || len(waiting) > 0 {
		return false
	}
	failed, err := c.deps.Store.ListRows(ctx, store.UndeliveredList(login), "", 1)
	return err == nil && len(failed) == 0
}
