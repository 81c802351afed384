package dynamo

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 640 * time.Millisecond
	// callAttempts bounds the SDK's tries of one call, at about five seconds of pauses.
	callAttempts = 20
	// retryTimeout bounds a write that keeps losing to others. It is also what the core
	// is promised: a commit lands within this time of its stamp.
	retryTimeout = 20 * time.Second
)

// withRetries gives a call more tries than the SDK's four, with no quota, and also retries
// the error of a plain write that met a transaction. The SDK sends a transaction again
// under the same token, so one whose answer was lost is not applied twice.
func withRetries(o *dynamodb.Options) {
	o.RetryMaxAttempts = 0
	o.Retryer = retry.AddWithErrorCodes(retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = callAttempts
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return jitter(attempt), nil })
	}), "TransactionConflictException")
}

func jitter(attempt int) time.Duration {
	return rand.N(min(firstPause<<min(attempt, 10), longestPause))
}

// retryUntilDone calls try until it is done or fails, with a growing pause between calls.
func retryUntilDone(ctx context.Context, try func(context.Context) (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	for attempt := 0; ; attempt++ {
		if done, err := try(ctx); done || err != nil {
			return err
		}
		select {
		case <-time.After(jitter(attempt)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
