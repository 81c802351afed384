// Package bridge lets programs that speak only HTTP send and receive encrypted messages.
// It holds an account's key, so it belongs on the user's own machine.
// docs/bridge.md and openapi.yaml describe its routes.
package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Options are a Bridge's settings.
type Options struct {
	Client *client.Client
	// Store is the Client's. The bridge keeps the list of events that were set aside in it.
	Store client.Store
	// Token must come with every request.
	Token string
	// Webhook, if set, is the URL that each event is posted to.
	Webhook string
	// WebhookSecret is the key of those posts' HMAC. The default is Token.
	WebhookSecret string
	// Wait is how long a request waits for the server before it is answered with 202. The default is 5 seconds.
	Wait time.Duration
}

// Bridge is an http.Handler. Its messages leave only while Run is running.
type Bridge struct {
	options Options
	client  *client.Client
	mux     *http.ServeMux
	// turn is held by the one request that may take much memory.
	turn           chan struct{}
	webhookTrouble atomic.Pointer[webhookTrouble]
}

// maxConnections bounds the memory of requests that are small, or that wait for their turn. Further callers wait.
const maxConnections = 512

//go:embed openapi.yaml
var openAPI []byte

// A route answers a request, or returns the error to answer with.
type route func(http.ResponseWriter, *http.Request) error

func (b *Bridge) routes() map[string]route {
	return map[string]route{
		"POST /send":                     b.send,
		"POST /send/{to...}":             b.send,
		"POST /alertmanager/{to}":        b.sendAlerts,
		"GET /tickets/{ticket}":          b.showTicket,
		"DELETE /tickets/{ticket}":       b.withdraw,
		"GET /events":                    b.pollEvents,
		"GET /chats":                     b.listChats,
		"GET /chats/{peer}/messages":     b.showHistory,
		"GET /chats/{peer}/timer":        b.showTimer,
		"PUT /chats/{peer}/timer":        b.setTimer,
		"GET /messages/{id}":             b.showMessage,
		"PATCH /messages/{id}":           b.edit,
		"DELETE /messages/{id}":          b.delete,
		"POST /messages/{id}/read":       b.markRead,
		"PUT /messages/{id}/reaction":    b.react,
		"DELETE /messages/{id}/reaction": b.takeBackReaction,
		"GET /files/{id}/{index}":        b.serveFile,
		"POST /contacts/{login}/trust":   b.trust,
		"GET /status":                    b.showStatus,
		"GET /openapi.yaml":              describe,
	}
}

func describe(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // The caller has gone, and there is nobody else to tell.
	return nil
}

// New checks the options.
func New(options Options) (*Bridge, error) {
	if options.Token == "" {
		return nil, errors.New("the bridge needs a token")
	}
	if u, err := url.Parse(options.Webhook); options.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the webhook must be an http:// or https:// URL")
	}
	options.WebhookSecret = cmp.Or(options.WebhookSecret, options.Token)
	options.Wait = cmp.Or(options.Wait, 5*time.Second)
	b := &Bridge{options: options, client: options.Client, mux: http.NewServeMux(), turn: make(chan struct{}, 1)}
	for pattern, route := range b.routes() {
		b.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := route(w, r); err != nil {
				refuse(w, err)
			}
		})
	}
	return b, nil
}

// ServeHTTP implements http.Handler.
func (b *Bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(b.options.Token))
	switch {
	case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(given[:], wanted[:]) == 0:
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, withStatus{http.StatusUnauthorized, errors.New(`give the bridge's token in the header "Authorization: Bearer TOKEN"`)})
	case r.ContentLength > MaxRequestSize:
		refuse(w, &http.MaxBytesError{Limit: MaxRequestSize})
	default:
		r.Body = http.MaxBytesReader(w, r.Body, MaxRequestSize)
		b.mux.ServeHTTP(w, r)
	}
}

// Run answers requests on listener, sends the outbox, receives and posts to the webhook,
// until ctx ends or one of them fails for good.
func (b *Bridge) Run(ctx context.Context, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler: b, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 10 * time.Minute, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	group.Go(func() error {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("taking requests: %w", err)
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // Close ends the requests that outlast it.
		return server.Close()
	})
	group.Go(func() error { return b.client.RunOutbox(ctx) })
	group.Go(func() error { return b.receive(ctx) })
	return group.Wait()
}

// receive outlasts a suspension, as the outbox does, so that the bridge goes on taking messages meanwhile.
func (b *Bridge) receive(ctx context.Context) error {
	receive := b.client.Receive
	if b.options.Webhook != "" {
		receive = b.postEvents
	}
	for tries := 0; ; tries++ {
		err := receive(ctx)
		if refusal, ok := errors.AsType[*client.ServerError](err); !ok || refusal.Code != wire.CodeUserSuspended {
			return err
		}
		if tries%60 == 0 {
			slog.Warn("the bridge receives nothing while the account is suspended")
		}
		select {
		case <-time.After(min(time.Second*time.Duration(tries+1), time.Minute)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// withStatus is an error that decides its own HTTP status.
type withStatus struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return withStatus{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	own, hasOwn := errors.AsType[withStatus](err)
	refusal, refused := errors.AsType[*client.ServerError](err)
	switch {
	case hasOwn:
		return own.status
	case errors.Is(err, client.ErrUnknownAccount):
		return http.StatusServiceUnavailable
	case errors.Is(err, client.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, client.ErrBadDraft), errors.Is(err, client.ErrBadFingerprint):
		return http.StatusBadRequest
	case errors.Is(err, client.ErrKeyChanged), errors.Is(err, client.ErrCleared), errors.Is(err, client.ErrOtherFingerprint):
		return http.StatusConflict
	case errors.Is(err, client.ErrExpired):
		return http.StatusGone
	case errors.Is(err, client.ErrKeyReused):
		return http.StatusUnprocessableEntity
	case refused && !refusal.Retryable():
		return refusal.Status
	case refused, errors.Is(err, client.ErrUnreachable), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func refuse(w http.ResponseWriter, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = withStatus{http.StatusRequestEntityTooLarge, fmt.Errorf("the request is over the limit of %d MiB", MaxRequestSize>>20)}
	}
	answer(w, statusOf(err), map[string]string{"error": err.Error()})
}

func answer(w http.ResponseWriter, status int, value any) {
	line, err := form.Line(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(line) // The caller has gone, and there is nobody else to tell.
}
