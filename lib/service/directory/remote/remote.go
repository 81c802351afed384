// Package remote reads users' records from another server: a group's directory, or the host in an address.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// checkedFor is how long a server's description of itself is relied on.
const checkedFor = time.Minute

// Source is a directory.Source. It first asks over the server's WebSocket, the one address that is always known.
type Source struct {
	url    string
	client *http.Client
	// self is this server's URL if the other one is its directory. Otherwise host is the one that the other must be.
	self, host string
	// checkedMs is when the server last described itself as expected, with its HTTP routes at the same address.
	checkedMs atomic.Int64
}

// New returns the directory that the server at serverURL keeps, for the server at self. It does not call it.
// The operator chose that address, so it may be a private one.
func New(serverURL, self string) (*Source, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return NewVia(&http.Client{Transport: transport}, serverURL, self)
}

// NewVia is New with the client that reaches the directory.
func NewVia(client *http.Client, serverURL, self string) (*Source, error) {
	url, err := wire.TypedServerURL(serverURL)
	if err != nil {
		return nil, err
	}
	if wire.SameServer(url, self) {
		return nil, directory.Loop{Self: self, Directory: url}
	}
	return &Source{url: url, self: self, client: client}, nil
}

// Hosts returns a directory.Config's Foreign. Strangers name the hosts, so client must be a guard.Client.
func Hosts(client *http.Client) func(host string) directory.Source {
	return func(host string) directory.Source {
		url, _ := wire.TypedServerURL(host) // Every valid host spells a URL.
		return &Source{url: url, host: host, client: client}
	}
}

// Name implements directory.Source.
func (s *Source) Name() string { return s.url }

// Fetch implements directory.Source.
func (s *Source) Fetch(ctx context.Context, name string) (store.User, error) {
	login, _ := envelope.SplitUser(name)
	record, err := s.getUser(ctx, login)
	switch refusal, refused := errors.AsType[*wire.Error](err); {
	case refused && refusal.Status == http.StatusTooManyRequests:
		return store.User{}, directory.Busy{RetryAfter: refusal.RetryAfter()}
	case refused:
		return store.User{}, fmt.Errorf("%s answered %d %.40q", s.url, refusal.Status, refusal.Code)
	case err != nil:
		return store.User{}, cmp.Or(ctx.Err(), err) // When ctx ends, the socket may say only that it was closed.
	}
	user, err := directory.Check(login, record)
	if err == nil && s.host != "" {
		user.Login += "@" + s.host
		if len(user.AccessServers) == 0 {
			user.AccessServers = []string{s.url}
		}
	}
	return user, err
}

// foundUser is wire.FoundUser, but a reply that lacks Exists does not pass for "no such user".
type foundUser struct {
	Exists *bool `json:"exists"`
	wire.User
}

func (s *Source) getUser(ctx context.Context, login string) (wire.User, error) {
	found, err := s.ask(ctx, wire.Login{Login: login})
	switch {
	case err != nil:
		return wire.User{}, err
	case found.Exists == nil:
		return wire.User{}, errors.New("the server's answer is not that of GetUser")
	case !*found.Exists:
		return wire.User{}, store.ErrNotFound
	}
	return found.User, nil
}

// ask uses /rpc while it may, because a server takes few new WebSockets from one address,
// and a user who moves here brings many contacts at once.
func (s *Source) ask(ctx context.Context, request wire.Login) (foundUser, error) {
	if checked := s.checkedMs.Load(); time.Since(time.UnixMilli(checked)).Abs() < checkedFor {
		found, err := s.askByHTTP(ctx, request)
		refusal, refused := errors.AsType[*wire.Error](err)
		if err == nil || refused && refusal.Code != wsclient.CodeHTTPError {
			return found, err
		}
		s.checkedMs.Store(0) // A proxy may pass only the WebSocket.
	}
	return s.askBySocket(ctx, request)
}

// askBySocket first checks that the server is the one that it is taken for.
func (s *Source) askBySocket(ctx context.Context, request wire.Login) (found foundUser, _ error) {
	conn, err := wsclient.Dial(ctx, s.url, wsclient.Options{HTTPClient: s.client, MaxFrameSize: wire.MaxFrameSize})
	if err != nil {
		return found, err
	}
	defer conn.Close()
	var info wire.ServerInfo
	if err := conn.Call(ctx, wire.OpGetServerInfo, wire.Empty{}, &info); err != nil {
		return found, err
	}
	if s.host == "" && info.Directory != "" && wire.SameServer(info.Directory, s.self) {
		return found, directory.Loop{Self: s.self, Directory: s.url}
	}
	if s.host != "" && !strings.EqualFold(info.AddressHost, s.host) { // Otherwise a second DNS name would get round a block.
		return found, fmt.Errorf("%w: the server at %s gives its address host as %.60q", store.ErrNotFound, s.host, info.AddressHost)
	}
	if info.HTTPURL == wire.HTTPURL(s.url) { // No other address is called on a server's word.
		s.checkedMs.Store(time.Now().UnixMilli())
	}
	err = conn.Call(ctx, wire.OpGetUser, request, &found)
	return found, err
}

func (s *Source) askByHTTP(ctx context.Context, request wire.Login) (found foundUser, _ error) {
	body, err := json.Marshal(wire.Request{Op: wire.OpGetUser, RequestID: "1", Payload: request})
	if err != nil {
		return found, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, wire.HTTPURL(s.url)+"/rpc", bytes.NewReader(body))
	if err != nil {
		return found, err
	}
	post.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(post)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return found, wsclient.HTTPRefusal(response)
	}
	var reply struct{ Payload foundUser }
	err = json.NewDecoder(io.LimitReader(response.Body, wire.MaxFrameSize)).Decode(&reply)
	return reply.Payload, err
}
