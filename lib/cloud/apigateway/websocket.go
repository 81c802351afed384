package apigateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// What one address may open, on each instance.
	connectsPerSecond = 5
	connectBurst      = 200
	// maxAgentLength keeps a connection's row within one write unit.
	maxAgentLength = 200
	// replyMargin is left of an invocation for the reply to a request that ran out of time.
	replyMargin = 3 * time.Second
	// replyTimeout keeps a sender who does not read from holding up the recipient's event for good.
	replyTimeout = 15 * time.Second
)

// SocketHandler answers the events of one route of a WebSocket API.
type SocketHandler = cloud.Handler[events.APIGatewayWebsocketProxyRequest, events.APIGatewayProxyResponse]

// Connections is where connections are added and removed. Package dynamo has it.
type Connections interface {
	Add(ctx context.Context, id, address, agent string) error
	Remove(ctx context.Context, id string) error
}

// Replier posts a reply to a connection. Package sockets has it.
type Replier interface {
	Reply(ctx context.Context, connID string, frame []byte) error
}

var accepted = events.APIGatewayProxyResponse{StatusCode: http.StatusOK}

// Connect handles $connect. Any status but 200 refuses the handshake.
func Connect(env *cloud.Env, connections Connections) SocketHandler {
	var connects *limit.Keyed
	if env.Limited() {
		connects = limit.New(connectsPerSecond, connectBurst)
	}
	return func(ctx context.Context, event events.APIGatewayWebsocketProxyRequest) (events.APIGatewayProxyResponse, error) {
		header := headerOf(event.Headers)
		address := clientAddress(env, header, event.RequestContext.Identity.SourceIP)
		if !connects.Allow(limit.Address(address), time.Now(), 1) {
			env.Count(rateLimited, 1)
			return events.APIGatewayProxyResponse{StatusCode: http.StatusTooManyRequests, Body: "too many connections from this address; try again in a moment"}, nil
		}
		agent := header.Get("User-Agent")
		agent = strings.ToValidUTF8(agent[:min(len(agent), maxAgentLength)], "")
		return accepted, connections.Add(ctx, event.RequestContext.ConnectionID, address, agent)
	}
}

// Disconnect handles $disconnect.
func Disconnect(connections Connections) SocketHandler {
	return func(ctx context.Context, event events.APIGatewayWebsocketProxyRequest) (events.APIGatewayProxyResponse, error) {
		return accepted, connections.Remove(ctx, event.RequestContext.ConnectionID)
	}
}

// Requests handles $default. The reply is posted rather than returned, which puts it before the events that follow.
func Requests(env *cloud.Env, c *core.Core, sockets Replier) SocketHandler {
	return func(invocation context.Context, event events.APIGatewayWebsocketProxyRequest) (events.APIGatewayProxyResponse, error) {
		request, err := bodyOf(event.Body, event.IsBase64Encoded)
		if err != nil {
			return events.APIGatewayProxyResponse{}, err
		}
		connID := event.RequestContext.ConnectionID
		ctx, cancel := cloud.Sparing(invocation, replyMargin)
		defer cancel()
		c.Handle(ctx, core.Caller{ConnID: connID}, request, func(status int, frame []byte) {
			ctx, cancel := context.WithTimeout(invocation, replyTimeout)
			defer cancel()
			if err := sockets.Reply(ctx, connID, frame); err != nil && !errors.Is(err, store.ErrGone) {
				env.Log.Error("a reply was not posted", "error", err)
			}
			if status == http.StatusTooManyRequests {
				env.Count(rateLimited, 1)
			}
		})
		return accepted, nil
	}
}
