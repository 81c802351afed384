package backup

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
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
}

func userLine(u store.User) *user {
	return &user{
		Login: u.Login, ClientKey: u.ClientKey, AccessServers: u.AccessServers,
		BlockchainName: u.BlockchainName, SolanaKey: u.SolanaKey, BlockchainKey: u.BlockchainKey, FetchedMs: u.FetchedMs,
	}
}

func (u *user) stored() store.User {
	return store.User{
		Login: u.Login, ClientKey: u.ClientKey, AccessServers: u.AccessServers,
		BlockchainName: u.BlockchainName, SolanaKey: u.SolanaKey, BlockchainKey: u.BlockchainKey, FetchedMs: u.FetchedMs,
	}
}

func (u *user) validate() error {
	if !envelope.ValidLogin(u.Login) || len(u.ClientKey) != ed25519.PublicKeySize {
		return errors.New("a user needs a valid login and a key of 32 bytes")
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
		for _, part := range []func(context.Context, string) error{
			e.closedSessions,
			e.sessions,
		} {
			if err := part(ctx, strings.ToLower(u.Login)); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkUser keeps two people who chose one login on two servers out of each other's mailbox.
func (im *importer) checkUser(ctx context.Context, u *user) error {
	login := strings.ToLower(u.Login)
	switch here, err := im.Store.User(ctx, login); {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case bytes.Equal(here.ClientKey, u.ClientKey):
	case here.FetchedMs == 0:
		return fmt.Errorf("%s is registered here with another key than in the export", here.Login)
	default:
		im.rekeyed[login] = true
	}
	return nil
}

func (im *importer) users(ctx context.Context) error {
	return each(ctx, im.export, im.tailAt, func(u *user) error {
		err := im.Store.AddUser(ctx, u.stored())
		if errors.Is(err, store.ErrConflict) {
			return im.checkUser(ctx, u) // again, as someone may just have registered
		}
		im.summary.Users++
		return err
	})
}
