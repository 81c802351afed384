// Package solana keeps users' records in a Solana program's accounts, through a JSON-RPC node.
// A [Source] reads them. A [Payer] changes them by means of the program in infra/program.
package solana

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/rpc"
	"github.com/gagliardetto/solana-go/rpc/jsonrpc"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	maxReplySize = 1 << 20
	// pollEvery is about the time between two blocks.
	pollEvery = 400 * time.Millisecond
	// longestLag is how long after a transaction a node may still be without it.
	longestLag = time.Minute
	// codeBehind is the JSON-RPC error of a node that has not reached minContextSlot.
	codeBehind = -32016
)

// Source is a directory.Source.
type Source struct {
	client  *rpc.Client
	program solana.PublicKey

	mu     sync.Mutex
	latest landing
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
	address, err := s.userAddress(login)
	if err != nil {
		return store.User{}, err
	}
	data, err := s.read(ctx, address)
	if err != nil {
		return store.User{}, err
	}
	return parseRecord(login, data)
}

// userAddress cuts a long login in two, since a seed has at most 32 bytes. Seeds are hashed end to end, so
// that changes no address.
func (s *Source) userAddress(login string) (solana.PublicKey, error) {
	lower := []byte(strings.ToLower(login))
	cut := min(len(lower), solana.MaxSeedLength)
	address, _, err := solana.FindProgramAddress([][]byte{[]byte("login="), lower[:cut], lower[cut:]}, s.program)
	if err != nil {
		return address, fmt.Errorf("finding the address of the user's account: %w", err)
	}
	return address, nil
}

// read returns the data of one of the program's accounts, or store.ErrNotFound.
func (s *Source) read(ctx context.Context, address solana.PublicKey) ([]byte, error) {
	// GetAccountInfo is not used, because it takes any result that lacks a value for "no such account".
	var account rpc.GetAccountInfoResult
	options := s.options(rpc.M{"encoding": solana.EncodingBase64, "commitment": rpc.CommitmentConfirmed})
	if err := s.call(ctx, &account, "getAccountInfo", address, options); err != nil {
		return nil, err
	}
	if account.Context.Slot == 0 {
		return nil, errors.New("the Solana node's answer is not that of getAccountInfo")
	}
	if account.Value == nil || account.Value.Owner != s.program { // Anyone can create an account by paying into it.
		return nil, store.ErrNotFound
	}
	return account.GetBinary(), nil
}

// landing is when a transaction of this process was confirmed.
type landing struct {
	slot uint64
	at   time.Time
}

func (s *Source) noteLanding(slot uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot > s.latest.slot || time.Since(s.latest.at) > longestLag {
		s.latest = landing{slot, time.Now()}
	}
}

// options adds that only a node which has seen this process's transactions may answer. One URL often
// stands for many nodes.
func (s *Source) options(options rpc.M) rpc.M {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.latest.at) < longestLag {
		options["minContextSlot"] = s.latest.slot
	}
	return options
}

// nodeError is a node's refusal. The node's own message is left out, as it may quote the access key.
type nodeError struct {
	code int
	data any
}

func (e nodeError) Error() string {
	return fmt.Sprintf("the Solana node answered with JSON-RPC error %d", e.code)
}

// call asks the node, and waits for one that is behind.
func (s *Source) call(ctx context.Context, result any, method string, params ...any) error {
	for {
		err := s.client.RPCCallForInto(ctx, result, method, params)
		if err == nil {
			return nil
		}
		refusal, refused := errors.AsType[*jsonrpc.RPCError](err)
		if !refused {
			return fmt.Errorf("asking the Solana node: %w", err)
		}
		if refusal.Code == http.StatusTooManyRequests {
			return directory.Busy{}
		}
		if refusal.Code != codeBehind || sleep(ctx, pollEvery) != nil {
			return nodeError{refusal.Code, refusal.Data}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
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
