// Command deliver is the Lambda function that sends long backlogs and Web Push, erases conversations,
// accounts and expired blocks, and looks after the copies of users who do not list this server.
package main

import (
	"context"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/lanes"
	"github.com/shine-dm/shinedm/lib/cloud/queue"
	"github.com/shine-dm/shinedm/lib/cloud/requests"
	"github.com/shine-dm/shinedm/lib/cloud/sockets"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (cloud.Handler[events.SQSEvent, events.SQSEventResponse], error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	connections, posts, sender := table.Connections(time.Now), sockets.New(env), queue.NewSender(env)
	deps := core.Deps{Store: table, Connections: connections, Sockets: posts, Defer: sender.Defer, Now: time.Now, Log: env.Log}
	users, err := requests.NewDirectory(env, table, nil)
	if err != nil {
		return nil, err
	}
	deps.Directory = users
	backlogs := core.New(core.Config{Hosts: env.Hosts}, deps)

	client := env.GuardedClient()
	custodian := deps.Custodian(env.PublicURL)
	handlers := map[string]jobs.Handler{
		store.LaneErase: jobs.Eraser{Store: table}, store.LaneAccount: core.Accounts{Deps: deps, Self: env.PublicURL}, store.LanePush: lanes.Discard{},
		store.LaneExpire: jobs.Expirer{Store: table, Now: time.Now},
		store.LaneMove:   custodian, store.LaneRelay: custodian, store.LaneResend: custodian, store.LaneReroute: custodian,
	}
	if env.PushSecret != "" {
		keys, err := push.KeysFromSecret(env.PushSecret)
		if err != nil {
			return nil, err
		}
		handlers[store.LanePush] = &push.Notifier{
			Store: table, Connections: connections, Sockets: posts, Client: client, Keys: keys, Contact: env.PublicURL, Now: time.Now, Log: env.Log,
		}
	}
	worker := lanes.NewWorker(table, sender, env.Log, handlers)

	return func(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
		defer client.CloseIdleConnections()
		return queue.Consume(ctx, env.Log, batch, func(ctx context.Context, m queue.Message) error {
			if m.Backlog != nil {
				return backlogs.Resume(ctx, *m.Backlog)
			}
			return worker.Run(ctx, m.Lane, m.AtMs)
		}), nil
	}, nil
}
