package core

import (
	"context"
	"crypto/ecdh"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	maxEndpointLength = 2048
	pushAuthSize      = 16
)

func (c *Core) upsertPushToken(ctx context.Context, call *call, p *wire.PushToken) (any, error) {
	id, err := c.ownSession(ctx, call, p.SessionID)
	if err != nil {
		return nil, err
	}
	subscription, err := parseSubscription(p)
	if err != nil {
		return nil, err
	}
	err = c.deps.Store.UpdateSession(ctx, id, func(s *store.Session) { s.Push = subscription })
	// A session has one subscription, so its id serves as the token's.
	saved := wire.PushTokenSaved{TokenID: id.String(), UpdatedAtMs: c.deps.Now().UnixMilli()}
	return saved, refuseIf(err, store.ErrNotFound, errNoSession)
}

// parseSubscription refuses now what could only fail unseen when a push is due.
func parseSubscription(p *wire.PushToken) (*store.Subscription, error) {
	endpoint := strings.TrimSpace(p.Endpoint)
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || len(endpoint) > maxEndpointLength {
		return nil, wire.Refuse(wire.CodeBadFields, "endpoint must be an https URL of at most %d bytes", maxEndpointLength)
	}
	key, auth := decodePushKey(p.P256dhKey), decodePushKey(p.AuthKey)
	if _, err := ecdh.P256().NewPublicKey(key); err != nil {
		return nil, wire.Refuse(wire.CodeBadFields, "p256dhKey must be an uncompressed P-256 point in base64")
	}
	if len(auth) != pushAuthSize {
		return nil, wire.Refuse(wire.CodeBadFields, "authKey must be %d bytes in base64", pushAuthSize)
	}
	encode := base64.RawURLEncoding.EncodeToString
	return &store.Subscription{Endpoint: endpoint, P256dh: encode(key), Auth: encode(auth)}, nil
}

// decodePushKey also takes base64url, which is how browsers give these keys. It returns nil for other text.
func decodePushKey(text string) []byte {
	raw, err := wire.DecodeBase64(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimSpace(text)))
	if err != nil {
		return nil
	}
	return raw
}
