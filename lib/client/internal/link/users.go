package link

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Record is a user as one server describes them. None of it has been verified.
type Record struct {
	// Login is spelt as it was registered. For a user of another host it is their address.
	Login   string            `json:"login"`
	Key     ed25519.PublicKey `json:"key"`
	Servers []string          `json:"servers,omitempty"`
	Version int64             `json:"version"`
	Deleted bool              `json:"deleted,omitempty"`
	// Previous are the keys that Key has replaced, newest first. Each can be parsed.
	Previous []wire.PreviousKey `json:"previous,omitempty"`
}

// PreviousKeys returns the keys of Previous.
func (r Record) PreviousKeys() (keys []ed25519.PublicKey) {
	for _, previous := range r.Previous {
		key, _ := wire.ParseKey(previous.ClientKey)
		keys = append(keys, key)
	}
	return keys
}

// PreviousAt returns where key first stands in Previous, or -1.
func (r Record) PreviousAt(key ed25519.PublicKey) int {
	return slices.IndexFunc(r.PreviousKeys(), func(previous ed25519.PublicKey) bool { return previous.Equal(key) })
}

// LeadsOnFrom reports whether each key from an earlier one to the record's has signed for the next.
// older are keys that the user is known to have had before that one.
func (r Record) LeadsOnFrom(key ed25519.PublicKey, older ...ed25519.PublicKey) bool {
	user := wire.User{ClientKey: wire.EncodeBase64(r.Key), PreviousKeys: r.Previous}
	return wire.JudgeChain(r.Login, key, user, older...) == wire.ChainFollowed
}

// LookUp asks the server about a user. If it knows none, the error is ErrNoUser.
func (cn *Conn) LookUp(ctx context.Context, login string) (Record, error) {
	if strings.Contains(login, "@") {
		if err := cn.NeedAdditions("reach users of other hosts"); err != nil {
			return Record{}, err
		}
	}
	if login == cn.greeted.Login {
		if found := cn.ownRecord.Swap(nil); found != nil {
			return cn.recordOf(login, *found)
		}
	}
	return cn.ask(ctx, wire.OpGetUser, login)
}

// LookUpAfresh is LookUp past the server's cache.
func (cn *Conn) LookUpAfresh(ctx context.Context, login string) (Record, error) {
	if cn.IsPlain() {
		return cn.LookUp(ctx, login)
	}
	return cn.ask(ctx, wire.OpRefreshUser, login)
}

func (cn *Conn) ask(ctx context.Context, op, login string) (Record, error) {
	var found wire.FoundUser
	if err := cn.Call(ctx, op, wire.Login{Login: login}, &found); err != nil {
		return Record{}, err
	}
	return cn.recordOf(login, found)
}

func (cn *Conn) recordOf(login string, found wire.FoundUser) (Record, error) {
	if !found.Exists || found.User == nil {
		return Record{}, Errorf(ErrNoUser, "%s knows no user %s", cn.Server, login)
	}
	key, err := wire.ParseKey(cmp.Or(found.ClientKey, found.DeviceKey))
	if err != nil || !envelope.ValidUser(found.Login) || !strings.EqualFold(found.Login, login) {
		return Record{}, fmt.Errorf("%s gave a malformed record for %s", cn.Server, login)
	}
	// A list that cannot be read is no reason not to write to its owner.
	servers, _ := wire.ServerURLs(found.AccessServers)
	record := Record{Login: found.Login, Key: key, Servers: servers, Version: found.Version, Deleted: found.Deleted}
	for _, previous := range found.PreviousKeys[:min(len(found.PreviousKeys), wire.MaxPreviousKeys)] {
		if _, err := wire.ParseKey(previous.ClientKey); err == nil {
			record.Previous = append(record.Previous, previous)
		}
	}
	return record, nil
}
