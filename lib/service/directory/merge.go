package directory

import (
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// errLocalAccount says that a Source's record would take the place of a user who registered here.
var errLocalAccount = errors.New("the login belongs to an account of this server")

// merge copies what a Source says of a user into the stored record, and leaves this server's own fields alone.
func merge(u *store.User, fetched store.User, now time.Time) error {
	switch registeredHere := u.FetchedMs == 0; {
	case registeredHere && (!u.ClientKey.Equal(fetched.ClientKey) || u.Deleted || fetched.Deleted):
		return errLocalAccount
	case registeredHere:
		// The user has entered the directory with the same key, and its record counts from now on.
	case fetched.Version < u.Version:
		u.FetchedMs = fetched.FetchedMs
		return nil
	case fetched.Version == u.Version && fetched.FetchedMs < u.FetchedMs && u.FetchedMs <= now.UnixMilli():
		// A later fetch has finished first. Solana's records have no version that would show it.
		return nil
	}
	u.ReplaceKey(fetched.ClientKey, now)
	if fetched.Version > 0 || len(fetched.PreviousKeys) > 0 {
		// The Source keeps this list itself. Solana does not, so there it holds the changes that this server saw.
		u.PreviousKeys = fetched.PreviousKeys
	}
	u.SetDeleted(fetched.Deleted || u.Removed, now)
	u.Login, u.AccessServers, u.Version, u.FetchedMs, u.LastUpdate = fetched.Login, fetched.AccessServers, fetched.Version, fetched.FetchedMs, nil
	u.BlockchainName, u.SolanaKey, u.BlockchainKey = fetched.BlockchainName, fetched.SolanaKey, fetched.BlockchainKey
	return nil
}
