// Command upkeep is the scheduled Lambda function that applies the retention, removes unused
// files, recounts usage, finds out which users have moved, and redirects or resumes forwards.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/requests"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (cloud.Handler[cloud.None, cloud.None], error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	users, err := requests.NewDirectory(env, table, nil)
	planner := upkeep.Planner{Store: table, Find: users.Lookup, Self: env.PublicURL, Now: time.Now}
	rechecker := upkeep.Rechecker{Store: table, Find: users.Lookup, Self: env.PublicURL, Now: time.Now}
	sweeper := upkeep.Sweeper{Limits: env.Limits, Store: table, Blobs: bucket.New(s3.NewFromConfig(env.AWS), env.Bucket), Now: time.Now, Log: env.Log}
	return func(ctx context.Context, _ cloud.None) (cloud.None, error) {
		err := planner.ReplanDropped(ctx)
		if users.Name() != "" {
			err = errors.Join(err, rechecker.Recheck(ctx))
		}
		return cloud.None{}, errors.Join(err, sweeper.SweepIfDue(ctx))
	}, err
}
