package directory

import (
	"cmp"
	"strings"

	"filippo.io/edwards25519"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const maxOptionalLength = 256

// ParseUser checks a record by the rules of AddUser. Its error is a *wire.Error.
func ParseUser(p *wire.User) (store.User, error) {
	keyText := cmp.Or(strings.TrimSpace(p.ClientKey), strings.TrimSpace(p.DeviceKey))
	switch {
	case p.Login == "":
		return store.User{}, wire.Missing("login")
	case keyText == "":
		return store.User{}, wire.Missing("clientKey")
	case !envelope.ValidLogin(p.Login):
		return store.User{}, wire.BadRequest("BAD_LOGIN", envelope.LoginRule)
	}
	key, err := wire.ParseKey(keyText)
	if err != nil {
		return store.User{}, wire.BadRequest("BAD_KEY_FORMAT", "clientKey: %v", err)
	}
	if !usableKey(key) {
		return store.User{}, wire.BadRequest("BAD_KEY_FORMAT", "clientKey is not a usable Ed25519 public key")
	}
	servers, err := wire.ServerURLs(p.AccessServers)
	if err != nil {
		return store.User{}, wire.BadRequest("BAD_FIELDS", "accessServers: %v", err)
	}
	if max(len(p.BlockchainName), len(p.SolanaKey), len(p.BlockchainKey)) > maxOptionalLength {
		return store.User{}, wire.BadRequest("BAD_FIELDS", "blockchainName, solanaKey and blockchainKey are at most %d bytes each", maxOptionalLength)
	}
	return store.User{
		Login: p.Login, ClientKey: key, AccessServers: servers,
		BlockchainName: p.BlockchainName, SolanaKey: p.SolanaKey, BlockchainKey: p.BlockchainKey,
	}, nil
}

// usableKey reports false for bytes that are not a point on the curve, and for a point of
// small order, because anyone can sign for such a key.
func usableKey(key []byte) bool {
	point, err := new(edwards25519.Point).SetBytes(key)
	return err == nil && point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 0
}
