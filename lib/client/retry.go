package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// maxLimitWait is how long one step of a long task waits for a rate limit to let it through.
const maxLimitWait = 2 * time.Minute

// retry runs attempt until it succeeds, fails for good, or has been failing for RetryFor.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	return retryWhile(ctx, c.options.RetryFor, worthRetrying, attempt)
}

// waitOutLimits repeats attempt while it meets a rate limit. It is for a step of a long task, which RetryFor would cut short.
func waitOutLimits(ctx context.Context, attempt func() error) error {
	return retryWhile(ctx, maxLimitWait, isRateLimited, attempt)
}

// retryWhile gives up at once if a server asks for a longer wait than the patience that is left.
func retryWhile(ctx context.Context, patience time.Duration, passing func(error) bool, attempt func() error) error {
	var giveUp time.Time
	for failures := 0; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if failures == 0 {
			giveUp = time.Now().Add(patience)
		}
		left := time.Until(giveUp)
		if errors.Is(err, errStartOver) && failures < maxRounds {
			continue // Nothing has failed, so it needs no patience.
		}
		if !passing(err) || left <= askedWait(err) {
			return err
		}
		if err := sleep(ctx, min(pauseAfter(err, failures), left)); err != nil {
			return err
		}
	}
}

func worthRetrying(err error) bool {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.Retryable()
	}
	return errors.Is(err, ErrUnreachable)
}

// mayPass reports whether err can go away in time. An operator can lift a suspension, and room can be made.
func mayPass(err error) bool {
	return worthRetrying(err) || refusedWith(err, wire.CodeUserSuspended) || refusedWith(err, wire.CodeQuotaExceeded)
}

// isFinal reports whether err is about one message, which no later try would get through.
func isFinal(err error) bool {
	_, ofStore := errors.AsType[storeError](err)
	stopped := errors.Is(err, errClosed) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	return err != nil && !mayPass(err) && !isSignedOut(err) && !errors.Is(err, ErrWrongKey) && !ofStore && !stopped
}

func isRateLimited(err error) bool { return refusedWithStatus(err, http.StatusTooManyRequests) }

func refusedWith(err error, code string) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	return ok && refusal.Code == code
}

func refusedWithStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	return ok && refusal.Status == status
}

// askedWait returns how long the server that refused asked the client to wait, or 0.
func askedWait(err error) time.Duration {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.RetryAfter()
	}
	return 0
}

// pauseAfter returns the wait that the server asked for. Otherwise it doubles from a tenth of a second to about 13 seconds, with jitter.
func pauseAfter(err error, failures int) time.Duration {
	if asked := askedWait(err); asked > 0 {
		return asked
	}
	wait := 100 * time.Millisecond << min(failures, 7)
	return wait/2 + rand.N(wait/2)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
