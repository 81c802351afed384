// Package rpc serves POST /rpc: one request as the body, and its reply under the same status.
package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/wire"
)

var tooLarge = wire.Refuse(wire.CodeTooLarge, "a request is at most %d bytes", wire.MaxRequestSize)

// Handler answers with c. It takes the client's address from the request's RemoteAddr.
func Handler(c *core.Core) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := func(status int, frame []byte) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", strconv.Itoa(len(frame)))
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.WriteHeader(status)
			_, _ = w.Write(frame) // a client that has left asks again
		}
		body, refusal := readBody(w, r)
		if refusal != nil {
			reply(refusal.Status, core.Refusal(refusal))
			return
		}
		// Others wait for this request's events even if its sender hangs up.
		c.Handle(context.WithoutCancel(r.Context()), core.Caller{Address: r.RemoteAddr}, body, reply)
	})
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *wire.Error) {
	if r.ContentLength > wire.MaxRequestSize {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxRequestSize))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if err != nil {
		return nil, wire.Refuse(wire.CodeBadJSON, "the body was cut short, or came too slowly")
	}
	return body, nil
}
