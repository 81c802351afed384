package federation

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Blobs opens the files that go to peers.
type Blobs interface {
	Open(ctx context.Context, hash envelope.Hash) (io.ReadCloser, error)
}

// Pool is the Peers that dials real servers. It keeps one connection for each lane while that is in use.
type Pool struct {
	client *http.Client
	blobs  Blobs

	mu       sync.Mutex
	links    map[store.Lane]*link // nil once closed
	watchers sync.WaitGroup
}

// NewPool returns a pool that makes every request with client, which should be a guard.Client.
func NewPool(client *http.Client, blobs Blobs) *Pool {
	return &Pool{client: client, blobs: blobs, links: map[store.Lane]*link{}}
}

// Link implements Peers.
func (p *Pool) Link(ctx context.Context, lane store.Lane) (Link, error) {
	p.mu.Lock()
	l := p.links[lane]
	p.mu.Unlock()
	if l != nil && l.keep() {
		return l, nil
	}
	l, err := dial(ctx, p, lane.Peer())
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links == nil {
		l.hangUp()
		return nil, errors.New("the server is stopping")
	}
	p.links[lane] = l
	p.watchers.Go(func() {
		<-l.conn.Done()
		l.hangUp()
		p.forget(lane, l)
	})
	return l, nil
}

func (p *Pool) forget(lane store.Lane, l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[lane] == l {
		delete(p.links, lane)
	}
}

// Close ends every connection, and the pool's goroutines.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, l := range p.links {
		l.hangUp()
	}
	p.links = nil
	p.mu.Unlock()
	p.watchers.Wait()
	p.client.CloseIdleConnections()
}
