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
	maxKeys = 2048
	// tableAfter is how many signatures a key must have made before it gets a table.
	// Building one costs about as much as five checks gain from it.
	tableAfter = 6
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
	var table *curve.EdwardsBasepointTable
	if known {
		table = s.table.Load()
	}
	if valid := check(table, key, message, signature); !valid || table != nil {
		return valid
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

func parsePoint(key []byte) (*curve.EdwardsPoint, error) {
	return curve.NewEdwardsPoint().SetCompressedY((*curve.CompressedEdwardsY)(key))
}

// newTable returns nil if key is no point.
func newTable(key []byte) *curve.EdwardsBasepointTable {
	point, err := parsePoint(key)
	if err != nil {
		return nil
	}
	return curve.NewEdwardsBasepointTable(point)
}

// check makes the standard library's check: S is below the group's order, and [S]B - [k]A,
// with no cofactor, encodes to the very bytes of R. The key's table may be nil.
func check(table *curve.EdwardsBasepointTable, key, message, signature []byte) bool {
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
	var sum, kA curve.EdwardsPoint
	if table != nil {
		sum.Sub(sum.MulBasepoint(curve.ED25519_BASEPOINT_TABLE, &s), kA.MulBasepoint(table, &k))
	} else if a, err := parsePoint(key); err == nil {
		sum.DoubleScalarMulBasepointVartime(&k, a.Neg(a), &s)
	} else {
		return false
	}
	var r curve.CompressedEdwardsY
	return bytes.Equal(r.SetEdwardsPoint(&sum)[:], signature[:32])
}
