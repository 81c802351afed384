// Command blob-upload is the Lambda function that answers POST /upload and POST /upload-url.
package main

import (
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/cloud/requests"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.HTTPHandler, error) {
	warrants, uploads, err := requests.NewCore(env, dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table), requests.Parts{})
	return apigateway.HTTP(env, uploads.Handler(warrants)), err
}
