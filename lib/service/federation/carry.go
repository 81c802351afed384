package federation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// slowestUpload is the rate, in bytes a second, below which an upload is given up.
const slowestUpload = 128 << 10

// Carry implements Link.
func (l *link) Carry(ctx context.Context, file envelope.Attachment) error {
	if err := l.findHTTPURL(ctx); err != nil {
		return err
	}
	// The socket is silent meanwhile, but the message itself is still to follow on it.
	if l.idle.Stop() {
		defer l.idle.Reset(idleTimeout)
	}
	target, err := l.uploadTarget(ctx, file)
	if err != nil || target.Exists {
		return err
	}
	return l.upload(ctx, target, file)
}

func (l *link) findHTTPURL(ctx context.Context) error {
	if l.httpURL != "" {
		return nil
	}
	replies, err := l.exchange(ctx, []wire.Request{{Op: wire.OpGetServerInfo, Payload: wire.Empty{}}})
	if err != nil {
		return err
	}
	var info wire.ServerInfo
	if err := errors.Join(replies[0].Err(), json.Unmarshal(replies[0].Payload, &info)); err != nil {
		return fmt.Errorf("asking the peer where it takes files: %w", err)
	}
	l.httpURL = strings.TrimSuffix(cmp.Or(info.HTTPURL, wire.HTTPURL(l.url)), "/")
	return nil
}

func (l *link) uploadTarget(ctx context.Context, file envelope.Attachment) (target wire.UploadTarget, err error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	query := fmt.Sprintf("?hash=%s&size=%d", file.Hash, file.Size)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.httpURL+"/upload-url"+query, nil)
	if err != nil {
		return target, err
	}
	switch status, body, err := l.do(request); {
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed: // SHiNE's own servers have only /upload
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
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if status = response.StatusCode; err != nil || status/100 == 2 {
		return status, body, err
	}
	var refusal wire.Frame
	if json.Unmarshal(body, &refusal) != nil || refusal.Error == "" {
		return status, nil, fmt.Errorf("uploading to %s: status %d", request.URL.Host, status)
	}
	refusal.Status = status
	return status, nil, refusal.Err()
}
