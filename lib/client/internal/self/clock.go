package self

import (
	"sync/atomic"
	"time"
)

const (
	// clockTolerance is the disagreement with a server that is left alone.
	clockTolerance = time.Second
	// maxClockCorrection covers a wrong time zone. It bounds how far ahead a lying server can have a block dated.
	maxClockCorrection = 26 * time.Hour
)

// Clock tells the server's time, by which blocks are ordered and logins are judged.
type Clock struct {
	// Local is the device's own clock.
	Local func() time.Time

	offset atomic.Int64 // the time.Duration to add to Local
	skew   atomic.Int64 // the same as it was measured, however large
	known  atomic.Bool
}

// Known reports whether a server has told its time yet.
func (c *Clock) Known() bool { return c.known.Load() }

// Skew returns how far the server's clock was ahead of the device's when it was last measured.
func (c *Clock) Skew() time.Duration { return time.Duration(c.skew.Load()) }

// CorrectMs turns a time of the device's own clock into the server's, in Unix milliseconds.
func (c *Clock) CorrectMs(local time.Time) uint64 {
	return uint64(local.Add(time.Duration(c.offset.Load())).UnixMilli())
}

// NowMs returns the server's time in Unix milliseconds.
func (c *Clock) NowMs() uint64 { return c.CorrectMs(c.Local()) }

// InMs returns what NowMs will be after d.
func (c *Clock) InMs(d time.Duration) uint64 { return c.CorrectMs(c.Local().Add(d)) }

// Learn takes the time that a server has just told, in answer to a request sent at the local time sent.
// A slow answer fits many offsets, so the present one stays unless the answer rules it out.
func (c *Clock) Learn(sent, told time.Time) {
	defer c.known.Store(true)
	if told.UnixMilli() <= 0 { // The server has told no time.
		return
	}
	least, most := told.Sub(c.Local()), told.Sub(sent)
	if skew := c.Skew(); skew+clockTolerance < least || skew-clockTolerance > most {
		c.skew.Store(int64(least/2 + most/2))
	}
	if least >= -maxClockCorrection && most <= maxClockCorrection {
		c.offset.Store(c.skew.Load())
	}
}

// TimeOf turns a block's time into one that can be printed and encoded.
func TimeOf(ms uint64) time.Time {
	const endOfYear9999 = 253402214400000 // Later times have no JSON form.
	return time.UnixMilli(int64(min(ms, endOfYear9999)))
}
