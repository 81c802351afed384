// Package sockets is the single binary's WebSocket side: it accepts connections,
// hands their requests to the core, and writes to each without holding up the others.
package sockets

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	maxPerAddress  = 256
	maxConnections = 50_000
	maxAgentLength = 200
	stopGrace      = 2 * time.Second
)

// Handler answers requests, and keeps none of a request's bytes once it has returned. A *core.Core is one.
type Handler interface {
	Handle(ctx context.Context, from core.Caller, request []byte, reply func(status int, frame []byte))
	SendMissed(ctx context.Context, connID string, span store.Span) error
}

// Hub holds every open connection. It is a core.Sockets.
type Hub struct {
	table   *conntable.Table
	limited bool

	mu         sync.RWMutex
	sockets    map[string]*socket
	perAddress map[string]int
	lastID     uint64
	stopping   bool

	runners    *runners
	requests   sync.WaitGroup
	goroutines sync.WaitGroup
}

// NewHub returns a hub that records its connections in table. If limited, it bounds their number.
func NewHub(table *conntable.Table, limited bool) *Hub {
	return &Hub{table: table, limited: limited, runners: new(runners), sockets: map[string]*socket{}, perAddress: map[string]int{}}
}

// Endpoint returns the handler of /ws. It takes the client's address from the request's RemoteAddr.
func (h *Hub) Endpoint(handler Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address := limit.Address(r.RemoteAddr)
		if refusal := h.admit(address); refusal != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(refusal.Status)
			_, _ = w.Write(core.Refusal(refusal))
			return
		}
		s, err := accept(w, r, handler, h.runners)
		if err != nil { // which it has answered
			h.leave(address)
			return
		}
		agent := r.UserAgent()
		h.register(s, r.RemoteAddr, agent[:min(len(agent), maxAgentLength)])
		// Returning frees the request and the HTTP server's buffers for the life of the connection.
		go func() {
			defer h.leave(address)
			h.readRequests(s)
			h.unregister(s)
		}()
	})
}

var errStopping = wire.Refuse(wire.CodeUnavailable, "the server is stopping or full; try again")

func (h *Hub) admit(address string) *wire.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.stopping || h.limited && len(h.sockets) >= maxConnections:
		return errStopping
	case h.limited && h.perAddress[address] >= maxPerAddress:
		return wire.RateLimited(10*time.Second, "one address may have %d connections", maxPerAddress)
	}
	h.perAddress[address]++
	h.goroutines.Add(1)
	return nil
}

func (h *Hub) leave(address string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.perAddress[address]--; h.perAddress[address] == 0 {
		delete(h.perAddress, address)
	}
	h.goroutines.Done()
}

func (h *Hub) register(s *socket, address, agent string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	s.id = strconv.FormatUint(h.lastID, 10)
	h.sockets[s.id] = s
	h.table.Add(s.id, address, agent)
	if h.stopping {
		s.drop()
	}
}

func (h *Hub) unregister(s *socket) {
	h.mu.Lock()
	delete(h.sockets, s.id)
	h.mu.Unlock()
	_ = h.table.Remove(context.Background(), s.id) // never fails
	s.end()
}

// beginRequest reports false once the hub is stopping.
func (h *Hub) beginRequest() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if !h.stopping {
		h.requests.Add(1)
	}
	return !h.stopping
}

func (h *Hub) socket(id string) *socket {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.sockets[id]
}

// Count returns the number of open connections.
func (h *Hub) Count() int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.sockets)
}

// Alive reports whether a connection is open.
func (h *Hub) Alive(_ context.Context, connID string) (bool, error) {
	return h.socket(connID) != nil, nil
}

// Post implements core.Sockets.
func (h *Hub) Post(_ context.Context, posts []core.Post) (gone []string) {
	for _, p := range posts {
		if s := h.socket(p.ConnID); s == nil || !s.deliver(p) {
			gone = append(gone, p.ConnID)
		}
	}
	return gone
}

// Send implements core.Sockets.
func (h *Hub) Send(_ context.Context, connID string, frames [][]byte) error {
	if s := h.socket(connID); s == nil || !s.send(frames) {
		return store.ErrGone
	}
	return nil
}

// Close implements core.Sockets.
func (h *Hub) Close(_ context.Context, connID string) error {
	if s := h.socket(connID); s != nil {
		s.close()
	}
	return nil
}

// Stop takes no more requests, gives those under way a moment to be answered,
// closes every connection, and returns once the core is no longer in use.
func (h *Hub) Stop() {
	h.mu.Lock()
	h.stopping = true
	h.mu.Unlock()
	h.waitOrDrop(&h.requests)
	h.each((*socket).close)
	h.waitOrDrop(&h.goroutines)
	h.runners.stop()
}

// waitOrDrop waits for group, and cuts the connections off if they make it take long.
func (h *Hub) waitOrDrop(group *sync.WaitGroup) {
	cutOff := time.AfterFunc(stopGrace, func() { h.each((*socket).drop) })
	defer cutOff.Stop()
	group.Wait()
}

func (h *Hub) each(do func(*socket)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, s := range h.sockets {
		do(s)
	}
}
