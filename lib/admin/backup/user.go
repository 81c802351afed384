package backup

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

type user struct {
	Login          string   `json:"login"`
	ClientKey      []byte   `json:"clientKey"`
	AccessServers  []string `json:"accessServers,omitempty"`
	BlockchainName string   `json:"blockchainName,omitempty"`
	SolanaKey      string   `json:"solanaKey,omitempty"`
	BlockchainKey  string   `json:"blockchainKey,omitempty"`
	FetchedMs      int64    `json:"fetchedMs,omitempty"`

	Version      int64         `json:"version,omitempty"`
	PreviousKeys []previousKey `json:"previousKeys,omitempty"`
	Deleted      bool          `json:"deleted,omitempty"`
	EraseAtMs    int64         `json:"eraseAtMs,omitempty"`
	Removed      bool          `json:"removed,omitempty"`
	LastUpdate   []byte        `json:"lastUpdate,omitempty"`
	Joined       joined        `json:"joined,omitzero"`
}

type joined struct {
	ID      string `json:"id"`
	Label   string `json:"label,omitempty"`
	Inviter string `json:"inviter,omitempty"`
}

// previousKey converts to store.PreviousKey and back, so the compiler tells when the two drift apart.
type previousKey struct {
	Key           ed25519.PublicKey `json:"key"`
	UntilMs       int64             `json:"untilMs"`
	Signature     []byte            `json:"signature,omitempty"`
	NextSignature []byte            `json:"nextSignature,omitempty"`
	ReplacedMs    int64             `json:"replacedMs,omitempty"`
	AccessServers []string          `json:"accessServers,omitzero"`
	Passed        bool              `json:"passed,omitempty"`
}

func userLine(u store.User) *user {
	line := &user{
		Login: u.Login, ClientKey: u.ClientKey, AccessServers: u.AccessServers,
		BlockchainName: u.BlockchainName, SolanaKey: u.SolanaKey, BlockchainKey: u.BlockchainKey, FetchedMs: u.FetchedMs,
		Version: u.Version, Deleted: u.Deleted, EraseAtMs: u.EraseAtMs, Removed: u.Removed, LastUpdate: u.LastUpdate,
		Joined: joined{u.Joined.ID, u.Joined.Label, u.Joined.Inviter},
	}
	for _, p := range u.PreviousKeys {
		line.PreviousKeys = append(line.PreviousKeys, previousKey(p))
	}
	return line
}

func (u *user) stored() store.User {
	stored := store.User{
		Login: u.Login, ClientKey: u.ClientKey, AccessServers: u.AccessServers,
		BlockchainName: u.BlockchainName, SolanaKey: u.SolanaKey, BlockchainKey: u.BlockchainKey, FetchedMs: u.FetchedMs,
		Version: u.Version, Deleted: u.Deleted, EraseAtMs: u.EraseAtMs, Removed: u.Removed, LastUpdate: u.LastUpdate,
		Joined: store.Joined{ID: u.Joined.ID, InviteNote: store.InviteNote{Label: u.Joined.Label, Inviter: u.Joined.Inviter}},
	}
	for _, p := range u.PreviousKeys {
		stored.PreviousKeys = append(stored.PreviousKeys, store.PreviousKey(p))
	}
	return stored
}

func (u *user) validate() error {
	badKey := func(p previousKey) bool { return len(p.Key) != ed25519.PublicKeySize }
	if !envelope.ValidUser(u.Login) || len(u.ClientKey) != ed25519.PublicKeySize || slices.ContainsFunc(u.PreviousKeys, badKey) {
		return errors.New("a user needs a valid login and a key of 32 bytes, as each previous key has")
	}
	return nil
}

// users writes each user, and then the lines that belong to that user.
func (e *exporter) users(ctx context.Context) error {
	return e.Store.EachUser(ctx, func(u store.User) error {
		e.summary.Users++
		if err := e.write("user", userLine(u)); err != nil {
			return err
		}
		login := strings.ToLower(u.Login)
		if store.IsForeign(login) {
			return nil
		}
		if err := e.closedSessions(ctx, login); err != nil {
			return err
		}
		return e.sessions(ctx, login, u.Epoch)
	})
}

// checkUser keeps two people who chose one login on two servers out of each other's mailbox.
func (im *importer) checkUser(ctx context.Context, u *user) error {
	here, err := im.Store.User(ctx, strings.ToLower(u.Login))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return checkSamePerson(here, u.stored())
}

func checkSamePerson(here, exported store.User) error {
	if here.FetchedMs == 0 && !hasHad(here, exported.ClientKey) && !hasHad(exported, here.ClientKey) {
		return fmt.Errorf("%s is registered here with another key than in the export", here.Login)
	}
	return nil
}

func hasHad(u store.User, key ed25519.PublicKey) bool {
	return u.ClientKey.Equal(key) || slices.ContainsFunc(u.PreviousKeys, func(p store.PreviousKey) bool { return p.Key.Equal(key) })
}

func (im *importer) users(ctx context.Context) error {
	return each(ctx, im.export, im.tailAt, func(u *user) error {
		login, user := strings.ToLower(u.Login), u.stored()
		err := im.Store.AddUser(ctx, user)
		if errors.Is(err, store.ErrConflict) {
			user, err = im.mergeUser(ctx, login, user)
		} else if im.summary.Users++; err == nil && store.IsForeign(login) {
			_, host := envelope.SplitUser(login)
			_, err = im.Store.Add(ctx, store.Row{RowKey: store.RowKey{List: store.HostList, Name: host}, Count: 1})
		}
		im.rekeyed[login] = user.Deleted || !user.ClientKey.Equal(ed25519.PublicKey(u.ClientKey))
		if user.Deleted {
			im.changed[login] = user.EraseAtMs
		}
		return err
	})
}

// mergeUser keeps the later of two records, so that an import can undo neither a key change nor a deletion.
func (im *importer) mergeUser(ctx context.Context, login string, exported store.User) (merged store.User, err error) {
	err = im.Store.ChangeUser(ctx, login, func(here *store.User) ([]store.Job, error) {
		old := *here
		if err := checkSamePerson(old, exported); err != nil { // Someone may have registered since the check.
			return nil, err
		}
		// An account that has registered again starts at version 0, also with a key that is newer than the export's.
		registeredAgain := old.FetchedMs == 0 && old.Version == 0
		if registeredAgain && hasHad(old, exported.ClientKey) && !hasHad(exported, old.ClientKey) {
			here.Version = exported.Version + 1
		} else if exported.Version > old.Version && !old.Removed {
			*here = exported
			if here.Epoch = old.Epoch; !old.ClientKey.Equal(here.ClientKey) || here.Deleted {
				here.Epoch++
			}
		}
		merged = *here
		return store.AccountJobs(old, merged, im.now()), nil
	})
	return merged, err
}
