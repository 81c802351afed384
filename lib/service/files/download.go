package files

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// A file is a stranger's bytes, so it is never served as anything that a browser would show.
const (
	ContentType        = "application/octet-stream"
	ContentDisposition = "attachment"
)

// DownloadConfig is what the download routes need.
type DownloadConfig struct {
	Blobs Blobs
	// Presigner, if set, is where a GET is redirected. If not, what Blobs opens must be able to seek.
	Presigner Presigner
	Log       *slog.Logger
}

// NewDownloads returns the handler of GET and HEAD /f/<hash>.
func NewDownloads(config DownloadConfig) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /f/{hash...}", route(config.Log, nil, config.download))
	return mux
}

func (d DownloadConfig) download(w http.ResponseWriter, r *http.Request) error {
	hash, err := envelope.ParseHash(r.PathValue("hash"))
	switch {
	case err != nil:
		return noSuchFile(err.Error())
	case d.Presigner != nil:
		err = d.redirect(w, r, hash)
	default:
		err = d.stream(w, r, hash)
	}
	if errors.Is(err, store.ErrNotFound) {
		return noSuchFile("this server has no file with that hash")
	}
	return err
}

func (d DownloadConfig) redirect(w http.ResponseWriter, r *http.Request, hash envelope.Hash) error {
	info, err := d.Blobs.Stat(r.Context(), hash)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		describe(w.Header(), hash)
		w.Header().Set("Content-Length", strconv.FormatInt(info.Size, 10))
		w.WriteHeader(http.StatusOK)
		return nil
	}
	url, err := d.Presigner.PresignGet(r.Context(), hash)
	if err != nil {
		return err
	}
	w.Header().Set("Location", url)
	w.WriteHeader(http.StatusFound)
	return nil
}

func (d DownloadConfig) stream(w http.ResponseWriter, r *http.Request, hash envelope.Hash) error {
	file, err := d.Blobs.Open(r.Context(), hash)
	if err != nil {
		return err
	}
	defer file.Close()
	seeker, ok := file.(io.Seeker)
	if !ok {
		return fmt.Errorf("%T cannot serve ranges, and there is no Presigner", d.Blobs)
	}
	describe(w.Header(), hash)
	w.Header().Set("Cache-Control", "no-cache") // a kept copy must not hide that the clean-up took the file
	http.ServeContent(w, r, "", time.Time{}, struct {
		io.Reader
		io.Seeker
	}{newPaced(file, http.NewResponseController(w).SetWriteDeadline), seeker})
	return nil
}

func describe(header http.Header, hash envelope.Hash) {
	header.Set("Content-Type", ContentType)
	header.Set("Content-Disposition", ContentDisposition)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("ETag", `"`+hash.String()+`"`)
}

// noSuchFile has the status that HTTP clients expect, in place of the one that a block gets.
func noSuchFile(message string) *wire.Error {
	return &wire.Error{Status: http.StatusNotFound, Code: wire.CodeFileNotFound, Message: message}
}
