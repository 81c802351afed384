// Package bucket keeps attachments in S3, under the keys f/<hash>, and presigns requests for them.
package bucket

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	prefix = "f/"
	// presignedFor is how soon a presigned request must start; it may then take any time.
	presignedFor = 15 * time.Minute
)

// Bucket is a files.Blobs and a files.Presigner. Its role needs s3:ListBucket
// even to Stat: without that, S3 answers 403 for a missing key.
type Bucket struct {
	client  *s3.Client
	presign *s3.PresignClient
	name    *string
}

// New returns the bucket with this name. It does not call S3.
func New(client *s3.Client, name string) *Bucket {
	// A checksum binds only as a signed header, and the default signer would move it to the query.
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableHeaderHoisting, o.DisableURIPathEscaping = true, true })
	presign := s3.NewPresignClient(client, func(o *s3.PresignOptions) { o.Presigner, o.Expires = signer, presignedFor })
	return &Bucket{client: client, presign: presign, name: &name}
}

func key(hash envelope.Hash) *string { return aws.String(prefix + hash.String()) }

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && refusal.ErrorCode() == code
}

// Stat implements files.Blobs.
func (b *Bucket) Stat(ctx context.Context, hash envelope.Hash) (files.Info, error) {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: key(hash)})
	if hasCode(err, "NotFound") {
		return files.Info{}, store.ErrNotFound
	} else if err != nil {
		return files.Info{}, err
	}
	return files.Info{Hash: hash, Size: aws.ToInt64(head.ContentLength), Modified: aws.ToTime(head.LastModified)}, nil
}

// Open implements files.Blobs.
func (b *Bucket) Open(ctx context.Context, hash envelope.Hash) (io.ReadCloser, error) {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: key(hash)})
	if hasCode(err, "NoSuchKey") {
		return nil, store.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return object.Body, nil
}

// Put implements files.Blobs. The bytes pass through a temporary file, so that they
// are checked before S3 sees them, and so that the SDK can send them again.
func (b *Bucket) Put(ctx context.Context, hash envelope.Hash, size int64, body io.Reader) error {
	spool, err := os.CreateTemp("", "shinedm-")
	if err != nil {
		return err
	}
	if os.Remove(spool.Name()) != nil { // Windows cannot remove an open file
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	if err := files.CopyChecked(spool, body, hash, size); err != nil {
		return err
	}
	input := b.putInput(hash, size)
	input.Body = io.NewSectionReader(spool, 0, size)
	// S3 answers 409 while another upload of the same file is under way.
	retryConflict := func(o *s3.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict") }
	if _, err := b.client.PutObject(ctx, input, retryConflict); !hasCode(err, "PreconditionFailed") {
		return err
	}
	return nil // it was already there
}

func (b *Bucket) putInput(hash envelope.Hash, size int64) *s3.PutObjectInput {
	return &s3.PutObjectInput{
		Bucket: b.name, Key: key(hash), ContentLength: &size, IfNoneMatch: aws.String("*"),
		ChecksumAlgorithm: types.ChecksumAlgorithmSha256,
		ChecksumSHA256:    aws.String(base64.StdEncoding.EncodeToString(hash[:])),
	}
}

// Delete implements files.Blobs.
func (b *Bucket) Delete(ctx context.Context, hash envelope.Hash) error {
	once := func(o *s3.Options) { o.Retryer = aws.NopRetryer{} }
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: key(hash)}, once)
	return err
}

// List implements files.Blobs.
func (b *Bucket) List(ctx context.Context, visit func(files.Info) error) error {
	return b.ListAfter(ctx, "", visit)
}

// ListAfter implements files.OrderedLister.
func (b *Bucket) ListAfter(ctx context.Context, after string, visit func(files.Info) error) error {
	rest := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: aws.String(prefix)}
	if after != "" {
		rest.StartAfter = aws.String(prefix + after)
	}
	pages := s3.NewListObjectsV2Paginator(b.client, rest)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			hash, err := envelope.ParseHash(strings.TrimPrefix(aws.ToString(object.Key), prefix))
			if err != nil {
				continue // not an attachment
			}
			if err := visit(files.Info{Hash: hash, Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// PresignPut implements files.Presigner. S3 answers the request with 412 if the file is there by then.
func (b *Bucket) PresignPut(ctx context.Context, hash envelope.Hash, size int64) (wire.UploadTarget, error) {
	request, err := b.presign.PresignPutObject(ctx, b.putInput(hash, size))
	if err != nil {
		return wire.UploadTarget{}, err
	}
	headers := map[string]string{}
	for name := range request.SignedHeader {
		// These two are signed as well, but every client sets them itself, and a browser must.
		if name = http.CanonicalHeaderKey(name); name != "Host" && name != "Content-Length" {
			headers[name] = request.SignedHeader.Get(name)
		}
	}
	return wire.UploadTarget{Method: request.Method, URL: request.URL, Headers: headers}, nil
}

// PresignGet implements files.Presigner. It overrides whatever type the uploader gave the object.
func (b *Bucket) PresignGet(ctx context.Context, hash envelope.Hash) (string, error) {
	// The default signer, since one who follows a redirect sends no signed header but Host.
	request, err := s3.NewPresignClient(b.client, s3.WithPresignExpires(presignedFor)).PresignGetObject(ctx, &s3.GetObjectInput{
		Bucket: b.name, Key: key(hash),
		ResponseContentType:        aws.String(files.ContentType),
		ResponseContentDisposition: aws.String(files.ContentDisposition),
		ResponseContentEncoding:    aws.String("identity"),
	})
	if err != nil {
		return "", err
	}
	return request.URL, nil
}
