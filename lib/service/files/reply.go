package files

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// A transfer may take any time, but must move progressStep bytes in each progressTimeout.
const (
	progressStep    = 32 << 10
	progressTimeout = 30 * time.Second
)

// paced reads from a Reader, and moves a deadline on as long as that makes progress.
type paced struct {
	io.Reader
	// setDeadline's error is dropped: on Lambda there is no connection, and nothing to wait for.
	setDeadline func(time.Time) error
	unpaid      int
}

func newPaced(r io.Reader, setDeadline func(time.Time) error) *paced {
	_ = setDeadline(time.Now().Add(progressTimeout))
	return &paced{Reader: r, setDeadline: setDeadline}
}

func (p *paced) Read(b []byte) (int, error) {
	if p.unpaid >= progressStep {
		p.unpaid = 0
		_ = p.setDeadline(time.Now().Add(progressTimeout))
	}
	n, err := p.Reader.Read(b)
	p.unpaid += n
	return n, err
}

func reply(w http.ResponseWriter, status int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(progressTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

// route answers a handler's error: a *wire.Error as it is, and any other as a logged 500. observe may be nil.
func route(log *slog.Logger, observe func(code string), handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		if err == nil {
			return
		}
		refusal, refused := errors.AsType[*wire.Error](err)
		if !refused {
			log.Error("a file request failed", "route", r.Pattern, "error", err)
			refusal = wire.Refuse(wire.CodeInternalError, "the server could not reach its files; try again later")
		}
		if observe != nil {
			observe(refusal.Code)
		}
		if refusal.RetryAfterMs > 0 {
			w.Header().Set("Retry-After", strconv.FormatInt((refusal.RetryAfterMs+999)/1000, 10))
		}
		if r.ContentLength != 0 && r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // or net/http would wait for the body before it answers
		}
		reply(w, refusal.Status, map[string]any{"ok": false, "error": refusal.Code, "message": refusal.Message, "payload": refusal.Details})
	}
}
