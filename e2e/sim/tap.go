package sim

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// tap keeps every block that an honest device sends, whether or not it arrives.
type tap struct {
	mu sync.Mutex
	// senders has the device that first sent each block, by the block's base64.
	senders map[string]string
	// expiries has the time that was first signed into each message, by its id. It is 0 for one with no timer.
	expiries map[string]uint64
	// keys are all that each user ever held, newest first.
	keys map[string][]ed25519.PrivateKey
	// forgeries has the keys that the writer of each forged message had, by the message's name.
	forgeries map[string][]ed25519.PrivateKey
}

func newTap() *tap {
	return &tap{
		senders: map[string]string{}, expiries: map[string]uint64{},
		keys: map[string][]ed25519.PrivateKey{}, forgeries: map[string][]ed25519.PrivateKey{},
	}
}

func (t *tap) addKey(login string, key ed25519.PrivateKey) {
	t.keys[login] = slices.Insert(t.keys[login], 0, key)
}

func (t *tap) addForgery(name string, keys []ed25519.PrivateKey) { t.forgeries[name] = keys }

// hear takes a request's JSON, in which any long string may be a block.
func (t *tap) hear(device string, request []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text := range bytes.SplitSeq(request, []byte(`"`)) {
		if len(text) <= 120 || t.senders[string(text)] != "" {
			continue
		}
		t.senders[string(text)] = device
		if b := parseBlock(string(text)); b != nil && b.Type.IsMessage() {
			if _, known := t.expiries[b.BaseKey()]; !known {
				t.expiries[b.BaseKey()] = b.ExpiresAtMs
			}
		}
	}
}

// expiryOf returns the zero time for a message that has no timer, or that no honest device has sent.
func (t *tap) expiryOf(id string) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiries[id] == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(t.expiries[id]))
}

// check wants every body to open with a key of its reader's, no forgery signed with a key that its writer
// lacked, and one expiry in all versions of a message.
func (t *tap) check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text, device := range t.senders {
		b := parseBlock(text)
		if b == nil || !b.Type.IsMessage() || len(b.Body) == 0 {
			continue
		}
		if b.ExpiresAtMs != t.expiries[b.BaseKey()] {
			return fmt.Errorf("mistimed: %s gave a version of %s another expiry", device, b.Key())
		}
		reader := b.To
		if b.Type.IsOutgoing() {
			reader = b.From
		}
		plaintext, opened := t.open(b, reader)
		if !opened {
			return fmt.Errorf("leaked: %s sealed %s to a key that %s never held", device, b.Key(), reader)
		}
		name := nameIn(plaintext)
		signedIt := func(key ed25519.PrivateKey) bool { return b.Verify(public(key)) }
		if keys, forged := t.forgeries[name]; forged && !slices.ContainsFunc(keys, signedIt) {
			return fmt.Errorf("laundered: %s signed %s, which its user never wrote, with a newer key", device, name)
		}
	}
	return nil
}

func (t *tap) open(b *envelope.Signed, reader string) (plaintext string, opened bool) {
	login, _ := envelope.SplitUser(strings.ToLower(reader))
	for _, key := range t.keys[login] {
		if plaintext, err := e2ee.Open(key, b.Key(), b.RevisionTimeMs, b.Body); err == nil {
			return plaintext, true
		}
	}
	return "", false
}
