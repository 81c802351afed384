package gateway

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/gobwas/ws"
)

const (
	socketTimeout = 29 * time.Second
	// maxInFlight is no limit of AWS's. Past it a connection is not read, which bounds memory.
	maxInFlight = 256
)

// WebSocketRoutes are a WebSocket API's functions. No route has a response.
type WebSocketRoutes struct {
	Connect, Disconnect, Default Invoker
}

// WebSocketAPI accepts connections and turns what happens on them into invocations.
type WebSocketAPI struct {
	id, stage string
	routes    WebSocketRoutes
	ctx       context.Context
	cancel    context.CancelFunc
	serving   sync.WaitGroup

	mu   sync.Mutex
	open map[string]*socket
}

// NewWebSocketAPI returns the handler of the stage's path.
func NewWebSocketAPI(id, stage string, routes WebSocketRoutes) *WebSocketAPI {
	a := &WebSocketAPI{id: id, stage: stage, routes: routes, open: map[string]*socket{}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	return a
}

// Close drops every connection, without $disconnect, and returns when none is served.
func (a *WebSocketAPI) Close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.serving.Wait()
}

func (a *WebSocketAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	if a.ctx.Err() != nil {
		a.mu.Unlock()
		refuse(w, http.StatusServiceUnavailable, "Service Unavailable")
		return
	}
	a.serving.Add(1)
	a.mu.Unlock()
	defer a.serving.Done()

	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		refuse(w, http.StatusUpgradeRequired, "Upgrade Required")
		return
	}
	connection := events.APIGatewayWebsocketProxyRequestContext{
		APIID: a.id, Stage: a.stage, DomainName: r.Host, MessageDirection: "IN",
		ConnectionID: newConnectionID(), ConnectedAt: time.Now().UnixMilli(),
		Identity: events.APIGatewayRequestIdentity{SourceIP: sourceIP(r), UserAgent: r.UserAgent()},
	}
	if status := a.connect(r, connection); status/100 != 2 {
		refuse(w, status, http.StatusText(status))
		return
	}
	if conn, buffered, _, err := ws.UpgradeHTTP(r, w); err == nil {
		a.serve(newSocket(conn, buffered), connection)
	} else if conn != nil {
		_ = conn.Close()
	}
	if a.ctx.Err() == nil {
		_, _ = a.invoke(a.routes.Disconnect, socketEvent(connection, "$disconnect", "DISCONNECT")) // AWS does not retry it
	}
}

// newConnectionID is shaped like AWS's, with the "=" that a signed path has to escape.
func newConnectionID() string {
	id := make([]byte, 11)
	rand.Read(id)
	return base64.URLEncoding.EncodeToString(id)
}

func socketEvent(connection events.APIGatewayWebsocketProxyRequestContext, route, eventType string) events.APIGatewayWebsocketProxyRequest {
	connection.RouteKey, connection.EventType = route, eventType
	connection.RequestID, connection.RequestTimeEpoch = rand.Text(), time.Now().UnixMilli()
	return events.APIGatewayWebsocketProxyRequest{RequestContext: connection}
}

// invoke returns the status with which the function answered.
func (a *WebSocketAPI) invoke(function Invoker, event events.APIGatewayWebsocketProxyRequest) (int, error) {
	ctx, cancel := context.WithTimeout(a.ctx, socketTimeout)
	defer cancel()
	output, err := function.Invoke(ctx, event)
	if err != nil {
		return 0, err
	}
	var response struct{ StatusCode int }
	if json.Unmarshal(output, &response) != nil || response.StatusCode < http.StatusOK {
		return 0, errors.New("malformed Lambda proxy response")
	}
	return response.StatusCode, nil
}

// connect runs $connect, during which the connection is not open to posts.
func (a *WebSocketAPI) connect(r *http.Request, connection events.APIGatewayWebsocketProxyRequestContext) int {
	event := socketEvent(connection, "$connect", "CONNECT")
	event.Headers, event.MultiValueHeaders = map[string]string{"Host": r.Host}, r.Header
	for name, values := range r.Header {
		event.Headers[name] = values[len(values)-1]
	}
	status, err := a.invoke(a.routes.Connect, event)
	if errors.Is(err, errThrottled) {
		return http.StatusTooManyRequests
	} else if err != nil {
		return http.StatusBadGateway
	}
	return status
}

func (a *WebSocketAPI) serve(s *socket, connection events.APIGatewayWebsocketProxyRequestContext) {
	a.mu.Lock()
	a.open[connection.ConnectionID] = s
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		delete(a.open, connection.ConnectionID)
		a.mu.Unlock()
	}()

	inFlight := make(chan struct{}, maxInFlight)
	s.run(a.ctx, func(message []byte) {
		inFlight <- struct{}{}
		a.serving.Go(func() {
			defer func() { <-inFlight }()
			event := socketEvent(connection, "$default", "MESSAGE")
			event.Body = string(message)
			if _, err := a.invoke(a.routes.Default, event); err != nil {
				text := "Internal server error"
				if errors.Is(err, context.DeadlineExceeded) {
					text = "Endpoint request timed out"
				} else if errors.Is(err, errThrottled) {
					text = "Too Many Requests"
				}
				_ = s.send(fmt.Appendf(nil, `{"message": %q, "connectionId":%q, "requestId":%q}`,
					text, connection.ConnectionID, event.RequestContext.RequestID))
			}
		})
	})
}

// Connections returns the handler of POST, GET and DELETE /<stage>/@connections/<id>. It checks
// no signature, and a GET says only whether the connection is there.
func (a *WebSocketAPI) Connections() http.Handler {
	mux := http.NewServeMux()
	handle := func(method string, do func(s *socket, body []byte) error, success int) {
		mux.HandleFunc(method+" /"+a.stage+"/@connections/{id}", func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
			if err != nil || len(body) > maxMessage {
				refuseCall(w, http.StatusRequestEntityTooLarge, "PayloadTooLargeException")
				return
			}
			a.mu.Lock()
			s, ok := a.open[r.PathValue("id")]
			a.mu.Unlock()
			if err = errGone; ok {
				err = do(s, body)
			}
			switch {
			case errors.Is(err, errGone):
				refuseCall(w, http.StatusGone, "GoneException")
			case err != nil:
				refuseCall(w, http.StatusTooManyRequests, "LimitExceededException")
			default:
				w.WriteHeader(success)
			}
		})
	}
	handle(http.MethodPost, (*socket).send, http.StatusOK)
	handle(http.MethodGet, func(s *socket, _ []byte) error {
		if s.isClosing() {
			return errGone
		}
		return nil
	}, http.StatusOK)
	handle(http.MethodDelete, func(s *socket, _ []byte) error {
		return s.close(ws.StatusNormalClosure, "Connection Closed Normally")
	}, http.StatusNoContent)
	return mux
}

func refuseCall(w http.ResponseWriter, status int, errorType string) {
	w.Header().Set("X-Amzn-Errortype", errorType)
	refuse(w, status, errorType)
}
