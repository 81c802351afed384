package link

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// MaxRounds bounds how often something is made anew because something newer was there first.
	MaxRounds = 5
	// MaxLimitWait is how long one step of a long task waits for a rate limit to let it through.
	MaxLimitWait = 2 * time.Minute
	// UsualMaxPause is the longest pause between two tries, unless a server asks for more.
	UsualMaxPause = 10 * time.Second
)

// Pauses spaces the tries of something that keeps failing. They double, with jitter.
type Pauses struct{ backoff.ExponentialBackOff }

// NewPauses returns pauses that grow from a tenth of a second to about longest.
func NewPauses(longest time.Duration) *Pauses {
	return &Pauses{backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.3,
	}}
}

// After returns the pause that should follow err, which is the server's own if it asked for one.
func (p *Pauses) After(err error) time.Duration {
	if asked := refusalIn(err).RetryAfter(); asked > 0 {
		return asked
	}
	return p.NextBackOff()
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Retry runs attempt until it succeeds, fails in a way that will not pass, or has been failing for patience.
func Retry(ctx context.Context, patience time.Duration, attempt func() error) error {
	return retryWhile(ctx, patience, func(err error) bool { return Classify(err) == Passing }, attempt)
}

// WaitOutLimits repeats attempt while it meets a rate limit. It is for one step of a long task on one connection.
func WaitOutLimits(ctx context.Context, attempt func() error) error {
	return retryWhile(ctx, MaxLimitWait, RateLimited, attempt)
}

// retryWhile gives up at once if a server asks for a longer wait than the patience that is left.
func retryWhile(ctx context.Context, patience time.Duration, passing func(error) bool, attempt func() error) error {
	pauses := NewPauses(UsualMaxPause)
	var giveUp time.Time
	for failures := 0; ; failures++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failures == 0 {
			giveUp = time.Now().Add(patience)
		}
		if errors.Is(err, ErrStartOver) && failures < MaxRounds {
			continue // Nothing has failed, so it needs no patience.
		}
		left := time.Until(giveUp)
		if !passing(err) || left <= refusalIn(err).RetryAfter() {
			return err
		}
		if err := Sleep(ctx, min(pauses.After(err), left)); err != nil {
			return err
		}
	}
}
