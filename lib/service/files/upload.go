package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxRelayedSize is the most that /upload takes where there is a Presigner: a Lambda's
// event ends at 6 MiB, and holds the body in base64.
const maxRelayedSize = 4 << 20

// What one address may upload. It may spend an hour's bytes at once.
const (
	requestsPerSecond = 10
	requestBurst      = 600
	bytesPerHour      = 2 << 30
)

// UploadConfig is what the upload routes need.
type UploadConfig struct {
	Blobs Blobs
	// MaxSize is the size of the largest file; 0 means DefaultMaxSize.
	MaxSize int64
	// Presigner, if set, is where /upload-url sends clients. If not, that is HTTPURL's /upload.
	Presigner Presigner
	HTTPURL   string
	// Limited bounds the requests and the bytes of each address.
	Limited bool
	Now     func() time.Time
	Log     *slog.Logger
}

type uploads struct {
	UploadConfig
	requests, kibibytes *limit.Keyed
}

// NewUploads returns the handler of POST /upload and POST /upload-url.
func NewUploads(config UploadConfig) http.Handler {
	u := &uploads{UploadConfig: config}
	u.MaxSize = cmp.Or(u.MaxSize, DefaultMaxSize)
	if u.Limited {
		hourly := kibibytes(max(bytesPerHour, u.MaxSize))
		u.requests = limit.New(requestsPerSecond, requestBurst)
		u.kibibytes = limit.New(float64(hourly)/time.Hour.Seconds(), hourly)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /upload", route(u.Log, u.upload))
	mux.Handle("POST /upload-url", route(u.Log, u.target))
	return mux
}

func kibibytes(size int64) int { return int((size-1)/1024 + 1) }

func (u *uploads) upload(w http.ResponseWriter, r *http.Request) error {
	body := uploadBody{newPaced(r.Body, http.NewResponseController(w).SetReadDeadline)}
	hash, size, err := u.admit(r)
	switch {
	case err != nil:
		return err
	case u.Presigner != nil && size > maxRelayedSize:
		return wire.Refuse(http.StatusRequestEntityTooLarge, wire.CodeTooLarge, "/upload takes at most %d bytes here; ask /upload-url where to send this file", maxRelayedSize)
	case r.ContentLength > 0 && r.ContentLength != size:
		return mismatch(ErrSizeMismatch)
	}
	if err := u.charge(r, size); err != nil {
		return err
	}
	existed, err := u.exists(r, hash, size)
	switch {
	case err != nil:
	case existed: // the body is still read, as a browser takes an early answer for a broken connection
		err = CopyChecked(io.Discard, body, hash, size)
	default:
		err = u.Blobs.Put(r.Context(), hash, size, body)
	}
	if err != nil {
		return mismatch(err)
	}
	reply(w, http.StatusOK, map[string]any{"ok": true, "hash": hash, "size": size, "existed": existed})
	return nil
}

func (u *uploads) target(w http.ResponseWriter, r *http.Request) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(progressTimeout)) // for a body that it does not need
	hash, size, err := u.admit(r)
	if err != nil {
		return err
	}
	var target wire.UploadTarget
	switch target.Exists, err = u.exists(r, hash, size); {
	case err != nil || target.Exists:
	case u.Presigner == nil:
		target.Method, target.URL = http.MethodPost, fmt.Sprintf("%s/upload?hash=%s&size=%d", u.HTTPURL, hash, size)
		target.Headers = map[string]string{}
	default:
		if err = u.charge(r, size); err == nil {
			target, err = u.Presigner.PresignPut(r.Context(), hash, size)
		}
	}
	if err != nil {
		return mismatch(err)
	}
	target.OK = true
	reply(w, http.StatusOK, target)
	return nil
}

// admit counts a request and reads its query.
func (u *uploads) admit(r *http.Request) (hash envelope.Hash, size int64, err error) {
	if !u.requests.Allow(limit.Address(r.RemoteAddr), u.Now(), 1) {
		return hash, 0, wire.Refuse(http.StatusTooManyRequests, wire.CodeRateLimited, "too many uploads from this address; try again in a moment")
	}
	query := r.URL.Query()
	if hash, err = envelope.ParseHash(query.Get("hash")); err != nil {
		return hash, 0, wire.Refuse(http.StatusBadRequest, "BAD_HASH", "%v", err)
	}
	// ParseInt gives 0 for what is no number, and its largest value for one that is too long.
	switch size, _ = strconv.ParseInt(query.Get("size"), 10, 64); {
	case size < 1:
		err = wire.Refuse(http.StatusBadRequest, "BAD_SIZE", "size is the file's length in bytes, at least 1")
	case size > u.MaxSize:
		err = wire.Refuse(http.StatusRequestEntityTooLarge, wire.CodeTooLarge, "this server takes files of at most %d bytes", u.MaxSize)
	}
	return hash, size, err
}

func (u *uploads) charge(r *http.Request, size int64) error {
	if !u.kibibytes.Allow(limit.Address(r.RemoteAddr), u.Now(), kibibytes(size)) {
		return wire.Refuse(http.StatusTooManyRequests, wire.CodeRateLimited, "this address has uploaded too many bytes; try again in a few minutes")
	}
	return nil
}

func (u *uploads) exists(r *http.Request, hash envelope.Hash, size int64) (bool, error) {
	switch info, err := u.Blobs.Stat(r.Context(), hash); {
	case errors.Is(err, store.ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case info.Size != size:
		return false, ErrSizeMismatch
	}
	return true, nil
}

// mismatch turns the errors that are the client's fault into refusals.
func mismatch(err error) error {
	switch {
	case errors.Is(err, ErrHashMismatch):
		return wire.Refuse(http.StatusBadRequest, "HASH_MISMATCH", "%v", ErrHashMismatch)
	case errors.Is(err, ErrSizeMismatch):
		return wire.Refuse(http.StatusBadRequest, wire.CodeSizeMismatch, "%v", ErrSizeMismatch)
	}
	return err
}

// uploadBody makes refusals of its reader's errors, to tell them from the storage's.
type uploadBody struct{ io.Reader }

func (b uploadBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = wire.Refuse(http.StatusRequestTimeout, "TOO_SLOW", "the upload stalled; send it again")
	default:
		err = wire.Refuse(http.StatusBadRequest, wire.CodeSizeMismatch, "the upload was cut off; send it again")
	}
	return n, err
}
