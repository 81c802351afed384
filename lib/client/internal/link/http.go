package link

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
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// UsualFileLimit is the largest ciphertext that is assumed of a server which does not state its own.
const UsualFileLimit = 100<<20 + e2ee.FileOverhead

// File is an encrypted file on its way to a server.
type File struct {
	envelope.Attachment
	// Name is only for progress and errors.
	Name       string
	Ciphertext io.ReaderAt
}

// CallOverHTTP is Call for a request that is too large for a WebSocket frame.
func (cn *Conn) CallOverHTTP(ctx context.Context, op string, payload, reply any) error {
	var frame wire.Frame
	if err := cn.post(ctx, "/rpc", wire.Request{Op: op, RequestID: "rpc", Payload: payload}, &frame); err != nil {
		return err
	}
	if err := frame.Err(); err != nil {
		return err
	}
	if err := json.Unmarshal(frame.Payload, reply); err != nil {
		return fmt.Errorf("%w to %s: %w", wsclient.ErrMalformed, op, err)
	}
	return nil
}

// Upload does nothing if the server has the file. warrant is a message that lists it.
func (cn *Conn) Upload(ctx context.Context, file File, warrant *envelope.Signed) error {
	query := fmt.Sprintf("?hash=%s&size=%d", file.Hash, file.Size)
	if cn.IsPlain() {
		return cn.UploadTo(ctx, wire.UploadTarget{Method: http.MethodPost, URL: cn.HTTPURL() + "/upload" + query}, file)
	}
	var target wire.UploadTarget
	if err := cn.post(ctx, "/upload-url"+query, wire.Warrant{BlobB64: wire.EncodeBase64(warrant.Raw)}, &target); err != nil {
		return err
	}
	return cn.UploadTo(ctx, target, file)
}

// UploadTo sends a file to a target that the server has named.
func (cn *Conn) UploadTo(ctx context.Context, target wire.UploadTarget, file File) error {
	if target.Exists {
		return nil
	}
	ctx, meter := cn.link.startTransfer(ctx, file.Name, file.Size)
	defer meter.stop()
	body := meter.watch(io.NewSectionReader(file.Ciphertext, 0, meter.total))
	request, err := http.NewRequestWithContext(ctx, target.Method, target.URL, body)
	if err != nil {
		return err
	}
	request.ContentLength = meter.total
	for name, value := range target.Headers {
		request.Header.Set(name, value)
	}
	err = cn.exchange(request, func(io.Reader) error { return nil })
	switch Status(err) {
	case http.StatusPreconditionFailed: // This is S3's way to say that the file is already there.
		return nil
	case http.StatusConflict:
		return wire.RateLimited(time.Second, "the same file is being uploaded by someone else")
	}
	return err
}

// Download returns what the server holds as file, unchecked.
func (cn *Conn) Download(ctx context.Context, name string, file envelope.Attachment) (ciphertext []byte, err error) {
	ctx, meter := cn.link.startTransfer(ctx, name, file.Size)
	defer meter.stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, cn.HTTPURL()+"/f/"+file.Hash.String(), nil)
	if err != nil {
		return nil, err
	}
	err = cn.exchange(request, func(body io.Reader) (err error) {
		ciphertext, err = ReadUpTo(meter.watch(body), meter.total+1, RoomFor(meter.total))
		return err
	})
	if Status(err) == http.StatusNotFound {
		refusalIn(err).Code = wire.CodeFileNotFound // Another server may have it.
	}
	return ciphertext, err
}

// RoomFor returns an empty buffer for a file of that size, which may be a stranger's claim.
func RoomFor(size int64) []byte {
	return make([]byte, 0, max(0, min(size, UsualFileLimit))+bytes.MinRead)
}

// ReadUpTo reads at most limit bytes into room, which it outgrows if it must.
func ReadUpTo(r io.Reader, limit int64, room []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(room[:0])
	_, err := buffer.ReadFrom(io.LimitReader(r, limit))
	return buffer.Bytes(), err
}

// post makes a small exchange of JSON with one of the server's HTTP routes.
func (cn *Conn) post(ctx context.Context, route string, payload, reply any) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cn.HTTPURL()+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	return cn.exchange(request, func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, wire.MaxRequestSize)).Decode(reply)
	})
}

// exchange sends request and gives a successful answer's body to read. Any other answer is a refusal.
func (cn *Conn) exchange(request *http.Request, read func(io.Reader) error) error {
	response, err := cn.link.HTTPClient.Do(request)
	if err != nil {
		return Unreachable(cn.HTTPURL(), err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return wsclient.HTTPRefusal(response)
	}
	if err := read(response.Body); err != nil {
		return Unreachable(cn.HTTPURL(), err)
	}
	return nil
}

// meter reports a transfer's progress, and cancels one that has stalled.
type meter struct {
	io.Reader
	report      func(done int64)
	done, total int64
	stalled     *time.Timer
	cancel      context.CancelCauseFunc
}

func (l *Link) startTransfer(ctx context.Context, name string, size uint64) (context.Context, *meter) {
	m := &meter{total: int64(size)}
	m.report = func(done int64) { l.Progress(name, done, m.total) }
	ctx, m.cancel = context.WithCancelCause(ctx)
	m.stalled = time.AfterFunc(SilenceLimit, func() { m.cancel(errors.New("the transfer stalled")) })
	return ctx, m
}

func (m *meter) watch(r io.Reader) io.Reader {
	m.Reader = r
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if n > 0 {
		m.stalled.Reset(SilenceLimit)
		m.done += int64(n)
		m.report(m.done)
	}
	return n, err
}

func (m *meter) stop() {
	m.stalled.Stop()
	m.cancel(nil)
}
