package client

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// clockTolerance is the disagreement with a server that is left alone.
	clockTolerance = time.Second
	// maxClockCorrection covers a wrong time zone. It bounds how far ahead a lying server can have a block dated.
	maxClockCorrection = 26 * time.Hour
)

// clock tells the server's time, by which blocks are ordered and logins are judged.
type clock struct {
	local  func() time.Time
	offset atomic.Int64 // the time.Duration to add to local
	known  atomic.Bool
}

func (k *clock) correct(local time.Time) time.Time { return local.Add(time.Duration(k.offset.Load())) }

func (k *clock) nowMs() uint64 { return uint64(k.correct(k.local()).UnixMilli()) }

// learn takes the time that a server has just told, in answer to a request sent at the local time sent.
// A slow answer fits many offsets, so the present one stays unless the answer rules it out.
func (k *clock) learn(sent, told time.Time) {
	defer k.known.Store(true)
	least, most := told.Sub(k.local()), told.Sub(sent)
	if least < -maxClockCorrection || most > maxClockCorrection {
		return
	}
	if offset := time.Duration(k.offset.Load()); offset < least-clockTolerance || offset > most+clockTolerance {
		k.offset.Store(int64(least+most) / 2)
	}
}

// serverNowMs connects first if no server has told its time yet.
func (c *Client) serverNowMs(ctx context.Context) (nowMs uint64, err error) {
	if !c.clock.known.Load() {
		err = c.withServer(ctx, func(*conn) error { return nil })
	}
	return c.clock.nowMs(), err
}

func timeOf(ms uint64) time.Time {
	const endOfYear9999 = 253402214400000 // Later times have no JSON form.
	return time.UnixMilli(int64(min(ms, endOfYear9999)))
}
