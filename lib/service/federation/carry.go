package federation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// slowestUpload is the rate, in bytes a second, below which an upload is given up.
const slowestUpload = 128 << 10

// filesAtOnce is how many uploads to one peer are under way.
const filesAtOnce = 8

// Carry implements Link.
func (l *link) Carry(ctx context.Context, files []File) []error {
	defer l.busy()() // The socket is silent meanwhile, but the messages are still to follow on it.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	results := make([]error, len(files))
	var uploads errgroup.Group
	uploads.SetLimit(filesAtOnce)
	for i, file := range files {
		uploads.Go(func() error {
			if results[i] = context.Cause(ctx); results[i] == nil {
				results[i] = l.carry(ctx, file)
			}
			if errors.Is(results[i], context.DeadlineExceeded) { // One wait for a peer that hangs is enough.
				giveUp(results[i])
			}
			return nil
		})
	}
	_ = uploads.Wait() // The errors are in results.
	return results
}

func (l *link) carry(ctx context.Context, file File) error {
	target, err := l.uploadTarget(ctx, file)
	if err != nil || target.Exists {
		return err
	}
	return l.upload(ctx, target, file.Attachment)
}

func (l *link) uploadTarget(ctx context.Context, file File) (target wire.UploadTarget, err error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	query := fmt.Sprintf("?hash=%s&size=%d", file.Hash, file.Size)
	warrant, _ := json.Marshal(wire.Warrant{BlobB64: wire.EncodeBase64(file.Warrant.Raw)}) // One string cannot fail.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.httpURL+"/upload-url"+query, bytes.NewReader(warrant))
	if err != nil {
		return target, err
	}
	request.Header.Set("Content-Type", "application/json")
	status, body, err := l.do(request)
	refusal, refused := errors.AsType[*wire.Error](err)
	switch {
	case refused && refusal.Code == wire.CodeBadWarrant: // The peer has a later version or a deletion, and will say so to the block itself.
		return wire.UploadTarget{Exists: true}, nil
	case refused && refusal.Code == wire.CodeUserNotFound:
		return target, err
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed: // SHiNE's own servers have only /upload.
		return wire.UploadTarget{Method: http.MethodPost, URL: l.httpURL + "/upload" + query}, nil
	case err != nil:
		return target, err
	case json.Unmarshal(body, &target) != nil || !target.Exists && target.Method != http.MethodPut && target.Method != http.MethodPost:
		return target, errors.New("the peer's answer to /upload-url names no upload")
	}
	return target, nil
}

func (l *link) upload(ctx context.Context, target wire.UploadTarget, file envelope.Attachment) error {
	ctx, cancel := context.WithTimeout(ctx, 2*peerTimeout+time.Duration(file.Size/slowestUpload)*time.Second)
	defer cancel()
	content, err := l.pool.blobs.Open(ctx, file.Hash)
	if errors.Is(err, store.ErrNotFound) { // The peer may have the block without the file too. If not, it refuses the block.
		return nil
	}
	if err != nil {
		return fmt.Errorf("opening the attachment %s: %w", file.Hash, err)
	}
	defer content.Close()
	request, err := http.NewRequestWithContext(ctx, target.Method, target.URL, content)
	if err != nil {
		return errors.New("the peer's upload URL is not a URL")
	}
	request.ContentLength = int64(file.Size)
	for name, value := range target.Headers {
		request.Header.Set(name, value)
	}
	status, _, err := l.do(request)
	if status == http.StatusPreconditionFailed { // S3's way to say that it has the file
		return nil
	}
	return err
}

// do returns a bounded reply. A refusal in the protocol's form is a *wire.Error. Any other
// may be a proxy's or the storage's, such as for a URL that expired, and so is never final.
func (l *link) do(request *http.Request) (status int, body []byte, err error) {
	response, err := l.pool.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok { // its text has the URL, and so a signature
		return 0, nil, fmt.Errorf("uploading to %s: %w", request.URL.Host, failure.Err)
	}
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if status = response.StatusCode; status/100 == 2 {
		body, err = io.ReadAll(io.LimitReader(response.Body, maxReplySize))
		return status, body, err
	}
	refusal := wsclient.HTTPRefusal(response)
	switch {
	case refusal.Code != wsclient.CodeHTTPError:
	case status == http.StatusRequestEntityTooLarge: // A proxy's limit stops the file as surely as the server's would.
		refusal.Code = wire.CodeTooLarge
	default:
		return status, nil, fmt.Errorf("uploading to %s: status %d", request.URL.Host, status)
	}
	return status, nil, refusal
}
