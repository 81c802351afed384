package wire

import "fmt"

// OrderNewest is the Order of a login whose backlog should come last arrival first.
const OrderNewest = "newest"

// AuthNonce answers AuthChallenge.
type AuthNonce struct {
	AuthNonce string `json:"authNonce"`
}

// CreateSession is the payload of CreateAuthSession.
type CreateSession struct {
	Login        string `json:"login"`
	SessionKey   string `json:"sessionKey"`
	StoragePwd   string `json:"storagePwd"`
	TimeMs       int64  `json:"timeMs"`
	AuthNonce    string `json:"authNonce"`
	DeviceKey    string `json:"deviceKey"`
	ClientKey    string `json:"clientKey,omitempty"`
	SignatureB64 string `json:"signatureB64"`
	ClientInfo   string `json:"clientInfo"`
	Order        string `json:"order,omitempty"`
	// SkipBacklog says that the session is owed nothing that arrived before it was made.
	SkipBacklog bool `json:"skipBacklog,omitempty"`
}

// SessionRef answers CreateAuthSession, and is the payload of SessionChallenge and CloseActiveSession.
type SessionRef struct {
	SessionID string `json:"sessionId"`
}

// Nonce answers SessionChallenge.
type Nonce struct {
	Nonce string `json:"nonce"`
}

// SessionLogin is the payload of SessionLogin.
type SessionLogin struct {
	SessionID    string `json:"sessionId"`
	SessionKey   string `json:"sessionKey"`
	TimeMs       int64  `json:"timeMs"`
	SignatureB64 string `json:"signatureB64"`
	ClientInfo   string `json:"clientInfo"`
	Order        string `json:"order,omitempty"`
}

// StoragePwd answers SessionLogin.
type StoragePwd struct {
	StoragePwd string `json:"storagePwd"`
	// Checkpoint is the highest that the session's acks have carried. A device whose store has a lower one was restored.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
	// AllDelivered says that ListUndelivered has nothing to list or count, so the device need not ask.
	AllDelivered bool `json:"allDelivered,omitempty"`
}

// Sessions answers ListSessions.
type Sessions struct {
	Sessions []Session `json:"sessions"`
}

// Session is one device in Sessions.
type Session struct {
	SessionID             string `json:"sessionId"`
	ClientInfoFromClient  string `json:"clientInfoFromClient"`
	ClientInfoFromRequest string `json:"clientInfoFromRequest"`
	Geo                   string `json:"geo"`
	LastAuthenticatedAtMs int64  `json:"lastAuthenticatedAtMs"`
}

// PushToken is the payload of UpsertPushToken.
type PushToken struct {
	Endpoint  string `json:"endpoint"`
	P256dhKey string `json:"p256dhKey"`
	AuthKey   string `json:"authKey"`
	SessionID string `json:"sessionId,omitempty"`
}

// PushTokenSaved answers UpsertPushToken.
type PushTokenSaved struct {
	TokenID     string `json:"tokenId"`
	UpdatedAtMs int64  `json:"updatedAtMs"`
}

// PushNotice is the payload of a Web Push.
type PushNotice struct {
	MessageKey string `json:"messageKey"`
	FromLogin  string `json:"fromLogin"`
	TimeMs     uint64 `json:"timeMs"`
	// ExpiresAtMs is the message's expiry, if it has one.
	ExpiresAtMs uint64 `json:"expiresAtMs,omitempty"`
}

// Revoked is the payload of SessionRevoked.
type Revoked struct {
	SessionID string `json:"sessionId"`
	Reason    string `json:"reason"`
	TimeMs    int64  `json:"timeMs"`
}

// SignedText returns what the user's clientKey signs to create the session.
func (c *CreateSession) SignedText() []byte {
	return fmt.Appendf(nil, "AUTH_CREATE_SESSION:%s:%s:%s:%d:%s", c.Login, c.SessionKey, c.StoragePwd, c.TimeMs, c.AuthNonce)
}

// SignedText returns what the sessionKey signs to answer the challenge nonce.
func (l *SessionLogin) SignedText(nonce string) []byte {
	return fmt.Appendf(nil, "SESSION_LOGIN:%s:%d:%s", l.SessionID, l.TimeMs, nonce)
}
