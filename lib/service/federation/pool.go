package federation

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Blobs opens the files that go to peers.
type Blobs interface {
	Open(ctx context.Context, hash envelope.Hash) (io.ReadCloser, error)
}

// Pool is the Peers that dials real servers. It keeps one connection to each while that is in use.
type Pool struct {
	client *http.Client
	blobs  Blobs

	mu      sync.Mutex
	links   map[string]*link // nil once closed
	readers sync.WaitGroup
}

// NewPool returns a pool that makes every request with client, which should be a guard.Client.
func NewPool(client *http.Client, blobs Blobs) *Pool {
	return &Pool{client: client, blobs: blobs, links: map[string]*link{}}
}

// Link implements Peers. Calls for one URL must not overlap, as those of a lane do not.
func (p *Pool) Link(ctx context.Context, url string) (Link, error) {
	p.mu.Lock()
	l := p.links[url]
	p.mu.Unlock()
	if l != nil && l.keep() {
		return l, nil
	}
	l, err := dial(ctx, p, url)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links == nil {
		l.hangUp()
		return nil, errors.New("the server is stopping")
	}
	p.links[url] = l
	p.readers.Go(func() {
		l.readReplies()
		p.forget(l)
	})
	return l, nil
}

func (p *Pool) forget(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[l.url] == l {
		delete(p.links, l.url)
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
	p.readers.Wait()
	p.client.CloseIdleConnections()
}
