// Command federate is the Lambda function that forwards blocks to other servers.
package main

import (
	"context"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/lanes"
	"github.com/shine-dm/shinedm/lib/cloud/queue"
	"github.com/shine-dm/shinedm/lib/cloud/sockets"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (cloud.Handler[events.SQSEvent, events.SQSEventResponse], error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	blobs := bucket.New(s3.NewFromConfig(env.AWS), env.Bucket)
	sender, client := queue.NewSender(env), env.GuardedClient()
	devices := core.Deps{Connections: table.Connections(time.Now), Sockets: sockets.New(env), Log: env.Log}

	return func(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
		// Connections to peers end with the invocation: a frozen instance could not answer on them.
		defer client.CloseIdleConnections()
		peers := federation.NewPool(client, blobs)
		defer peers.Close()
		forwarder := federation.Forwarder{
			Store: table, Peers: peers, Self: env.PublicURL, Host: env.Hosts.Own, Tell: devices.TellUndelivered, Now: time.Now,
		}
		worker := lanes.NewWorker(table, sender, env.Log, map[string]jobs.Handler{store.LanePeer: forwarder, store.LaneFiles: forwarder})
		return queue.Consume(ctx, env.Log, batch, func(ctx context.Context, m queue.Message) error {
			return worker.Run(ctx, m.Lane, m.AtMs)
		}), nil
	}, nil
}
