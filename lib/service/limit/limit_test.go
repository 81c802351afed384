package limit

import (
	"strconv"
	"testing"
	"time"
)

func TestBucketsAreSeparateAndRefill(t *testing.T) {
	k, now := New(2, 3), time.Unix(1000, 0)
	if !k.Allow("a", now, 3) || k.Allow("a", now, 1) || !k.Allow("b", now, 1) {
		t.Fatal("each key should get its own burst, and no more")
	}
	k.Charge("a", now, 1) // into debt
	if !k.Exhausted("a", now.Add(900*time.Millisecond)) || k.Exhausted("a", now.Add(time.Second)) {
		t.Fatal("at 2 a second, a debt of 1 should leave a token after one second")
	}
}

func TestMemoryIsBounded(t *testing.T) {
	k := New(1, 1)
	for i := range maxBuckets + 100 {
		k.Allow(strconv.Itoa(i), time.Unix(0, 0), 1)
	}
	if got := k.buckets.Len(); got != maxBuckets {
		t.Fatalf("%d buckets, want %d", got, maxBuckets)
	}
}

func TestAddress(t *testing.T) {
	for remote, want := range map[string]string{
		"192.0.2.1:4000": "192.0.2.1", "192.0.2.1": "192.0.2.1", "[::ffff:192.0.2.1]:80": "192.0.2.1",
		"[2001:db8:1:2:3:4:5:6]:80": "2001:db8:1:2::/64", "2001:db8:1:2::9": "2001:db8:1:2::/64",
	} {
		if got := Address(remote); got != want {
			t.Errorf("Address(%q) = %q, want %q", remote, got, want)
		}
	}
}
