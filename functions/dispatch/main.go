// Command dispatch is the Lambda function that wakes lanes, from the table's stream and on a schedule.
// The scheduled run also migrates the table.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/lanes"
	"github.com/shine-dm/shinedm/lib/cloud/queue"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (cloud.Handler[events.DynamoDBEvent, cloud.None], error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	dispatcher := lanes.Dispatcher{Outbox: table, Waker: queue.NewSender(env), Count: env.Count}
	return func(ctx context.Context, event events.DynamoDBEvent) (cloud.None, error) {
		_, err := dispatcher.Handle(ctx, event)
		if scheduled := len(event.Records) == 0; scheduled {
			err = errors.Join(err, table.Migrate(ctx, time.Now()))
		}
		return cloud.None{}, err
	}, nil
}
