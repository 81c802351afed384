package store

import (
	"math"
	"time"
)

// Stamp orders a mailbox by arrival: Unix milliseconds, then StampBits that keep
// stamps of one millisecond apart. No two entries of a mailbox ever share one.
type Stamp int64

// StampBits is the width of a stamp's part below the millisecond.
const StampBits = 20

// EndOfMailbox is above every stamp.
const EndOfMailbox Stamp = math.MaxInt64

// StampAt returns the lowest stamp of t's millisecond.
func StampAt(t time.Time) Stamp { return Stamp(t.UnixMilli() << StampBits) }

// Time returns when the stamp was given.
func (s Stamp) Time() time.Time { return time.UnixMilli(int64(s) >> StampBits) }

// Span is the stamps from From up to, but not including, To.
type Span struct {
	From Stamp `json:"from"`
	To   Stamp `json:"to"`
}

// IsEmpty reports whether s holds no stamp.
func (s Span) IsEmpty() bool { return s.To <= s.From }

// Within returns the part of s that lies inside bounds.
func (s Span) Within(bounds Span) Span {
	return Span{From: max(s.From, bounds.From), To: min(s.To, bounds.To)}
}

// WholeMailbox spans every stamp.
var WholeMailbox = Span{To: EndOfMailbox}

// Entry points from a mailbox to a record, as one session sees it.
type Entry struct {
	Stamp Stamp
	Key   Key
	Acked bool
}
