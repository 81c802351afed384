package solana

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// record is a user's account, of which only the layout has been checked.
type record struct {
	wire.User
	// replacedMs has the [store.PreviousKey.ReplacedMs] of each previous key.
	replacedMs []int64
}

// parseRecord returns the user in an account, or an error as directory.Source describes it.
func parseRecord(login string, data []byte) (store.User, error) {
	r, err := decode(data)
	if err != nil {
		return store.User{}, fmt.Errorf("%w: %w", directory.ErrBadRecord, err)
	}
	user, err := directory.Check(login, r.User)
	if err != nil {
		return store.User{}, err
	}
	for i, ms := range r.replacedMs {
		user.PreviousKeys[i].ReplacedMs = ms
	}
	return user, nil
}

// decode reads any of the three formats in docs/protocol.md. Only zero bytes may follow a record.
func decode(data []byte) (record, error) {
	f := &fields{rest: data}
	var r record
	switch format := binary.LittleEndian.Uint32(f.take(4)); format {
	case 1, 2:
		r.User = f.earlyRecord(format == 2)
	case 3:
		r = f.registryRecord()
	default:
		return record{}, fmt.Errorf("format %d is not known", format)
	}
	if f.short {
		return record{}, errors.New("the account ends inside a field")
	}
	if len(bytes.TrimLeft(f.rest, "\x00")) > 0 {
		return record{}, errors.New("bytes other than zeros follow the record")
	}
	return r, nil
}

// earlyRecord reads the format of SHiNE's early program, to which format 2 adds servers.
func (f *fields) earlyRecord(hasServers bool) wire.User {
	user := wire.User{Login: f.text()}
	f.take(8) // id
	user.ClientKey = f.base64(ed25519.PublicKeySize)
	f.take(4) // status
	if hasServers {
		for range f.byte() {
			user.AccessServers = append(user.AccessServers, f.text())
		}
	}
	return user
}

// registryRecord reads what infra/program/src/record.rs writes.
func (f *fields) registryRecord() (r record) {
	r.Login, r.ClientKey, r.Version, r.Deleted = f.text(), f.base64(ed25519.PublicKeySize), f.int64(), f.byte() != 0
	r.BlockchainName, r.SolanaKey, r.BlockchainKey = f.text(), f.text(), f.text()
	for range f.byte() {
		key := wire.PreviousKey{ClientKey: f.base64(ed25519.PublicKeySize)}
		key.UntilMs = f.int64()
		r.replacedMs = append(r.replacedMs, f.int64())
		key.SignatureB64, key.NextSignatureB64 = f.base64(ed25519.SignatureSize), f.base64(ed25519.SignatureSize)
		r.PreviousKeys = append(r.PreviousKeys, key)
	}
	// The program cannot judge a URL. One that is bad must not hide a new key or a deletion, so it is skipped.
	for server := range strings.SplitSeq(string(f.take(int(binary.LittleEndian.Uint16(f.take(2))))), " ") {
		if _, err := wire.ServerURL(server); err == nil {
			r.AccessServers = append(r.AccessServers, server)
		}
	}
	return r
}

// fields reads an account front to back. Past the end it gives zeros, and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) take(n int) []byte {
	if len(f.rest) < n {
		f.short = true
		return make([]byte, n)
	}
	field := f.rest[:n]
	f.rest = f.rest[n:]
	return field
}

func (f *fields) byte() byte          { return f.take(1)[0] }
func (f *fields) int64() int64        { return int64(binary.LittleEndian.Uint64(f.take(8))) }
func (f *fields) text() string        { return string(f.take(int(f.byte()))) }
func (f *fields) base64(n int) string { return wire.EncodeBase64(f.take(n)) }
