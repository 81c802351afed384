// Command ws is the Lambda function that answers the requests that come over a WebSocket.
package main

import (
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/cloud/queue"
	"github.com/shine-dm/shinedm/lib/cloud/requests"
	"github.com/shine-dm/shinedm/lib/cloud/sockets"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.SocketHandler, error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	posts := sockets.New(env)
	c, _, err := requests.NewCore(env, table, requests.Parts{Sockets: posts, Defer: queue.NewSender(env).Defer, Payer: requests.NewPayer})
	return apigateway.Requests(env, c, posts), err
}
