// Package limit bounds work: by token buckets, which are kept by name in bounded memory, and by how much runs at once.
package limit

import (
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// maxBuckets bounds a Keyed at a few megabytes. The bucket unused for longest makes room.
const maxBuckets = 50_000

// Keyed gives each key a token bucket of its own. A nil *Keyed allows everything.
type Keyed struct {
	rate    rate.Limit
	burst   int
	buckets *lru.Cache[string, *rate.Limiter]
}

// New returns buckets that hold burst tokens and refill at perSecond.
func New(perSecond float64, burst int) *Keyed {
	buckets, _ := lru.New[string, *rate.Limiter](maxBuckets) // fails only for a size below 1
	return &Keyed{rate: rate.Limit(perSecond), burst: burst, buckets: buckets}
}

// Allow takes n tokens from key's bucket if it has them.
func (k *Keyed) Allow(key string, now time.Time, n int) bool {
	return k == nil || k.bucket(key).AllowN(now, n)
}

// Exhausted reports whether key's bucket is empty. With Charge, it serves work
// that is only known to count once it is done.
func (k *Keyed) Exhausted(key string, now time.Time) bool {
	return k != nil && k.bucket(key).TokensAt(now) < 1
}

// Wait returns how long it is until key's bucket has n tokens, or is full if it holds fewer.
func (k *Keyed) Wait(key string, now time.Time, n int) time.Duration {
	if k == nil {
		return 0
	}
	lacking := float64(min(n, k.burst)) - k.bucket(key).TokensAt(now)
	return time.Duration(max(lacking, 0) / float64(k.rate) * float64(time.Second))
}

// Charge takes n tokens from key's bucket, into debt if need be.
func (k *Keyed) Charge(key string, now time.Time, n int) {
	if k != nil {
		k.bucket(key).ReserveN(now, n)
	}
}

// Queue is Charge that returns how long it is until the debt is paid. If that would be more than
// longest, it takes nothing and returns longest.
func (k *Keyed) Queue(key string, now time.Time, n int, longest time.Duration) time.Duration {
	wait := k.Wait(key, now, n)
	if wait > longest {
		return longest
	}
	k.Charge(key, now, n)
	return wait
}

func (k *Keyed) bucket(key string) *rate.Limiter {
	if bucket, ok := k.buckets.Get(key); ok {
		return bucket
	}
	fresh := rate.NewLimiter(k.rate, k.burst)
	if raced, ok, _ := k.buckets.PeekOrAdd(key, fresh); ok {
		return raced
	}
	return fresh
}

// Address returns the key under which an IP address, with or without a port, is
// limited. An IPv6 address counts as its /64, since one subscriber has all of that.
func Address(remote string) string {
	addr, err := netip.ParseAddr(remote)
	if err != nil {
		withPort, err := netip.ParseAddrPort(remote)
		if err != nil {
			return remote
		}
		addr = withPort.Addr()
	}
	if addr = addr.Unmap(); addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}
