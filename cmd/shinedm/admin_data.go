package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

// ifNoData says what to do about a data directory that holds no database. Most
// commands refuse it, or a misspelt --data would pass for an empty server.
type ifNoData bool

const (
	mustExist ifNoData = false
	mayCreate ifNoData = true
)

// withData opens the data that the flags name, for as long as run takes.
func (c *adminCmd) withData(ctx context.Context, missing ifNoData, run func(admin.Data) error) error {
	switch {
	case c.Table == "" && c.Bucket == "":
		return withDataDir(ctx, cmp.Or(c.Data, server.DefaultData), missing, run)
	case c.Data != "":
		return errors.New("give either --data, or --table and --bucket (SHINEDM_DATA, SHINEDM_TABLE and SHINEDM_BUCKET count too)")
	case c.Table == "" || c.Bucket == "":
		return errors.New("give both --table and --bucket: they are the stack's outputs TableName and FilesBucket")
	}
	data, err := openStack(ctx, c.Table, c.Bucket)
	if err != nil {
		return err
	}
	return run(data)
}

func withDataDir(ctx context.Context, dir string, missing ifNoData, run func(admin.Data) error) error {
	database := filepath.Join(dir, server.DatabaseName)
	if _, err := os.Stat(database); errors.Is(err, os.ErrNotExist) && missing == mustExist {
		return fmt.Errorf("there is no %s; give the server's directory with --data, or --table and --bucket for AWS", database)
	}
	blobs, err := disk.Open(filepath.Join(dir, server.FilesName))
	if err != nil {
		return err
	}
	db, err := server.OpenDatabase(ctx, dir)
	if err != nil {
		return err
	}
	return errors.Join(run(admin.Data{Store: db, Blobs: blobs}), db.Close())
}

func openStack(ctx context.Context, table, bucketName string) (admin.Data, error) {
	aws, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return admin.Data{}, err
	}
	if aws.Region == "" {
		return admin.Data{}, errors.New("no AWS region is set; give the stack's, as in AWS_REGION=eu-west-1")
	}
	objects := s3.NewFromConfig(aws, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil // an emulator has no host name for each bucket
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	// To a HEAD request, a missing bucket would look like a missing file.
	if _, err := objects.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucketName}); err != nil {
		return admin.Data{}, fmt.Errorf("opening bucket %s in %s: %w", bucketName, aws.Region, err)
	}
	db, err := dynamo.Open(ctx, dynamodb.NewFromConfig(aws), table)
	return admin.Data{Store: db, Blobs: bucket.New(objects, bucketName)}, err
}
