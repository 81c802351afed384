// Package remote reads users' records from another server: a group's directory, or the host in an address.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// Source is a directory.Source. It asks over the server's WebSocket, the one address that is always known.
type Source struct {
	url    string
	client *http.Client
	// self is this server's URL if the other one is its directory. Otherwise host is the one that the other must be.
	self, host string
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

func (s *Source) getUser(ctx context.Context, login string) (wire.User, error) {
	conn, err := wsclient.Dial(ctx, s.url, wsclient.Options{HTTPClient: s.client, MaxFrameSize: wire.MaxFrameSize})
	if err != nil {
		return wire.User{}, err
	}
	defer conn.Close()
	var info wire.ServerInfo
	switch err := conn.Call(ctx, wire.OpGetServerInfo, wire.Empty{}, &info); {
	case err != nil:
		return wire.User{}, err
	case s.host == "" && info.Directory != "" && wire.SameServer(info.Directory, s.self):
		return wire.User{}, directory.Loop{Self: s.self, Directory: s.url}
	case s.host != "" && !strings.EqualFold(info.AddressHost, s.host): // Otherwise a second DNS name would get round a block.
		return wire.User{}, fmt.Errorf("%w: the server at %s gives its address host as %.60q", store.ErrNotFound, s.host, info.AddressHost)
	}
	var found struct {
		Exists *bool `json:"exists"` // A reply that lacks it must not pass for "no such user".
		wire.User
	}
	switch err := conn.Call(ctx, wire.OpGetUser, wire.Login{Login: login}, &found); {
	case err != nil:
		return wire.User{}, err
	case found.Exists == nil:
		return wire.User{}, errors.New("the server's answer is not that of GetUser")
	case !*found.Exists:
		return wire.User{}, store.ErrNotFound
	}
	return found.User, nil
}
