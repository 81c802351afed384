package faults

import (
	"encoding/json"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file holds servers to a block's own expiry: nothing leaves after its time, and nothing is lost before it.

const (
	// A short timer runs out during its schedule. A long one outlasts a blackout and a clock's jump.
	shortTimer = time.Minute
	longTimer  = 20 * 24 * time.Hour
	// greatestSkew is how far a server's clock is off, unless it jumps.
	greatestSkew = 10 * time.Second
)

// someExpiry returns the expiry of a message that is written at nowMs. Most have none.
func (w *world) someExpiry(nowMs uint64) uint64 {
	if !w.chance(0.3) {
		return 0
	}
	return nowMs + 1 + uint64(pick(w, w.upTo(shortTimer/4), w.upTo(shortTimer), longTimer).Milliseconds())
}

// endsInTheSchedule reports whether an expiry is that of a short timer.
func endsInTheSchedule(expiresMs int64) bool {
	return expiresMs != 0 && time.UnixMilli(expiresMs).Before(start.Add(longTimer))
}

func (b *block) vanishes() bool { return endsInTheSchedule(int64(b.ExpiresAtMs)) }

func (b *block) expiry() time.Time { return time.UnixMilli(int64(b.ExpiresAtMs)) }

// mayHaveExpired reports whether the server can be right to take b for expired.
func (s *server) mayHaveExpired(b *block) bool {
	return b.vanishes() && (s.clocksJump || !s.clock().Before(b.expiry()))
}

// hadExpired reports whether b's time had surely come by the server's clock at a moment.
func (s *server) hadExpired(b *block, then moment) bool {
	skew := s.skew
	if s.clocksJump {
		skew = -greatestSkew
	}
	return b.vanishes() && !start.Add(then.at+skew).Before(b.expiry())
}

// checkTaken judges the reply to a submission of b. Only one that was made before its expiry may store it.
func (s *server) checkTaken(b *block, asked moment, reply json.RawMessage) {
	var result wire.Submitted
	if json.Unmarshal(reply, &result) == nil && result.Applied && s.hadExpired(b, asked) {
		s.failf("revived: %s took %s after it had expired", s.name, b.name)
	}
}

// watchUntilExpiry looks for a block that the server has stored, in the last millisecond before its time.
func (s *server) watchUntilExpiry(b *block) {
	s.after(max(0, b.expiry().Sub(s.clock())-time.Millisecond), func() {
		if s.mayHaveExpired(b) {
			return
		}
		for _, other := range s.blocks {
			if other.deletes(b) {
				return
			}
		}
		records, err := s.store.Records(background, []store.Key{store.KeyAt(s.host, b.ID, b.Type)})
		if err != nil || records[0].IsZero() {
			s.failf("lost: %s lacks %s before its time (error %v)", s.name, b.name, err)
		}
		s.note("blocks kept until their time", s.name, b.name)
	})
}
