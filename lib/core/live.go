package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// findEcholess sets call.withoutEcho, if the request asked for no echo and came from one of the signer's own devices.
func (c *Core) findEcholess(ctx context.Context, call *call, p *wire.Submit, signer string) error {
	if p.Echo == nil || *p.Echo || call.ConnID == "" {
		return nil
	}
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	if err == nil && conn.Session.Login == signer {
		call.withoutEcho = conn
	}
	if errors.Is(err, store.ErrGone) { // The sender has hung up, but its blocks are as good as before.
		return nil
	}
	return doing("reading the connection", err)
}

// announce returns the events of an applied change for its users' connections. For a message it counts the
// recipient's devices in result. Any other block can be sent unseen, and so must not tell who is online.
func (c *Core) announce(ctx context.Context, call *call, change store.Change, subscribers []store.SessionID, result *wire.Submitted) []Post {
	listeners := c.listenersOf(ctx, change.Added)
	posts := c.postsOf(change.Added, listeners, call.withoutEcho.Session)
	for _, d := range change.Added {
		if d.Block.Type == envelope.MessageIncoming {
			result.DeliveredWsSessions = countPosts(posts, d.Stamp)
		}
	}
	if slices.ContainsFunc(change.Jobs, isPush) {
		for _, id := range subscribers {
			if !slices.ContainsFunc(listeners, func(l store.Listener) bool { return l.Session == id }) {
				result.DeliveredWebPushSessions++
			}
		}
	}
	return posts
}

func countPosts(posts []Post, stamp store.Stamp) (count int) {
	for _, post := range posts {
		if post.Stamp == stamp {
			count++
		}
	}
	return count
}

// listenersOf returns the connections of the users who got new entries. Those are durable, so a
// failure here is no failure of the request: a Ping or a login recovers the events.
func (c *Core) listenersOf(ctx context.Context, added []store.Delivery) []store.Listener {
	logins := make([]string, 0, 2)
	for _, d := range added {
		if !store.IsForeign(d.Login) && !slices.Contains(logins, d.Login) {
			logins = append(logins, d.Login)
		}
	}
	listeners, err := c.deps.Connections.Listeners(ctx, logins...)
	if err != nil {
		c.deps.Log.Warn("could not find who is connected", "error", err)
	}
	return listeners
}

// post sends events, and forgets the connections that are gone.
func (c *Core) post(ctx context.Context, posts []Post) (err error) {
	for _, connID := range c.deps.Sockets.Post(ctx, posts) {
		err = errors.Join(err, c.deps.Connections.Remove(ctx, connID))
	}
	return err
}

// postsOf encodes each event once, however many devices get it. The session to skip may be zero.
func (c *Core) postsOf(deliveries []store.Delivery, listeners []store.Listener, skip store.SessionID) (posts []Post) {
	for _, d := range deliveries {
		var event []byte
		for _, l := range listeners {
			if l.Session.Login != d.Login || l.Session == skip {
				continue
			}
			if event == nil {
				event = arrivedEvent(d, c.config.Hosts.Own, false)
			}
			posts = append(posts, Post{ConnID: l.ConnID, Frame: event, Stamp: d.Stamp})
		}
	}
	return posts
}

// pushFallback is when a lane takes over a push that its request has not finished. No request runs that long.
const pushFallback = time.Minute

// pushJob returns the job that announces a submission to its recipient's devices.
func (c *Core) pushJob(recipient string, sub store.Submission) store.Job {
	job := store.NewJob(store.NewLane(store.LanePush, recipient), sub.Key(), sub.Now)
	if c.deps.Push != nil { // The first attempt is this request's, so the job wakes nobody.
		job.Attempts, job.DueMs = 1, sub.Now.Add(pushFallback).UnixMilli()
	}
	return job
}

// push does a commit's push job, if it has one and the deployment wants that.
func (c *Core) push(ctx context.Context, jobs []store.Job) error {
	i := slices.IndexFunc(jobs, isPush)
	if i < 0 || c.deps.Push == nil {
		return nil
	}
	return doing("pushing", c.deps.Push(ctx, jobs[i]))
}

func isPush(job store.Job) bool { return job.Lane.Kind() == store.LanePush }
