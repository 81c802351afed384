// Package remote reads users' records from another server, for groups that have no chain.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Source is a directory.Source. It asks over the server's WebSocket, the one address that
// is always known. The operator chose that address, so it may be a private one.
type Source struct {
	url    string
	client *http.Client
}

// New returns the directory that the server at serverURL keeps. It does not call the server.
func New(serverURL string) (*Source, error) {
	url, err := wire.TypedServerURL(serverURL)
	if err != nil {
		return nil, err
	}
	return &Source{url: url, client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}}, nil
}

// Name implements directory.Source.
func (s *Source) Name() string { return s.url }

// Fetch implements directory.Source.
func (s *Source) Fetch(ctx context.Context, login string) (store.User, error) {
	reply, err := s.getUser(ctx, login)
	switch {
	case err != nil:
		// When ctx ends, the socket may say only that it was closed.
		return store.User{}, cmp.Or(ctx.Err(), err)
	case reply.Status == http.StatusTooManyRequests:
		return store.User{}, directory.Busy{}
	case reply.Status != http.StatusOK:
		return store.User{}, fmt.Errorf("the directory server answered %d %.40q", reply.Status, reply.Error)
	}
	var found struct {
		Exists *bool `json:"exists"` // a reply that lacks it must not pass for "no such user"
		wire.User
	}
	switch err := json.Unmarshal(reply.Payload, &found); {
	case err != nil || found.Exists == nil:
		return store.User{}, errors.New("the directory server's answer is not that of GetUser")
	case !*found.Exists:
		return store.User{}, store.ErrNotFound
	}
	return directory.Check(login, found.User)
}

func (s *Source) getUser(ctx context.Context, login string) (reply wire.Frame, err error) {
	conn, response, err := websocket.Dial(ctx, s.url, &websocket.DialOptions{HTTPClient: s.client}) //nolint:bodyclose // Dial owns the body
	if err != nil {
		if response != nil && response.StatusCode == http.StatusTooManyRequests {
			err = directory.Busy{}
		}
		return reply, err
	}
	defer func() { _ = conn.CloseNow() }() // a closing handshake could outlast ctx
	conn.SetReadLimit(wire.MaxFrameSize)
	if err := wsjson.Write(ctx, conn, wire.Request{Op: wire.OpGetUser, RequestID: "1", Payload: wire.Login{Login: login}}); err != nil {
		return reply, err
	}
	err = wsjson.Read(ctx, conn, &reply)
	return reply, err
}
