// Package pushtest is a Web Push service on loopback, for tests. It plays the browser too:
// it checks each request's VAPID signature (RFC 8292) and decrypts its body (RFC 8291).
package pushtest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Silence is the Answer of a service that takes a request and never replies.
const Silence = -1

var encoding = base64.RawURLEncoding

// Service hands out subscriptions. A request that it cannot verify or decrypt fails the test.
type Service struct {
	URL string

	t       testing.TB
	mux     *http.ServeMux
	stopped chan struct{}
}

// Start returns a service that stops when the test ends.
func Start(t testing.TB) *Service {
	s := &Service{t: t, mux: http.NewServeMux(), stopped: make(chan struct{})}
	server := httptest.NewServer(s.mux)
	s.URL = server.URL
	t.Cleanup(func() {
		close(s.stopped)
		server.Close()
	})
	return s
}

// Device is one subscription, and what it has received.
type Device struct {
	Subscription store.Subscription

	service *Service
	key     *ecdh.PrivateKey
	auth    []byte

	mu       sync.Mutex
	status   int
	attempts int
	notices  []wire.PushNotice
	sender   Sender
	ttl      string
}

// Sender is whom a push came from, by its VAPID header.
type Sender struct{ PublicKey, Subject string }

// Subscribe returns a new device.
func (s *Service) Subscribe() *Device {
	key, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		s.t.Fatal(err)
	}
	d := &Device{service: s, key: key, auth: []byte(rand.Text()[:16]), status: http.StatusCreated}
	path := "/push/" + rand.Text()
	d.Subscription = store.Subscription{
		Endpoint: s.URL + path,
		P256dh:   encoding.EncodeToString(key.PublicKey().Bytes()),
		Auth:     encoding.EncodeToString(d.auth),
	}
	s.mux.HandleFunc("POST "+path, d.serve)
	return d
}

// Token returns the payload of the UpsertPushToken that registers the device.
func (d *Device) Token() wire.PushToken {
	return wire.PushToken{Endpoint: d.Subscription.Endpoint, P256dhKey: d.Subscription.P256dh, AuthKey: d.Subscription.Auth}
}

// Answer sets the HTTP status, or Silence, that pushes get from now on. It starts as 201.
func (d *Device) Answer(status int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status = status
}

// Notices returns the pushes that were answered with 201, in order.
func (d *Device) Notices() []wire.PushNotice {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.notices)
}

// Attempts returns how many pushes came, whatever their answer.
func (d *Device) Attempts() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.attempts
}

// Sender returns who sent the latest push.
func (d *Device) Sender() Sender {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sender
}

// TTL returns the seconds for which the service was to hold the latest push.
func (d *Device) TTL() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ttl
}

func (d *Device) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the sender was stopped
	}
	sender, senderErr := d.service.verify(r.Header)
	notice, noticeErr := d.decrypt(body)
	if err := errors.Join(senderErr, noticeErr); err != nil {
		d.service.t.Errorf("pushtest: %v", err)
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	d.mu.Lock()
	status := d.status
	d.attempts++
	d.sender, d.ttl = sender, r.Header.Get("TTL")
	if status == http.StatusCreated {
		d.notices = append(d.notices, notice)
	}
	d.mu.Unlock()
	if status != Silence {
		w.WriteHeader(status)
		return
	}
	select {
	case <-r.Context().Done():
	case <-d.service.stopped:
	}
}

func (s *Service) verify(header http.Header) (Sender, error) {
	if header.Get("TTL") == "" || header.Get("Content-Encoding") != "aes128gcm" {
		return Sender{}, errors.New("a push needs a TTL and the encoding aes128gcm")
	}
	token, publicKey, _ := strings.Cut(strings.TrimPrefix(header.Get("Authorization"), "vapid t="), ", k=")
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) {
		point, err := encoding.DecodeString(publicKey)
		if err != nil {
			return nil, err
		}
		return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
	}, jwt.WithValidMethods([]string{"ES256"}), jwt.WithAudience(s.URL), jwt.WithExpirationRequired())
	return Sender{PublicKey: publicKey, Subject: claims.Subject}, err
}

// decrypt reads salt (16) | record size (4) | key length (1) | sender's key (65) | one record.
func (d *Device) decrypt(body []byte) (notice wire.PushNotice, err error) {
	if len(body) < 86 || body[20] != 65 {
		return notice, errors.New("the body has no aes128gcm header")
	}
	salt, point, record := body[:16], body[21:86], body[86:]
	senderKey, err := ecdh.P256().NewPublicKey(point)
	if err != nil {
		return notice, err
	}
	shared, err := d.key.ECDH(senderKey)
	if err != nil {
		return notice, err
	}
	// None of these can fail with the lengths given.
	secret, _ := hkdf.Key(sha256.New, shared, d.auth, "WebPush: info\x00"+string(d.key.PublicKey().Bytes())+string(point), 32)
	key, _ := hkdf.Key(sha256.New, secret, salt, "Content-Encoding: aes128gcm\x00", 16)
	nonce, _ := hkdf.Key(sha256.New, secret, salt, "Content-Encoding: nonce\x00", 12)
	block, _ := aes.NewCipher(key)
	gcm, _ := cipher.NewGCM(block)
	padded, err := gcm.Open(nil, nonce, record, nil)
	if err != nil {
		return notice, err
	}
	payload, last := bytes.CutSuffix(bytes.TrimRight(padded, "\x00"), []byte{2})
	if !last {
		return notice, errors.New("the record lacks the last record's delimiter")
	}
	err = json.Unmarshal(payload, &notice)
	return notice, err
}
