package core

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// findEcholess sets call.withoutEcho, if the request asked for no echo and came from one of the signer's own devices.
func (c *Core) findEcholess(ctx context.Context, call *call, p *wire.Submit, signer string) error {
	if p.Echo == nil || *p.Echo || call.ConnID == "" {
		return nil
	}
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	if err == nil && strings.EqualFold(conn.Session.Login, signer) {
		call.withoutEcho = conn
	}
	if errors.Is(err, store.ErrGone) { // The sender has hung up, but its blocks are as good as before.
		return nil
	}
	return doing("reading the connection", err)
}

// announce arranges for an applied change to be posted to its users' connections
// once the reply is out, and counts them in result. The change is durable, so a
// failure here is no failure of the request: a Ping or a login recovers the events.
func (c *Core) announce(ctx context.Context, call *call, change store.Change, subscribers []store.SessionID, result *wire.Submitted) {
	logins := make([]string, len(change.Added))
	for i, d := range change.Added {
		logins[i] = d.Login
	}
	listeners, err := c.deps.Connections.Listeners(ctx, slices.Compact(logins)...)
	if err != nil {
		c.deps.Log.Warn("could not find who is connected", "error", err)
	}
	posts := postsOf(change.Added, listeners, call.withoutEcho.Session)
	result.DeliveredWsSessions = len(posts)
	if slices.ContainsFunc(change.Jobs, func(j store.Job) bool { return j.Lane.Kind() == store.LanePush }) {
		for _, id := range subscribers {
			if !slices.ContainsFunc(listeners, func(l store.Listener) bool { return l.Session == id }) {
				result.DeliveredWebPushSessions++
			}
		}
	}
	call.afterReply = func(ctx context.Context) (err error) {
		for _, connID := range c.deps.Sockets.Post(ctx, posts) {
			err = errors.Join(err, c.deps.Connections.Remove(ctx, connID))
		}
		return err
	}
}

// postsOf encodes each event once, however many devices get it. The session to skip may be zero.
func postsOf(deliveries []store.Delivery, listeners []store.Listener, skip store.SessionID) (posts []Post) {
	for _, d := range deliveries {
		var event []byte
		for _, l := range listeners {
			if l.Session.Login != d.Login || l.Session == skip {
				continue
			}
			if event == nil {
				event = arrivedEvent(d, false)
			}
			posts = append(posts, Post{ConnID: l.ConnID, Frame: event, Stamp: d.Stamp})
		}
	}
	return posts
}
