// Package solanatest is a Solana JSON-RPC node for what the local chain cannot show: accounts that our program
// would never write, and a node that is down or busy.
package solanatest

import (
	"crypto/ed25519"
	"encoding/binary"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// Program is the made-up id of the program that owns the users' accounts.
const Program = "A4EhtzPrshoWnJ5cJEWFy6ZfWfbtjbXLecD4Zy5CAPJj"

// Node answers getAccountInfo as a real node does.
type Node struct {
	URL, Program string

	t          testing.TB
	mu         sync.Mutex
	accounts   map[string]account
	calls      int
	down, busy bool
}

type account struct {
	owner string
	data  []byte
}

// Start returns a node with no accounts, which stops when the test ends.
func Start(t testing.TB) *Node {
	n := &Node{Program: Program, t: t, accounts: map[string]account{}}
	server := httptest.NewServer(http.HandlerFunc(n.serve))
	t.Cleanup(server.Close)
	n.URL = server.URL
	return n
}

// Record returns a user's account data in format 2.
func Record(login string, key ed25519.PublicKey, accessServers ...string) []byte {
	le := binary.LittleEndian
	data := append(append(le.AppendUint32(nil, 2), byte(len(login))), login...)
	data = le.AppendUint32(append(le.AppendUint64(data, 7), key...), 1)
	data = append(data, byte(len(accessServers)))
	for _, server := range accessServers {
		data = append(append(data, byte(len(server))), server...)
	}
	return data
}

// Address returns the address of a login's account.
func (n *Node) Address(login string) string {
	seeds := [][]byte{[]byte("login="), []byte(strings.ToLower(login))}
	address, _, err := solana.FindProgramAddress(seeds, solana.MustPublicKeyFromBase58(Program))
	if err != nil {
		n.t.Errorf("solanatest: %s can have no account: %v", login, err)
	}
	return address.String()
}

// Add registers a user, or replaces their record.
func (n *Node) Add(login string, key ed25519.PublicKey, accessServers ...string) {
	spare := make([]byte, 64) // programs allocate room to grow
	n.SetAccount(n.Address(login), Program, append(Record(login, key, accessServers...), spare...))
}

// NewUser adds a user with a new login and key.
func (n *Node) NewUser(name string, accessServers ...string) probe.User {
	u := probe.NewUser(name + "-")
	n.Add(u.Login, u.Key.Public(), accessServers...)
	return u
}

// Flags returns the flags with which a server reads this node.
func (n *Node) Flags(more ...string) []string {
	return append([]string{"--solana-rpc=" + n.URL, "--solana-program=" + n.Program}, more...)
}

// SetAccount puts any account at an address.
func (n *Node) SetAccount(address, owner string, data []byte) {
	n.locked(func() { n.accounts[address] = account{owner, data} })
}

// Remove closes a user's account.
func (n *Node) Remove(login string) { n.locked(func() { delete(n.accounts, n.Address(login)) }) }

// SetDown makes the node answer 503, or stop doing so.
func (n *Node) SetDown(down bool) { n.locked(func() { n.down = down }) }

// SetBusy makes the node answer 429 with a Retry-After of two seconds, or stop doing so.
func (n *Node) SetBusy(busy bool) { n.locked(func() { n.busy = busy }) }

// Calls returns how many requests the node has had.
func (n *Node) Calls() (calls int) {
	n.locked(func() { calls = n.calls })
	return calls
}

func (n *Node) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

type object = map[string]any

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params []any
	}
	err := json.NewDecoder(r.Body).Decode(&request)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.calls++
	reply := object{"jsonrpc": "2.0", "id": request.ID}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case n.down:
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		return
	case n.busy:
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
		reply["error"] = object{"code": 429, "message": "Too many requests"}
	case err != nil || request.Method != "getAccountInfo" || len(request.Params) == 0:
		reply["error"] = object{"code": -32600, "message": "Invalid request"}
	default:
		address, _ := request.Params[0].(string)
		reply["result"] = object{"context": object{"slot": n.calls}, "value": n.value(address)}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// value returns nil, which is JSON's null, for an address with no account.
func (n *Node) value(address string) object {
	a, ok := n.accounts[address]
	if !ok {
		return nil
	}
	return object{
		"data": []any{a.data, "base64"}, "owner": a.owner, "space": len(a.data),
		"executable": false, "lamports": 1_500_000, "rentEpoch": uint64(math.MaxUint64),
	}
}
