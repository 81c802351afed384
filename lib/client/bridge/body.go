package bridge

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/shine-dm/shinedm/lib/client/form"
)

const (
	// MaxRequestSize is the most bytes that a request's body may have, files included, before and after unpacking.
	MaxRequestSize = 32 << 20
	// smallSize is the most that a body or a download may have without waiting for its turn.
	smallSize = 64 << 10
	// stallLimit is how long a caller may send or take nothing in the middle of a body.
	stallLimit = 30 * time.Second
)

// body is a request's content, unpacked, with what the request declares about it.
type body struct {
	io.Reader
	mediaType string
	params    map[string]string
}

// withBody runs use on r's body. Large bodies take turns, which bounds the bridge's memory, and small ones pass them.
// So use should return as soon as it has done with the content.
func (b *Bridge) withBody(w http.ResponseWriter, r *http.Request, use func(body) error) error {
	var content body
	var err error
	content.mediaType, content.params, err = parseContentType(r.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	steady := steadyReader{r.Body, http.NewResponseController(w)}
	unpacked, err := unpack(steady, strings.Join(r.Header.Values("Content-Encoding"), ","))
	if err != nil {
		return asRefusal(err)
	}
	limited := http.MaxBytesReader(w, io.NopCloser(unpacked), MaxRequestSize)
	start, err := io.ReadAll(io.LimitReader(limited, smallSize+1))
	if err != nil {
		return asRefusal(fmt.Errorf("reading the body: %w", err))
	}
	content.Reader = bytes.NewReader(start)
	if len(start) <= smallSize {
		return use(content)
	}
	content.Reader = io.MultiReader(content.Reader, limited)
	return b.inTurn(r.Context(), func() error { return use(content) })
}

// inTurn runs work that takes much memory, once no other such work is running.
func (b *Bridge) inTurn(ctx context.Context, work func() error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// steadyReader fails if a caller stalls, so that none can keep the turn.
type steadyReader struct {
	body       io.Reader
	connection *http.ResponseController
}

func (s steadyReader) Read(p []byte) (int, error) {
	// A ResponseWriter that has no deadlines has no connection to stall either.
	_ = s.connection.SetReadDeadline(time.Now().Add(stallLimit))
	defer func() { _ = s.connection.SetReadDeadline(time.Time{}) }()
	return s.body.Read(p)
}

func unsupported(format string, args ...any) error {
	return withStatus{http.StatusUnsupportedMediaType, fmt.Errorf(format, args...)}
}

func parseContentType(header string) (mediaType string, params map[string]string, err error) {
	if strings.TrimSpace(header) == "" {
		return "", nil, nil
	}
	mediaType, params, err = mime.ParseMediaType(header)
	if err != nil {
		return "", nil, unsupported("the Content-Type %.80q cannot be read: %w", header, err)
	}
	return mediaType, params, nil
}

func unpack(packed io.Reader, contentEncoding string) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(contentEncoding)) {
	case "", "identity":
		return packed, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(packed)
	case "deflate":
		return zlib.NewReader(packed)
	}
	return nil, unsupported("the Content-Encoding %.40q is not supported; use gzip, deflate or none", contentEncoding)
}

// asRefusal gives a failure to read a request its status.
func asRefusal(err error) error {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, hasStatus := errors.AsType[withStatus](err)
	switch {
	case err == nil || tooLarge || hasStatus:
		return err
	case errors.Is(err, form.ErrTooLong):
		return withStatus{http.StatusRequestEntityTooLarge, err}
	case errors.Is(err, form.ErrCharset):
		return withStatus{http.StatusUnsupportedMediaType, err}
	}
	return withStatus{http.StatusBadRequest, err}
}

// readJSON refuses unknown fields if strict is set, so that a misspelt one is not lost in silence.
func (content body) readJSON(into any, strict bool) error {
	raw, err := io.ReadAll(content)
	if err != nil {
		return fmt.Errorf("reading the body: %w", err)
	}
	text, err := form.ToUTF8("the JSON", raw, content.params["charset"])
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, into,
		json.RejectUnknownMembers(strict),
		json.MatchCaseInsensitiveNames(true),
		jsontext.AllowInvalidUTF8(true),         // JavaScript leaves half an emoji where it cuts a string.
		jsonv1.ParseBytesWithLooseRFC4648(true), // The base64 command breaks its lines.
	)
	if fault, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return unknownField(fault.JSONPointer.LastToken())
		}
		return fmt.Errorf("the JSON has a wrong kind of value at %.80q", fault.JSONPointer)
	}
	if err != nil {
		return fmt.Errorf("the body is not one JSON value: %w", err)
	}
	return nil
}
