// Package verify checks Ed25519 signatures of busy signers faster than crypto/ed25519,
// and accepts exactly what that does: servers that disagreed would hold different messages.
package verify

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/oasisprotocol/curve25519-voi/curve"
	"github.com/oasisprotocol/curve25519-voi/curve/scalar"
)

const (
	// maxKeys bounds the tables, at about 40 KB each.
	maxKeys = 512
	// tableAfter is how many signatures a key must have made before it gets a table,
	// so that building one never costs more than a fraction of what was already spent.
	tableAfter = 64
)

// Cache keeps, for the keys in most use, a table of the key's multiples. With it the
// check needs no point doublings. It is safe for concurrent use.
type Cache struct {
	keys *lru.Cache[[ed25519.PublicKeySize]byte, *signer]
}

type signer struct {
	valid atomic.Int32
	table atomic.Pointer[curve.EdwardsBasepointTable]
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	keys, _ := lru.New[[ed25519.PublicKeySize]byte, *signer](maxKeys) // fails only for a size below 1
	return &Cache{keys: keys}
}

// Verify is ed25519.Verify.
func (c *Cache) Verify(key, message, signature []byte) bool {
	id := [ed25519.PublicKeySize]byte(key)
	s, known := c.keys.Get(id)
	if known {
		if table := s.table.Load(); table != nil {
			return withTable(table, key, message, signature)
		}
	}
	if !ed25519.Verify(key, message, signature) {
		return false
	}
	if !known {
		s = new(signer)
		c.keys.Add(id, s)
	}
	if s.valid.Add(1) == tableAfter {
		s.table.Store(newTable(key))
	}
	return true
}

// newTable returns nil if key is no point.
func newTable(key []byte) *curve.EdwardsBasepointTable {
	point, err := curve.NewEdwardsPoint().SetCompressedY((*curve.CompressedEdwardsY)(key))
	if err != nil {
		return nil
	}
	return curve.NewEdwardsBasepointTable(point)
}

// withTable makes the standard library's check: S is below the group's order, and
// [S]B - [k]A, with no cofactor, encodes to the very bytes of R.
func withTable(table *curve.EdwardsBasepointTable, key, message, signature []byte) bool {
	if len(signature) != ed25519.SignatureSize {
		return false
	}
	var s, k scalar.Scalar
	if _, err := s.SetCanonicalBytes(signature[32:]); err != nil {
		return false
	}
	digest := sha512.New()
	digest.Write(signature[:32])
	digest.Write(key)
	digest.Write(message)
	if _, err := k.SetBytesModOrderWide(digest.Sum(make([]byte, 0, sha512.Size))); err != nil {
		return false
	}
	var sB, kA curve.EdwardsPoint
	var r curve.CompressedEdwardsY
	r.SetEdwardsPoint(sB.Sub(sB.MulBasepoint(curve.ED25519_BASEPOINT_TABLE, &s), kA.MulBasepoint(table, &k)))
	return bytes.Equal(r[:], signature[:32])
}
