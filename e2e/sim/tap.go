package sim

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// tap keeps every block that an honest device sends, whether or not it arrives.
type tap struct {
	mu sync.Mutex
	// senders has the device that first sent each block, by the block's base64.
	senders map[string]string
	// keys are all that each user ever held, newest first.
	keys map[string][]ed25519.PrivateKey
	// forgeries has the keys that the writer of each forged message had, by the message's name.
	forgeries map[string][]ed25519.PrivateKey
}

func newTap() *tap {
	return &tap{senders: map[string]string{}, keys: map[string][]ed25519.PrivateKey{}, forgeries: map[string][]ed25519.PrivateKey{}}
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
		if len(text) > 120 && t.senders[string(text)] == "" {
			t.senders[string(text)] = device
		}
	}
}

// check wants every body to open with a key of its reader's, and no forgery signed with a key that its writer lacked.
func (t *tap) check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text, device := range t.senders {
		raw, _ := base64.StdEncoding.DecodeString(text) // Parse refuses what is no block.
		b, err := envelope.Parse(raw)
		if err != nil || !b.Type.IsMessage() || len(b.Body) == 0 {
			continue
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

// tapped is a device's transport.
type tapped struct {
	http.RoundTripper
	tap    *tap
	device string
}

func (t tapped) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/rpc" {
		request, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		t.tap.hear(t.device, request)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(request))
	}
	response, err := t.RoundTripper.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		response.Body = &tappedSocket{ReadWriteCloser: response.Body.(io.ReadWriteCloser), tapped: t}
	}
	return response, err
}

// tappedSocket reads the frames that a client writes to a WebSocket (RFC 6455, section 5.2).
type tappedSocket struct {
	io.ReadWriteCloser
	tapped
	written, request []byte
}

func (s *tappedSocket) Write(p []byte) (int, error) {
	for s.written = append(s.written, p...); s.takeFrame(); {
	}
	return s.ReadWriteCloser.Write(p)
}

// takeFrame reports false if no whole frame is left. A client's frames are masked, and the SDK's are under 64 KiB.
func (s *tappedSocket) takeFrame() bool {
	const final, longForm, maskSize = 0x80, 126, 4
	if len(s.written) < 2+maskSize {
		return false
	}
	size, start := int(s.written[1]&0x7f), 2+maskSize
	if size == longForm {
		size, start = int(binary.BigEndian.Uint16(s.written[2:])), 4+maskSize
	}
	if len(s.written) < start+size {
		return false
	}
	mask := s.written[start-maskSize : start]
	for i, masked := range s.written[start : start+size] {
		s.request = append(s.request, masked^mask[i%maskSize])
	}
	if s.written[0]&final != 0 {
		s.tap.hear(s.device, s.request)
		s.request = s.request[:0]
	}
	s.written = s.written[start+size:]
	return true
}
