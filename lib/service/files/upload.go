package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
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
	// Anonymous, if set, bounds the uploads that have no warrant.
	Anonymous *Allowance
	// Reserve, if set, keeps room on the disk for an upload until release is called, or returns ErrFull.
	Reserve func(size int64) (release func(), err error)
	// Refused, if set, is told the code of each refusal, for metrics.
	Refused func(code string)
	Now     func() time.Time
	Log     *slog.Logger
}

// Uploads takes files in.
type Uploads struct {
	UploadConfig
	requests, kibibytes *limit.Keyed
	passKey             []byte
}

// NewUploads makes no call.
func NewUploads(config UploadConfig) *Uploads {
	u := &Uploads{UploadConfig: config, passKey: []byte(rand.Text())}
	if u.Reserve == nil {
		u.Reserve = func(int64) (func(), error) { return func() {}, nil }
	}
	u.MaxSize = cmp.Or(u.MaxSize, DefaultMaxSize)
	if u.Limited {
		hourly := kibibytes(max(bytesPerHour, u.MaxSize))
		u.requests = limit.New(requestsPerSecond, requestBurst)
		u.kibibytes = limit.New(float64(hourly)/time.Hour.Seconds(), hourly)
	}
	return u
}

// Handler serves POST /upload and POST /upload-url.
func (u *Uploads) Handler(warrants Warrants) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /upload", route(u.Log, u.Refused, u.upload))
	mux.Handle("POST /upload-url", route(u.Log, u.Refused, func(w http.ResponseWriter, r *http.Request) error { return u.target(w, r, warrants) }))
	return mux
}

func kibibytes(size int64) int { return int((size-1)/1024 + 1) }

func (u *Uploads) upload(w http.ResponseWriter, r *http.Request) error {
	body := uploadBody{newPaced(r.Body, http.NewResponseController(w).SetReadDeadline)}
	hash, size, err := u.admit(r)
	switch {
	case err != nil:
		return err
	case u.Presigner != nil && size > maxRelayedSize:
		return wire.Refuse(wire.CodeTooLarge, "/upload takes at most %d bytes here; ask /upload-url where to send this file", maxRelayedSize)
	case r.ContentLength > 0 && r.ContentLength != size:
		return asRefusal(ErrSizeMismatch)
	}
	warranted, err := u.checkPass(r, hash, size)
	if err = cmp.Or(err, u.charge(r, size)); err != nil {
		return err
	}
	existed, err := u.exists(r.Context(), hash, size)
	switch {
	case err != nil:
	case existed: // The body is still read, since a browser takes an early answer for a broken connection.
		err = CopyChecked(io.Discard, body, hash, size)
	default:
		err = u.put(r, hash, size, body, warranted)
	}
	if err != nil {
		return asRefusal(err)
	}
	reply(w, http.StatusOK, map[string]any{"ok": true, "hash": hash, "size": size, "existed": existed})
	return nil
}

func (u *Uploads) put(r *http.Request, hash envelope.Hash, size int64, body io.Reader, warranted bool) error {
	release, err := u.Reserve(size)
	if err != nil {
		return err
	}
	defer release()
	if warranted {
		return u.Blobs.Put(r.Context(), hash, size, body)
	}
	refund, err := u.spendAllowance(r, size)
	if err != nil {
		return err
	}
	if err := u.Blobs.Put(r.Context(), hash, size, body); err != nil {
		return errors.Join(err, refund())
	}
	return nil
}

func (u *Uploads) spendAllowance(r *http.Request, size int64) (refund func() error, err error) {
	return u.Anonymous.spend(r.Context(), limit.Address(r.RemoteAddr), size, u.Now())
}

// admit counts a request and reads its query.
func (u *Uploads) admit(r *http.Request) (hash envelope.Hash, size int64, err error) {
	if address := limit.Address(r.RemoteAddr); !u.requests.Allow(address, u.Now(), 1) {
		return hash, 0, wire.RateLimited(u.requests.Wait(address, u.Now(), 1), "too many uploads from this address; try again in a moment")
	}
	query := r.URL.Query()
	if hash, err = envelope.ParseHash(query.Get("hash")); err != nil {
		return hash, 0, wire.Refuse(wire.CodeBadHash, "%v", err)
	}
	// ParseInt gives 0 for what is no number, and its largest value for one that is too long.
	size, _ = strconv.ParseInt(query.Get("size"), 10, 64)
	return hash, size, u.checkSize(size)
}

func (u *Uploads) checkSize(size int64) error {
	switch {
	case size < 1:
		return wire.Refuse(wire.CodeBadSize, "size is the file's length in bytes, at least 1")
	case size > u.MaxSize:
		return wire.Refuse(wire.CodeTooLarge, "this server takes files of at most %d bytes", u.MaxSize)
	}
	return nil
}

func (u *Uploads) charge(r *http.Request, size int64) error {
	if address := limit.Address(r.RemoteAddr); !u.kibibytes.Allow(address, u.Now(), kibibytes(size)) {
		return wire.RateLimited(u.kibibytes.Wait(address, u.Now(), kibibytes(size)), "this address has uploaded too many bytes; try again in a few minutes")
	}
	return nil
}

// existsOrFits is exists that returns ErrFull for a new file that the disk has no room for.
func (u *Uploads) existsOrFits(ctx context.Context, hash envelope.Hash, size int64) (bool, error) {
	exists, err := u.exists(ctx, hash, size)
	if err != nil || exists {
		return exists, err
	}
	release, err := u.Reserve(size)
	if err == nil {
		release()
	}
	return false, err
}

func (u *Uploads) exists(ctx context.Context, hash envelope.Hash, size int64) (bool, error) {
	switch info, err := u.Blobs.Stat(ctx, hash); {
	case errors.Is(err, store.ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case info.Size != size:
		return false, ErrSizeMismatch
	}
	return true, nil
}

// asRefusal turns the errors that the client can understand into refusals.
func asRefusal(err error) error {
	switch {
	case errors.Is(err, ErrFull):
		return wire.Refuse(wire.CodeStorageFull, "the server has no room left for files; tell its operator, or send the text alone")
	case errors.Is(err, ErrHashMismatch):
		return wire.Refuse(wire.CodeHashMismatch, "%v", ErrHashMismatch)
	case errors.Is(err, ErrSizeMismatch):
		return wire.Refuse(wire.CodeSizeMismatch, "%v", ErrSizeMismatch)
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
		err = wire.Refuse(wire.CodeTooSlow, "the upload stalled; send it again")
	default:
		err = wire.Refuse(wire.CodeSizeMismatch, "the upload was cut off; send it again")
	}
	return n, err
}
