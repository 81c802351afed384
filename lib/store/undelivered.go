package store

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Undelivered says that one version of a record did not reach one server. Like a job, it holds
// no content. Its JSON form is stored, so its names are fixed.
type Undelivered struct {
	Login  string `json:"login"` // the signer
	Key    Key    `json:"key"`
	Server string `json:"server"`
	// Digest tells the block from other versions. It is empty if the block was past the retention by then.
	Digest string `json:"digest,omitempty"`
	// MessageKey is spelt as in the block.
	MessageKey string `json:"messageKey"`
	Code       string `json:"code"`
	// ExpiresMs is the block's own expiry, if it has one. The entry ends with it.
	ExpiresMs int64 `json:"expiresMs,omitempty"`
}

// UndeliveredList names the list of a signer's blocks that a peer did not take.
func UndeliveredList(login string) string { return RowsUndelivered + " " + login }

// Name orders a signer's entries, and is the same for all that are about one record and server.
func (u Undelivered) Name() string { return u.Key.String() + " " + u.Server }

// Row returns u as it is stored. A later failure of the same record and server replaces it.
func (u Undelivered) Row() Row {
	return Row{RowKey: RowKey{UndeliveredList(u.Login), u.Name()}, Value: jsonValue(u), ExpiresMs: u.ExpiresMs}
}

// ParseUndelivered is the inverse of Row.
func ParseUndelivered(r Row) (u Undelivered, err error) {
	err = r.decode(&u)
	return u, err
}

// NewUndelivered returns the entry, still without its Code, for a forward of r that fails.
// ok is false if nobody would ask this server for it. host is the server's own.
func NewUndelivered(job Job, r Record, host string) (u Undelivered, ok bool) {
	u = Undelivered{Key: job.Key, Server: job.Lane.Peer(), ExpiresMs: job.ExpiresMs}
	switch b := r.Reported(); {
	case b != nil:
		u.Login, u.Digest, u.MessageKey = job.Key.Name(b.Signer()), digest(b), b.Key()
		u.ExpiresMs = ExpiresMs(b)
	case r.IsZero() && job.Key.Kind == KindMessage:
		u.Login, u.MessageKey = job.Key.From, job.Key.Spelt(host).MessageKey(envelope.MessageIncoming)
	default:
		return u, false
	}
	return u, !IsForeign(u.Login)
}

func digest(b *envelope.Signed) string {
	sum := sha256.Sum256(b.Raw)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// HasExpired reports whether the entry's block has reached its own expiry.
func (u Undelivered) HasExpired(now time.Time) bool { return reached(u.ExpiresMs, now) }

// Holds reports whether the entry is still true, given its record and whether that lies below
// a boundary. It is not once the block has been edited or deleted, or has expired.
func (u Undelivered) Holds(r Record, cleared bool, now time.Time) bool {
	if u.HasExpired(now) {
		return false
	}
	if b := r.Reported(); b != nil {
		return digest(b) == u.Digest
	}
	return !cleared // The recipient's copy has been erased here, and it never arrived there.
}

// Reported returns the record's block whose signer is told if it is not delivered:
// a deletion, or a message's incoming copy. It returns nil for a receipt.
func (r Record) Reported() *envelope.Signed {
	if r.Incoming != nil && r.Incoming.Type.IsMessage() {
		return r.Incoming
	}
	return r.Deletion
}
