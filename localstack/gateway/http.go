// Package gateway stands in for API Gateway: a WebSocket API with its @connections
// calls, and an HTTP API. It keeps AWS's limits, so that what breaks there breaks here.
package gateway

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/rs/cors"

	"github.com/shine-dm/shinedm/localstack/lambda"
)

const (
	maxHTTPBody = 10 << 20
	httpTimeout = 30 * time.Second
)

// Invoker runs a function, and returns lambda.ErrTooLarge for a payload over Lambda's limit.
type Invoker interface {
	Invoke(ctx context.Context, event any) ([]byte, error)
}

// CORS is an HTTP API's CorsConfiguration.
type CORS struct {
	AllowOrigins, AllowMethods, AllowHeaders, ExposeHeaders []string
	MaxAge                                                  int
}

// HTTPAPI serves routes, such as "GET /f/{hash}", with payload format 2.0. Other paths go to rest.
func HTTPAPI(routes map[string]Invoker, c *CORS, rest http.Handler) http.Handler {
	var api http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, path, _ := strings.Cut(r.Pattern, "/")
		key := r.Method + " /" + path // exact: a GET route does not answer HEAD
		if function, ok := routes[key]; ok {
			serveRoute(w, r, key, function)
		} else {
			refuse(w, http.StatusNotFound, "Not Found")
		}
	})
	if c != nil {
		api = cors.New(cors.Options{
			AllowedOrigins: c.AllowOrigins, AllowedMethods: c.AllowMethods, AllowedHeaders: c.AllowHeaders,
			ExposedHeaders: c.ExposeHeaders, MaxAge: c.MaxAge,
		}).Handler(api)
	}
	paths := map[string]http.Handler{"/": rest}
	for key := range routes {
		_, path, _ := strings.Cut(key, " ")
		paths[path] = api
	}
	mux := http.NewServeMux()
	for path, handler := range paths {
		mux.Handle(path, handler)
	}
	return mux
}

func serveRoute(w http.ResponseWriter, r *http.Request, key string, function Invoker) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxHTTPBody+1))
	if err != nil {
		refuse(w, http.StatusBadRequest, "Bad Request")
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), httpTimeout)
	defer cancel()
	output, err := function.Invoke(ctx, httpEvent(r, key, body))

	var response events.APIGatewayV2HTTPResponse
	if err == nil {
		err = json.Unmarshal(output, &response)
	}
	content := []byte(response.Body)
	if err == nil && response.IsBase64Encoded {
		content, err = base64.StdEncoding.DecodeString(response.Body)
	}
	switch {
	case errors.Is(err, errThrottled):
		refuse(w, http.StatusTooManyRequests, "Too Many Requests")
	case errors.Is(err, lambda.ErrTooLarge):
		refuse(w, http.StatusRequestEntityTooLarge, "Request Entity Too Large")
	case errors.Is(err, context.DeadlineExceeded):
		refuse(w, http.StatusServiceUnavailable, "Service Unavailable")
	case err != nil || response.StatusCode < http.StatusOK:
		refuse(w, http.StatusInternalServerError, "Internal Server Error")
	default:
		for name, value := range response.Headers { // format 2.0 has no multi-value headers
			w.Header().Set(name, value)
		}
		if r.Method != http.MethodHead {
			w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		}
		w.WriteHeader(response.StatusCode)
		_, _ = w.Write(content)
	}
}

var (
	pathParameter = regexp.MustCompile(`\{(\w+)\}`)
	// API Gateway passes these bodies as text, which damages any that is not UTF-8.
	textType = regexp.MustCompile(`(?i)^(text/|application/(json|javascript|xml))`)
)

func httpEvent(r *http.Request, key string, body []byte) events.APIGatewayV2HTTPRequest {
	event := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RouteKey: key, RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers:               map[string]string{"host": r.Host},
		QueryStringParameters: map[string]string{},
		PathParameters:        map[string]string{},
		Body:                  string(body),
		RequestContext: events.APIGatewayV2HTTPRequestContext{
			RouteKey: key, Stage: "$default", RequestID: rand.Text(), DomainName: r.Host, TimeEpoch: time.Now().UnixMilli(),
			HTTP: events.APIGatewayV2HTTPRequestContextHTTPDescription{
				Method: r.Method, Path: r.URL.Path, Protocol: r.Proto, SourceIP: sourceIP(r), UserAgent: r.UserAgent(),
			},
		},
	}
	for name, values := range r.Header {
		event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	for name, values := range r.URL.Query() {
		event.QueryStringParameters[name] = strings.Join(values, ",")
	}
	for _, match := range pathParameter.FindAllStringSubmatch(key, -1) {
		event.PathParameters[match[1]] = r.PathValue(match[1])
	}
	if len(body) > 0 && !textType.MatchString(r.Header.Get("Content-Type")) {
		event.Body, event.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	}
	return event
}

func sourceIP(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

// refuse answers in the gateway's own words, which are not the protocol's.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}
