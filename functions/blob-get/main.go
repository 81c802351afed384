// Command blob-get is the Lambda function that answers HEAD and GET /f/<hash>.
package main

import (
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.HTTPHandler, error) {
	blobs := bucket.New(s3.NewFromConfig(env.AWS), env.Bucket)
	return apigateway.HTTP(env, files.NewDownloads(files.DownloadConfig{Blobs: blobs, Presigner: blobs, Log: env.Log})), nil
}
