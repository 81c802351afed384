// Package cloud is the serverless deployment: what every Lambda function needs to start.
// Its subpackages hold what only some of them need, so that each links no more than it
// uses. Nothing here makes a network call before the first invocation.
package cloud

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Env is what every function is given: its settings, AWS credentials and a log.
type Env struct {
	Settings
	AWS aws.Config
	Log *slog.Logger
}

// Handler answers one invocation. Nothing that it starts may outlive it, since the instance is then frozen.
type Handler[In, Out any] func(context.Context, In) (Out, error)

// None is the result of a function that has nothing to say.
type None struct{}

// Start builds a function's handler and serves invocations with it. It never returns.
func Start[In, Out any](build func(*Env) (Handler[In, Out], error)) {
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil)).With("function", os.Getenv("AWS_LAMBDA_FUNCTION_NAME"))
	var handle Handler[In, Out]
	settings, err := readSettings(os.Getenv)
	if err == nil {
		handle, err = build(&Env{Settings: settings, AWS: awsConfig(), Log: log})
	}
	if err != nil {
		log.Error("cannot start; check the stack's parameters", "error", err)
		os.Exit(1)
	}
	lambda.Start(func(ctx context.Context, event In) (Out, error) {
		out, err := handle(ctx, event)
		if err != nil {
			log.Error("invocation failed", "error", err)
		}
		return out, err
	})
}

// Sparing returns a context that ends a margin before ctx does, which leaves time to say so.
func Sparing(ctx context.Context, margin time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-margin))
	}
	return context.WithCancel(ctx)
}

// Count logs a figure in CloudWatch's embedded metric format. A zero is left out: a
// metric is billed by the hours in which it has data, and the alarms take silence for zero.
func (e *Env) Count(metric string, n int) {
	if n != 0 {
		e.Measure(metric, n)
	}
}

// Measure is Count for a level, of which zero is worth knowing.
func (e *Env) Measure(metric string, n int) {
	type object = map[string]any
	e.Log.Info("metric", metric, n, "_aws", object{
		"Timestamp": time.Now().UnixMilli(),
		"CloudWatchMetrics": []object{{
			"Namespace":  "shinedm/" + e.Stack,
			"Dimensions": [][]string{{}},
			"Metrics":    []object{{"Name": metric, "Unit": "Count"}},
		}},
	})
}

// countedRefusals are the causes that an operator's settings give. Each has a metric, billed only in the hours in which it occurs.
var countedRefusals = map[string]string{
	wire.CodeNotAccepted: "RefusedBlocked", wire.CodeUserSuspended: "RefusedSuspended", wire.CodeQuotaExceeded: "RefusedOverQuota",
	wire.CodeExpired: "RefusedExpired", wire.CodeWarrantRequired: "RefusedNoWarrant", wire.CodeHostNotAllowed: "RefusedHost", wire.CodeBadInvite: "RefusedInvite",
	wire.CodePayerEmpty: "RefusedPayerEmpty",
}

// CountRefusal takes the code of any reply.
func (e *Env) CountRefusal(code string) {
	if metric, counted := countedRefusals[code]; counted {
		e.Count(metric, 1)
	}
}
