package gateway

import (
	"context"
	"errors"

	"golang.org/x/time/rate"
)

var errThrottled = errors.New("the route is throttled")

// Throttle is a stage's DefaultRouteSettings.
type Throttle struct {
	ThrottlingRateLimit  float64
	ThrottlingBurstLimit int
}

// Limit returns the function of one route, with an allowance of its own that all callers share.
func (t Throttle) Limit(function Invoker) Invoker {
	return throttled{function, rate.NewLimiter(rate.Limit(t.ThrottlingRateLimit), t.ThrottlingBurstLimit)}
}

type throttled struct {
	function Invoker
	limiter  *rate.Limiter
}

func (t throttled) Invoke(ctx context.Context, event any) ([]byte, error) {
	if !t.limiter.Allow() {
		return nil, errThrottled
	}
	return t.function.Invoke(ctx, event)
}
