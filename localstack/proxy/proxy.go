// Package proxy is the AWS endpoint that functions see. It holds each to its role, as
// AWS would, and passes its calls to the emulator. Tests use it to record calls and break them.
package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/localstack/iam"
	"github.com/shine-dm/shinedm/localstack/lambda"
)

// Config connects a proxy.
type Config struct {
	Emulator *url.URL
	// Connections serves the @connections calls of the WebSocket API with the id SocketsAPI.
	Connections http.Handler
	SocketsAPI  string
	// Roles holds each function's role, by its name.
	Roles map[string]iam.Role
	// Kill ends an instance's process.
	Kill func(lambda.Instance)
	Log  *slog.Logger

	// Inject, if set, picks the fault of each call that is allowed, or "". It may hold the call back.
	Inject func(Call) Fault
	// Observe, if set, is told of each call that has ended. Except for S3, the caller does not know yet.
	Observe func(Call)
}

// Proxy is an http.Handler.
type Proxy struct {
	config    Config
	transport *http.Transport
	underWay  underWay
}

// New returns a proxy.
func New(config Config) *Proxy {
	return &Proxy{
		config: config, underWay: underWay{held: map[string]bool{}},
		transport: &http.Transport{MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute, DisableCompression: true},
	}
}

// Close ends the connections to the emulator.
func (p *Proxy) Close() { p.transport.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodOptions { // a browser's question to S3, which needs no signature
		p.forward(w, r, &Call{})
		return
	}
	c := identify(r)
	if c == nil {
		deny(w, &Call{Service: S3}, "Access Denied")
		return
	}

	// Files are streamed. Other replies are held, so that they can be recorded, or lost.
	held := httptest.NewRecorder()
	out := http.ResponseWriter(held)
	if err := p.admit(r, c); err != nil {
		p.config.Log.Error("AWS would refuse this call", "function", c.Function, "why", err)
		deny(held, c, err.Error())
	} else {
		if p.config.Inject != nil {
			c.Fault = p.config.Inject(*c)
		}
		if c.Fault == Conflict && !c.Writes() && c.Operation != "PutObject" {
			c.Fault = ""
		}
		if c.Service == S3 && c.Fault == "" {
			out = w
		}
		p.make(out, r, c)
	}

	if out == held {
		c.Status, c.Reply = held.Code, held.Body.Bytes()
	}
	c.End = time.Now()
	if p.config.Observe != nil {
		p.config.Observe(*c)
	}
	switch {
	case c.Fault == KillBefore, c.Fault == KillAfter:
		p.config.Kill(c.Instance)
		panic(http.ErrAbortHandler)
	case c.Fault == LoseReply:
		panic(http.ErrAbortHandler)
	case out == held:
		maps.Copy(w.Header(), held.Header())
		w.WriteHeader(held.Code)
		_, _ = w.Write(c.Reply)
	}
}

// admit reads the call and judges it.
func (p *Proxy) admit(r *http.Request, c *Call) (err error) {
	if c.Service != S3 {
		if c.Request, err = io.ReadAll(r.Body); err != nil {
			panic(http.ErrAbortHandler) // the caller has gone
		}
		r.Body = io.NopCloser(bytes.NewReader(c.Request))
	}
	if err := c.describe(r, p.config.SocketsAPI); err != nil {
		c.Denied = []iam.Need{{Action: c.Service + ":?", Resource: r.URL.Path}}
		return err
	}
	if c.Service == Connections && !signatureHolds(r, c) {
		c.Denied = c.Needs
		return errors.New("the request's signature does not match")
	}
	if c.Denied = p.config.Roles[c.Function].Missing(c.Needs...); len(c.Denied) > 0 {
		return fmt.Errorf("the role of %s in template.yaml does not allow %v", c.Function, c.Denied)
	}
	return nil
}

func (p *Proxy) make(w http.ResponseWriter, r *http.Request, c *Call) {
	switch {
	case c.Fault == Throttle:
		throttle(w, c)
	case c.Fault == Conflict:
		conflict(w, c)
	case c.Fault == ServerError, c.Fault == KillBefore:
		refuse(w, c, http.StatusInternalServerError, "InternalServerError", "Internal server error")
	case c.Service == Connections:
		p.config.Connections.ServeHTTP(w, r)
	default:
		leave, ok := p.underWay.enter(r, c)
		if c.Conflicted = !ok; c.Conflicted {
			conflict(w, c)
			return
		}
		defer leave()
		p.forward(w, r, c)
	}
}

// forward keeps the Host and the query as they are, since presigned URLs sign them.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, c *Call) {
	forwarder := httputil.ReverseProxy{
		Transport: p.transport,
		ErrorLog:  slog.NewLogLogger(p.config.Log.Handler(), slog.LevelDebug),
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.Out.URL.Scheme, pr.Out.URL.Host = p.config.Emulator.Scheme, p.config.Emulator.Host
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
		},
		ModifyResponse: func(resp *http.Response) error {
			c.Status = resp.StatusCode
			if c.Status != http.StatusNotFound || c.Operation != "GetObject" && c.Operation != "HeadObject" {
				return nil
			}
			// S3 admits that a key is missing only to those who may list the bucket.
			bucket, _, _ := strings.Cut(r.URL.Path[1:], "/")
			c.Needs = append(c.Needs, listBucket(bucket))
			if c.Denied = p.config.Roles[c.Function].Missing(c.Needs...); len(c.Denied) > 0 {
				c.Status, resp.StatusCode = http.StatusForbidden, http.StatusForbidden
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, context.Canceled) {
				p.config.Log.Warn("a call did not reach the emulator", "operation", c.Operation, "why", err)
			}
			c.Status = http.StatusBadGateway
			w.WriteHeader(c.Status)
		},
	}
	// Otherwise a quick answer closes an upload's body while the transport still looks for its end.
	_ = http.NewResponseController(w).EnableFullDuplex()
	forwarder.ServeHTTP(w, r)
}
