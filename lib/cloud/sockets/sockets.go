// Package sockets reaches WebSocket connections through API Gateway's @connections.
package sockets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// parallelPosts lets all of two users' devices be told at once.
	parallelPosts = 64
	parallelSends = 8
	// postTimeout is how long a live event waits for a slow reader.
	postTimeout = 3 * time.Second
	// maxFailures bounds the tries after a 5xx or a broken connection.
	maxFailures = 4
	// sendTimeout is how long a part of a backlog waits for a slow reader. It fits into one invocation.
	sendTimeout = 10 * time.Second
	// While a reader's buffer is full, replies and live events try more often than a backlog, and so pass it.
	firstPause          = 20 * time.Millisecond
	longestUrgentPause  = 100 * time.Millisecond
	longestBacklogPause = 2 * time.Second
)

// Client is a core.Sockets and a push.Sockets.
type Client struct {
	endpoint string
	aws      aws.Config
	signer   *v4.Signer
	log      *slog.Logger
}

// New returns the client of the stack's WebSocket API.
func New(env *cloud.Env) *Client {
	return &Client{endpoint: strings.TrimSuffix(env.SocketsEndpoint, "/"), aws: env.AWS, signer: v4.NewSigner(), log: env.Log}
}

// Post implements core.Sockets.
func (c *Client) Post(ctx context.Context, posts []core.Post) (gone []string) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelPosts)
	for _, post := range posts {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, postTimeout)
			defer cancel()
			err := c.call(ctx, http.MethodPost, post.ConnID, post.Frame, longestUrgentPause)
			if !errors.Is(err, store.ErrGone) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if !slices.Contains(gone, post.ConnID) {
				gone = append(gone, post.ConnID)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		c.log.Warn("an event was not posted", "error", err)
	}
	return gone
}

// Send implements core.Sockets.
func (c *Client) Send(ctx context.Context, connID string, frames [][]byte) error {
	limited, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	group, groupCtx := errgroup.WithContext(limited)
	group.SetLimit(parallelSends)
	for _, frame := range frames {
		group.Go(func() error { return c.call(groupCtx, http.MethodPost, connID, frame, longestBacklogPause) })
	}
	err := group.Wait()
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", core.ErrReaderBehind, err)
	}
	return err
}

// Reply posts the reply to a request, and waits for a slow reader for as long as ctx allows.
func (c *Client) Reply(ctx context.Context, connID string, frame []byte) error {
	return c.call(ctx, http.MethodPost, connID, frame, longestUrgentPause)
}

// Close implements core.Sockets.
func (c *Client) Close(ctx context.Context, connID string) error {
	if err := c.call(ctx, http.MethodDelete, connID, nil, longestUrgentPause); !errors.Is(err, store.ErrGone) {
		return err
	}
	return nil
}

// Alive implements push.Sockets.
func (c *Client) Alive(ctx context.Context, connID string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	err := c.call(ctx, http.MethodGet, connID, nil, longestUrgentPause)
	if errors.Is(err, store.ErrGone) {
		return false, nil
	}
	return err == nil, err
}

// call waits out a 429 for as long as ctx allows: it stands both for the API's throttle and for a reader who is behind.
func (c *Client) call(ctx context.Context, method, connID string, body []byte, longestPause time.Duration) error {
	for pause, failures := firstPause, 0; ; pause = min(2*pause, longestPause) {
		status, err := c.try(ctx, method, connID, body)
		switch {
		case err == nil:
			return nil
		case status == http.StatusGone:
			return store.ErrGone
		case status == http.StatusTooManyRequests:
		case status == 0, status >= http.StatusInternalServerError:
			if failures++; failures == maxFailures {
				return err
			}
		default:
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}

// try returns an error unless the status is 2xx. The status is 0 if no answer came.
func (c *Client) try(ctx context.Context, method, connID string, body []byte) (status int, err error) {
	// Ids end in "=", which is escaped here as the SDK's own client does it.
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+"/@connections/"+httpbinding.EscapePath(connID, true), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	keys, err := c.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return 0, err
	}
	sum := sha256.Sum256(body)
	if err := c.signer.SignHTTP(ctx, keys, request, hex.EncodeToString(sum[:]), "execute-api", c.aws.Region, time.Now()); err != nil {
		return 0, err
	}
	response, err := c.aws.HTTPClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	// Reading the body lets the connection be used again. It is not logged: a refused signature's quotes the session token.
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s @connections: %s %s", method, response.Status, response.Header.Get("X-Amzn-Errortype"))
	}
	return response.StatusCode, err
}
