package verify

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"filippo.io/edwards25519"
	"github.com/oasisprotocol/curve25519-voi/curve"
)

func littleEndian(n *big.Int) []byte {
	b := n.FillBytes(make([]byte, 32))
	slices.Reverse(b)
	return b
}

// spellings returns every encoding of p: also with the prime added to y, and with a sign on x = 0.
func spellings(p *edwards25519.Point) (all [][]byte) {
	y := p.Bytes()
	slices.Reverse(y)
	y[0] &= 0x7f
	prime := new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 255), big.NewInt(19))
	for _, n := range []*big.Int{new(big.Int).SetBytes(y), new(big.Int).Add(new(big.Int).SetBytes(y), prime)} {
		for _, sign := range []byte{0, 0x80} {
			b := littleEndian(n)
			b[31] |= sign
			if q, err := new(edwards25519.Point).SetBytes(b); err == nil && q.Equal(p) == 1 {
				all = append(all, b)
			}
		}
	}
	return all
}

// Keys and R of small, mixed and prime order, in every spelling, are where Ed25519 libraries differ.
func TestAgreesWithTheStandardLibraryOnEdgeCases(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	wide := func(b []byte) *edwards25519.Scalar { s, _ := new(edwards25519.Scalar).SetUniformBytes(b); return s }
	secrets := func() []*edwards25519.Scalar {
		b := make([]byte, 64)
		_, _ = random.Read(b)
		return []*edwards25519.Scalar{edwards25519.NewScalar(), wide(b)}
	}
	points := func(secret *edwards25519.Scalar) (all [][]byte) {
		for _, small := range curve.EIGHT_TORSION {
			encoded, _ := small.MarshalBinary()
			p, _ := new(edwards25519.Point).SetBytes(encoded)
			all = append(all, spellings(p.Add(p, new(edwards25519.Point).ScalarBaseMult(secret)))...)
		}
		return all
	}
	order, _ := new(big.Int).SetString("7237005577332262213973186563042994240857116359379907606001950938285454250989", 10)
	verdicts := map[bool]int{}
	for _, a := range secrets() {
		for _, key := range points(a) {
			table := newTable(key)
			for _, r := range secrets() {
				for _, commitment := range points(r) {
					for n := range byte(3) {
						message := []byte{n}
						k := sha512.Sum512(slices.Concat(commitment, key, message))
						s := new(edwards25519.Scalar).MultiplyAdd(wide(k[:]), a, r).Bytes()
						bigS := slices.Clone(s)
						slices.Reverse(bigS)
						unreduced := littleEndian(new(big.Int).Add(new(big.Int).SetBytes(bigS), order))
						for _, tail := range [][]byte{s, unreduced, s[:31]} {
							signature := slices.Concat(commitment, tail)
							want := ed25519.Verify(key, message, signature)
							if check(table, key, message, signature) != want || check(nil, key, message, signature) != want {
								t.Fatalf("key %x, message %x, signature %x: the standard library says %v", key, message, signature, want)
							}
							verdicts[want]++
						}
					}
				}
			}
		}
	}
	if verdicts[true] < 50 || verdicts[false] < 50 {
		t.Fatalf("the cases are one-sided: %v", verdicts)
	}
}

func TestEveryBitCountsBeforeAndAfterAKeyGetsItsTable(t *testing.T) {
	private, cache := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, 32)), NewCache()
	key := private.Public().(ed25519.PublicKey)
	for bit := range 8 * (ed25519.SignatureSize + 2) {
		message := []byte{byte(bit), byte(bit >> 8)}
		signed := append(ed25519.Sign(private, message), message...)
		if !cache.Verify(key, signed[64:], signed[:64]) {
			t.Fatalf("signature %d was refused", bit)
		}
		if signed[bit/8] ^= 1 << (bit % 8); cache.Verify(key, signed[64:], signed[:64]) {
			t.Fatalf("accepted with bit %d changed", bit)
		}
	}
	if s, _ := cache.keys.Get([32]byte(key)); s.table.Load() == nil {
		t.Error("the key never got a table")
	}
}

func BenchmarkVerify(b *testing.B) {
	key, private, _ := ed25519.GenerateKey(nil)
	message := make([]byte, 280)
	signature, table := ed25519.Sign(private, message), newTable(key)
	for name, run := range map[string]func(){
		"standard":   func() { ed25519.Verify(key, message, signature) },
		"with table": func() { check(table, key, message, signature) },
		"no table":   func() { check(nil, key, message, signature) },
		"new table":  func() { newTable(key) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
