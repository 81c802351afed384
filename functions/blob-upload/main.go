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

func build(home *cloud.Home) (apigateway.HTTPHandler, error) {
	blobs := bucket.New(s3.NewFromConfig(home.AWS), home.Bucket)
	return apigateway.HTTP(home, files.NewUploads(files.UploadConfig{
		Blobs: blobs, Presigner: blobs, MaxSize: home.MaxFileSize, Limited: home.Limited(), Now: time.Now, Log: home.Log,
	})), nil
}
