// Package apigateway turns the events of API Gateway's HTTP and WebSocket APIs into calls on the rest of lib.
package apigateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/shine-dm/shinedm/lib/cloud"
)

// HTTPHandler answers the events of an HTTP API.
type HTTPHandler = cloud.Handler[events.APIGatewayV2HTTPRequest, events.APIGatewayV2HTTPResponse]

// HTTP serves events with a handler, whose replies must be text.
func HTTP(env *cloud.Env, handler http.Handler) HTTPHandler {
	return func(ctx context.Context, event events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		body, err := bodyOf(event.Body, event.IsBase64Encoded)
		if err != nil {
			return events.APIGatewayV2HTTPResponse{}, err
		}
		header := headerOf(event.Headers)
		request := &http.Request{
			Method: event.RequestContext.HTTP.Method,
			URL:    &url.URL{Path: unescaped(event.RawPath), RawQuery: event.RawQueryString},
			Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
			RemoteAddr: clientAddress(env, header, event.RequestContext.HTTP.SourceIP),
		}
		reply := &recorder{header: http.Header{}}
		handler.ServeHTTP(reply, request.WithContext(ctx))
		if reply.status == http.StatusTooManyRequests {
			env.Count(rateLimited, 1)
		}
		return reply.response(), nil
	}
}

// rateLimited is the metric that counts requests refused with 429.
const rateLimited = "RateLimited"

func unescaped(path string) string {
	plain, _ := url.PathUnescape(path) // a path that is not well formed names nothing either way
	return cmp.Or(plain, path)
}

func bodyOf(body string, isBase64 bool) ([]byte, error) {
	if isBase64 {
		return base64.StdEncoding.DecodeString(body)
	}
	return []byte(body), nil
}

func headerOf(fields map[string]string) http.Header {
	header := make(http.Header, len(fields))
	for name, value := range fields {
		header.Set(name, value)
	}
	return header
}

// clientAddress believes CloudFront-Viewer-Address only beside the stack's own token,
// since the APIs can also be called directly, with any header.
func clientAddress(env *cloud.Env, header http.Header, sourceIP string) string {
	if env.EdgeToken == "" || subtle.ConstantTimeCompare([]byte(header.Get("X-Shinedm-Edge")), []byte(env.EdgeToken)) != 1 {
		return sourceIP
	}
	viewer := header.Get("CloudFront-Viewer-Address") // "address:port", and an IPv6 address need not have brackets
	address, err := netip.ParseAddr(strings.Trim(viewer[:max(strings.LastIndexByte(viewer, ':'), 0)], "[]"))
	if err != nil {
		return sourceIP
	}
	return address.String()
}

// recorder is an http.ResponseWriter that keeps the reply.
type recorder struct {
	header http.Header
	status int
	body   strings.Builder
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) { r.status = cmp.Or(r.status, status) }

func (r *recorder) Write(p []byte) (int, error) { return r.body.Write(p) }

func (r *recorder) response() events.APIGatewayV2HTTPResponse {
	headers := make(map[string]string, len(r.header))
	for name, values := range r.header {
		headers[name] = strings.Join(values, ", ")
	}
	return events.APIGatewayV2HTTPResponse{StatusCode: cmp.Or(r.status, http.StatusOK), Headers: headers, Body: r.body.String()}
}
