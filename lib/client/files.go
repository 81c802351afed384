package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// roomFor returns an empty buffer for a file of that size, which may be a stranger's claim.
func roomFor(size int64) []byte {
	return make([]byte, 0, max(0, min(size, usualFileLimit))+bytes.MinRead)
}

// readUpTo reads at most limit bytes into room, which it outgrows if it must.
func readUpTo(r io.Reader, limit int64, room []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(room[:0])
	_, err := buffer.ReadFrom(io.LimitReader(r, limit))
	return buffer.Bytes(), err
}

// upload does nothing if cn's server has the file. warrant is a message that lists it.
func (c *Client) upload(ctx context.Context, cn *conn, u upload, warrant *envelope.Signed) (err error) {
	query := fmt.Sprintf("?hash=%s&size=%d", u.Hash, u.Size)
	target := wire.UploadTarget{Method: http.MethodPost, URL: cn.httpURL() + "/upload" + query}
	var body []byte
	if cn.info.Offers(wire.FeatureWarrants) {
		if body, err = json.Marshal(wire.Warrant{BlobB64: wire.EncodeBase64(warrant.Raw)}); err != nil {
			return err
		}
	}
	if !cn.isOlderServer() {
		if err := c.post(ctx, cn, "/upload-url"+query, body, &target); err != nil {
			return err
		}
	}
	return c.uploadTo(ctx, cn, target, u)
}

func (c *Client) uploadTo(ctx context.Context, cn *conn, target wire.UploadTarget, u upload) error {
	if target.Exists {
		return nil
	}
	ctx, meter := c.startTransfer(ctx, u.name, u.Size)
	defer meter.stop()
	request, err := http.NewRequestWithContext(ctx, target.Method, target.URL, meter.watch(io.NewSectionReader(u.ciphertext, 0, meter.total)))
	if err != nil {
		return err
	}
	request.ContentLength = meter.total
	for name, value := range target.Headers {
		request.Header.Set(name, value)
	}
	switch err := c.exchange(cn.httpURL(), request, func(io.Reader) error { return nil }); {
	case refusedWithStatus(err, http.StatusPreconditionFailed): // S3's way to say that the file is already there.
		return nil
	case refusedWithStatus(err, http.StatusConflict):
		return wire.RateLimited(time.Second, "the same file is being uploaded by someone else")
	default:
		return err
	}
}

// Download fetches one of a message's files, checks both its hashes, and returns it decrypted.
func (c *Client) Download(ctx context.Context, file e2ee.File) ([]byte, error) {
	var ciphertext []byte
	err := c.withServer(ctx, func(cn *conn) (err error) {
		ciphertext, err = c.fetchFile(ctx, cn.httpURL(), file.Name, file.Encrypted)
		return err
	})
	if refusedWith(err, wire.CodeFileNotFound) {
		return nil, notFound("the server does not have the file")
	}
	if err != nil {
		return nil, err
	}
	return file.Decrypt(ciphertext)
}

// fetchFile returns what the server at httpURL holds as file, unchecked.
func (c *Client) fetchFile(ctx context.Context, httpURL, name string, file envelope.Attachment) (ciphertext []byte, err error) {
	ctx, meter := c.startTransfer(ctx, name, file.Size)
	defer meter.stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, httpURL+"/f/"+file.Hash.String(), nil)
	if err != nil {
		return nil, err
	}
	err = c.exchange(httpURL, request, func(body io.Reader) (err error) {
		ciphertext, err = readUpTo(meter.watch(body), meter.total+1, roomFor(meter.total))
		return err
	})
	if refusal, ok := errors.AsType[*ServerError](err); ok && refusal.Status == http.StatusNotFound {
		refusal.Code = wire.CodeFileNotFound // Another server may have it.
	}
	return ciphertext, err
}

// meter reports a transfer's progress, and cancels one that has stalled.
type meter struct {
	io.Reader
	report      func(done int64)
	done, total int64
	stalled     *time.Timer
	cancel      context.CancelCauseFunc
}

func (c *Client) startTransfer(ctx context.Context, name string, size uint64) (context.Context, *meter) {
	m := &meter{total: int64(size)}
	m.report = func(done int64) { c.options.Progress(name, done, m.total) }
	ctx, m.cancel = context.WithCancelCause(ctx)
	m.stalled = time.AfterFunc(silenceLimit, func() { m.cancel(errors.New("the transfer stalled")) })
	return ctx, m
}

func (m *meter) watch(r io.Reader) io.Reader {
	m.Reader = r
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if n > 0 {
		m.stalled.Reset(silenceLimit)
		m.done += int64(n)
		m.report(m.done)
	}
	return n, err
}

func (m *meter) stop() {
	m.stalled.Stop()
	m.cancel(nil)
}
