package push

import (
	"net/http"
	"sync"
	"time"
)

const (
	// tokenLife is within the 12 hours for which a token is signed. Apple asks for a new one no more than hourly.
	tokenLife = 6 * time.Hour
	// maxServices bounds the cache, since users name the services.
	maxServices = 1000
)

// tokenCache keeps one VAPID token for each push service.
type tokenCache struct {
	mu     sync.Mutex
	tokens map[string]token
}

type token struct {
	header string
	signed time.Time
}

// choose returns the token that the service has been getting, or else fresh, which it then keeps.
func (c *tokenCache) choose(service string, fresh token) token {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.tokens[service]; ok && fresh.signed.Sub(old.signed).Abs() < tokenLife {
		return old
	}
	if c.tokens == nil || len(c.tokens) >= maxServices {
		c.tokens = map[string]token{}
	}
	c.tokens[service] = fresh
	return fresh
}

// withCachedToken is a webpush.HTTPClient. The library signs a token for every push, and has no way to be given one.
type withCachedToken struct {
	client *http.Client
	cache  *tokenCache
	now    time.Time
}

func (w withCachedToken) Do(r *http.Request) (*http.Response, error) {
	chosen := w.cache.choose(r.URL.Scheme+"://"+r.URL.Host, token{r.Header.Get("Authorization"), w.now})
	r.Header.Set("Authorization", chosen.header)
	return w.client.Do(r)
}
