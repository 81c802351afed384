package client

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// While Listen runs, new pairs are sent on its connection with echo set to false. That spares an event and an
// ack for each. The server then never sends this device its copy, so the store must know of the pair beforehand.

// unechoedPatience is the age from which a pair that is still marked is taken to have lost its sender.
const unechoedPatience = 2 * time.Minute

// withoutEcho returns the receiver on whose connection a pair needs no echo, or nil.
func (c *Client) withoutEcho() *receiver {
	if live := c.listening.Load(); live != nil && live.cn.err() == nil && live.cn.info.Offers(wire.FeatureHistory) {
		return live
	}
	return nil
}

// submitNew submits on live's connection if it can, and otherwise as reach does.
func (c *Client) submitNew(ctx context.Context, live *receiver, reach reacher, p pair, files uploads, reply *submission) error {
	submit := func(cn *conn) error { return c.submitAt(ctx, cn, p, files, reply) }
	if live != nil {
		if err := c.asPresentKey(ctx, live.cn, submit); !serverAtFault(err) && !worthRetrying(err) {
			return err
		}
	}
	return reach(ctx, submit)
}

// unechoed marks one pair that is on its way without an echo. Its zero value stands for a pair with one.
type unechoed struct {
	live *receiver
	key  string
}

// markUnechoed returns the zero value if Listen is not running, or the mark cannot be stored.
func (c *Client) markUnechoed(ctx context.Context) unechoed {
	live := c.withoutEcho()
	if live == nil {
		return unechoed{}
	}
	mark := unechoed{live, inUnechoed + live.cn.server + " " + rand.Text()}
	if c.commit(ctx, func(l *ledger) { l.put(mark.key, c.clock.nowMs()) }) != nil {
		return unechoed{}
	}
	return mark
}

// settle runs write, which stores the pair's copy if it is needed, and removes the mark in the same commit.
func (u unechoed) settle(ctx context.Context, c *Client, write func(*ledger)) error {
	if u.live == nil {
		return c.commit(ctx, write)
	}
	return c.commitUnechoed(ctx, u.live, func(l *ledger) {
		write(l)
		l.delete(u.key)
	})
}

// commitUnechoed is commit with a checkpoint, since the server counts what it did not echo as acknowledged. live may be nil.
func (c *Client) commitUnechoed(ctx context.Context, live *receiver, write func(*ledger)) error {
	if live == nil {
		return c.commit(ctx, write)
	}
	var checkpoint uint64
	err := c.commit(ctx, func(l *ledger) {
		write(l)
		checkpoint = l.raiseCheckpoint(live.cn.server)
	})
	if err == nil {
		live.acks.add(nil, checkpoint)
	}
	return err
}

// oweResendForUnechoed turns the marks that a crash has left into a debt of the whole history.
func (l *ledger) oweResendForUnechoed(server string) {
	for _, name := range l.under(inUnechoed, server+" ") {
		var markedMs int64
		l.get(inUnechoed+name, &markedMs)
		if time.Duration(int64(l.client.clock.nowMs())-markedMs).Abs()*time.Millisecond > unechoedPatience {
			l.delete(inUnechoed + name)
			l.put(inResend+server, true)
		}
	}
}
