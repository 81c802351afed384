// Command blob-upload is the Lambda function that answers POST /upload and POST /upload-url.
package main

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.HTTPHandler, error) {
	blobs := bucket.New(s3.NewFromConfig(env.AWS), env.Bucket)
	return apigateway.HTTP(env, files.NewUploads(files.UploadConfig{
		Blobs: blobs, Presigner: blobs, MaxSize: env.MaxFileSize, Limited: env.Limited(), Now: time.Now, Log: env.Log,
	})), nil
}
