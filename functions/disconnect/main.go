// Command disconnect is the Lambda function that forgets a WebSocket connection.
package main

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.SocketHandler, error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	return apigateway.Disconnect(table.Connections(time.Now)), nil
}
