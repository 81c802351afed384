// Package solana reads users' records from a Solana program's accounts, through a JSON-RPC node.
package solana

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/rpc"
	"github.com/gagliardetto/solana-go/rpc/jsonrpc"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const maxReplySize = 1 << 20

// Source is a directory.Source.
type Source struct {
	client  *rpc.Client
	program solana.PublicKey
}

// New returns the directory that the program with this base58 id keeps. It does not call the node.
func New(rpcURL, programID string) (*Source, error) {
	address, err := url.Parse(strings.TrimSpace(rpcURL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("the Solana RPC address must be a URL that starts with https:// or http://")
	}
	program, err := solana.PublicKeyFromBase58(strings.TrimSpace(programID))
	if err != nil {
		return nil, errors.New("the Solana program id must be 32 bytes in base58")
	}
	// With no connection kept, nothing runs between calls or goes stale in a frozen function.
	node := &node{address, http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}}
	client := jsonrpc.NewClientWithOpts("solana-node", &jsonrpc.RPCClientOpts{HTTPClient: node})
	return &Source{client: rpc.NewWithCustomRPCClient(client), program: program}, nil
}

// Name implements directory.Source.
func (*Source) Name() string { return wire.DirectorySolana }

// Fetch implements directory.Source.
func (s *Source) Fetch(ctx context.Context, login string) (store.User, error) {
	if len(login) > solana.MaxSeedLength {
		return store.User{}, store.ErrNotFound
	}
	address, _, err := solana.FindProgramAddress([][]byte{[]byte("login="), []byte(login)}, s.program)
	if err != nil {
		return store.User{}, fmt.Errorf("finding the address of the user's account: %w", err)
	}
	// GetAccountInfo is not used, because it takes any result that lacks a value for "no such account".
	var account rpc.GetAccountInfoResult
	options := rpc.M{"encoding": solana.EncodingBase64, "commitment": rpc.CommitmentConfirmed}
	err = s.client.RPCCallForInto(ctx, &account, "getAccountInfo", []any{address, options})
	switch refusal, refused := errors.AsType[*jsonrpc.RPCError](err); {
	case refused && refusal.Code == http.StatusTooManyRequests:
		return store.User{}, directory.Busy{}
	case refused: // Its message is left out, as it may quote the access key.
		return store.User{}, fmt.Errorf("the Solana node answered with JSON-RPC error %d", refusal.Code)
	case err != nil:
		return store.User{}, fmt.Errorf("asking the Solana node: %w", err)
	case account.Context.Slot == 0:
		return store.User{}, errors.New("the Solana node's answer is not that of getAccountInfo")
	case account.Value == nil || account.Value.Owner != s.program: // Anyone can create an account by paying into it.
		return store.User{}, store.ErrNotFound
	}
	record, err := decode(account.GetBinary())
	if err != nil {
		return store.User{}, fmt.Errorf("%w: %w", directory.ErrBadRecord, err)
	}
	return directory.Check(login, record)
}

// node carries solana-go's requests. Only it knows the node's URL, which often holds an
// access key, since solana-go would quote that in every error.
type node struct {
	address *url.URL
	http.Client
}

func (n *node) Do(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL = n.address
	response, err := n.Client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The *url.Error around it quotes the URL.
	}
	if response.StatusCode == http.StatusOK {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplySize)
		return response, nil
	}
	response.Body.Close()
	if response.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return nil, directory.Busy{RetryAfter: time.Duration(seconds) * time.Second}
	}
	return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
}
