package client

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
)

// A timer that is not off lies between these.
const (
	MinTimer = history.MinTimer
	MaxTimer = history.MaxTimer
)

// Timer says how long a conversation's new messages last. It is the zero Timer if none was ever set.
type Timer struct {
	// Age is 0 if the timer is off.
	Age time.Duration
	// By is the user who set it, in lower case.
	By    string
	SetAt time.Time
	// Waiting says that messages do not expire yet, because no client of the other user's has answered a timer.
	Waiting bool
}

// SetTimer makes both users' new messages with peer disappear, from every server and device, once they have that age.
// An age of 0 turns the timer off. Messages that are already written keep the time that they have.
//
// The first timer of a conversation is Waiting until a client of peer's has answered it, since one that is too old
// would drop such messages unseen. A device learns of the other user's timers and answers by Sync or Listen.
func (c *Client) SetTimer(ctx context.Context, peer string, age time.Duration) error {
	return c.loop.SetTimer(ctx, peer, age)
}

// Timer returns the timer of the conversation with peer. It does not connect.
func (c *Client) Timer(ctx context.Context, peer string) (Timer, error) {
	peer, err := c.UserName(peer)
	if err != nil {
		return Timer{}, err
	}
	return history.Read(ctx, c.db, func(tx *history.Tx) Timer { return timerWith(tx, peer) })
}

func timerWith(tx *history.Tx, peer string) Timer {
	timer, waiting := tx.Timer(peer)
	if timer.TimeMs == 0 {
		return Timer{}
	}
	return Timer{Age: time.Duration(timer.Ms) * time.Millisecond, By: timer.By, SetAt: self.TimeOf(timer.TimeMs), Waiting: waiting}
}
