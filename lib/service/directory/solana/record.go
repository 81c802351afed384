package solana

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/wire"
)

// decode reads a user's account. It checks the layout, and none of the values.
// Integers are little-endian, and only zero bytes may follow:
//
//	format 1  u32 format | u8 len, login | u64 id | 32 bytes clientKey | u32 status
//	format 2  the same, then u8 count | count x (u8 len, server)
//
// Format 1 is that of SHiNE's early program; format 2 is this project's own.
func decode(data []byte) (wire.User, error) {
	short := false
	take := func(n byte) []byte {
		if len(data) < int(n) {
			short = true
			return make([]byte, n)
		}
		field := data[:n]
		data = data[n:]
		return field
	}
	text := func() string { return string(take(take(1)[0])) }

	format := binary.LittleEndian.Uint32(take(4))
	if format != 1 && format != 2 {
		return wire.User{}, fmt.Errorf("format %d is not known", format)
	}
	user := wire.User{Login: text()}
	take(8) // id
	user.ClientKey = wire.EncodeBase64(take(ed25519.PublicKeySize))
	take(4) // status
	if format == 2 {
		for range take(1)[0] {
			user.AccessServers = append(user.AccessServers, text())
		}
	}
	switch {
	case short:
		return wire.User{}, errors.New("the account ends inside a field")
	case len(bytes.TrimLeft(data, "\x00")) > 0:
		return wire.User{}, errors.New("bytes other than zeros follow the record")
	}
	return user, nil
}
