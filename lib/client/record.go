package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Errors about the user's own account.
var (
	// ErrKeyReplaced is the ErrWrongKey of a device whose key was the account's, until it was replaced.
	ErrKeyReplaced = fmt.Errorf("%w: this device's key has been replaced", ErrWrongKey)
	// ErrAccountDeleted says that this user's account has been deleted.
	ErrAccountDeleted = errors.New("the account has been deleted")
	// ErrOnChain says that the user's record is on Solana, where this package cannot change it.
	ErrOnChain = errors.New("the account's record is on Solana, and is changed on chain")
)

const (
	// retiredLead is how long a replaced key still counts, since a block may be dated that far ahead.
	retiredLead = 5 * time.Minute
	// maxDirectoryHops bounds a chain of servers of which each names the next as its directory.
	maxDirectoryHops = 4
	// noticeTimeout bounds a request to a server that may be dead, and that the task can do without.
	noticeTimeout = 5 * time.Second
)

// ReplaceKey gives the account the key of next, which comes from Account.WithNewKey. It signs
// every device out, and servers take nothing more under the old key. It is safe to call again.
//
// Save next.Recovery() durably first, and keep it whatever ReplaceKey returns: the change may have
// been made although the answer was lost. Afterwards close this Client and open one for next on the same
// Store. That Client also finishes a replacement that was cut short, when it signs in.
func (c *Client) ReplaceKey(ctx context.Context, next Account) error {
	if len(next.Key) != ed25519.PrivateKeySize || next.secretOf(c.account.publicKey()) == nil {
		return errors.New("the new account must hold the present key as a retired one, or the history could not be read")
	}
	return c.announceKey(ctx, next)
}

// CheckChangeable returns the error with which ReplaceKey, SetAccessServers or DeleteAccount would fail
// from the start, such as ErrOnChain or ErrTooOld. It changes nothing.
func (c *Client) CheckChangeable(ctx context.Context) error {
	return c.atRecordHolder(ctx, nil, func(cn *conn) error {
		if cn.info.Directory == wire.DirectorySolana {
			return ErrOnChain
		}
		_, err := c.checkAccount(ctx, cn)
		return err
	})
}

// announceKey makes next's key the one in the record, by means of whichever of next's keys is there now.
func (c *Client) announceKey(ctx context.Context, next Account) error {
	return c.changeRecord(ctx, nil, func(me userRecord, update *wire.UpdateUser) (ed25519.PrivateKey, error) {
		present := next.secretOf(me.Key)
		switch {
		case me.Deleted || present == nil:
			return nil, c.checkRecord(me)
		case present.Equal(next.Key):
			return nil, nil
		}
		until := int64(c.clock.nowMs()) + retiredLead.Milliseconds()
		proof := ed25519.Sign(next.Key, wire.RetiredText(me.Login, me.Key, until))
		update.ClientKey = spellKey(next.Key)
		update.Retired = &wire.Retired{UntilMs: until, SignatureB64: wire.EncodeBase64(proof)}
		return present, nil
	})
}

// adoptRetired hands a store that belongs to one of account's retired keys to its
// present key. The sessions go, as they ended with the key that made them.
func (l *ledger) adoptRetired(account Account) {
	var owner string
	l.get(keyOwner, &owner)
	if !slices.ContainsFunc(account.Retired, func(key ed25519.PrivateKey) bool { return owner == l.me+" "+spellKey(key) }) {
		return
	}
	l.put(keyOwner, l.me+" "+spellKey(account.Key))
	l.delete(keyRevoked)
	for _, server := range l.under(inSessions, "") {
		l.delete(inSessions + server)
	}
}

// isSignedOut reports whether err ends this device's use of every server.
func isSignedOut(err error) bool {
	return errors.Is(err, ErrRevoked) || errors.Is(err, ErrKeyReplaced) || errors.Is(err, ErrAccountDeleted)
}

// DeleteAccount deletes the account for good: every device is signed out, and the login is never
// given out again. The people whom the user wrote to keep their copies. The Store is left as it is.
// Call AwaitForwards first, or what other servers have not yet taken may never reach them.
func (c *Client) DeleteAccount(ctx context.Context) error {
	return c.changeRecord(ctx, nil, func(me userRecord, update *wire.UpdateUser) (ed25519.PrivateKey, error) {
		if me.Deleted {
			return nil, nil
		}
		update.Deleted = true
		return c.account.Key, c.checkRecord(me)
	})
}

// A recordChange alters update, which starts as a copy of the record me, and returns
// the key to sign it with. It returns no key if the record is already as it should be.
type recordChange func(me userRecord, update *wire.UpdateUser) (ed25519.PrivateKey, error)

// changeRecord makes a change at the server that holds the user's record, and then tells the old access servers and others.
func (c *Client) changeRecord(ctx context.Context, others []string, change recordChange) error {
	var before userRecord
	var holder string
	err := c.atRecordHolder(ctx, others, func(cn *conn) (err error) {
		holder = cn.server
		before, err = c.changeRecordAt(ctx, cn, change)
		return err
	})
	if err == nil {
		c.askToRefresh(ctx, distinctServers(before.AccessServers, others), holder)
	}
	return err
}

// atRecordHolder finds the server that holds the user's record through those that the device knows, and then through others.
func (c *Client) atRecordHolder(ctx context.Context, others []string, do func(*conn) error) error {
	known, err := c.recordSources(ctx)
	if err != nil {
		return err
	}
	return c.retry(ctx, func() (failure error) {
		for _, server := range distinctServers(known, others) {
			cn, err := c.dialRecordHolder(ctx, server)
			if err == nil {
				defer cn.close()
				return do(cn)
			}
			failure = mostHopeful(failure, err)
		}
		return failure
	})
}

// dialRecordHolder follows server's directory to the server that holds its users' records, or reads them from Solana.
func (c *Client) dialRecordHolder(ctx context.Context, server string) (*conn, error) {
	for range maxDirectoryHops {
		cn, err := c.dial(ctx, server, nil)
		if err != nil {
			return nil, err
		}
		if err := cn.needs(wire.FeatureUserUpdates, "change an account"); err != nil {
			cn.close()
			return nil, err
		}
		if cn.info.Directory == "" || cn.info.Directory == wire.DirectorySolana {
			return cn, nil
		}
		cn.close()
		if server, err = wire.ServerURL(cn.info.Directory); err != nil {
			return nil, fmt.Errorf("reading the directory of %s: %w", cn.server, err)
		}
	}
	return nil, fmt.Errorf("no server holds the account's record: %s and others name each other as their directory", server)
}

// changeRecordAt returns the record as it was before.
func (c *Client) changeRecordAt(ctx context.Context, cn *conn, change recordChange) (me userRecord, err error) {
	for range maxRounds {
		if me, err = lookUpAfresh(ctx, cn, c.account.Login); err != nil {
			return me, err
		}
		update := wire.UpdateUser{Login: me.Login, Version: me.version + 1, ClientKey: wire.EncodeBase64(me.Key), AccessServers: me.AccessServers}
		key, refusal := change(me, &update)
		switch {
		case refusal != nil || key == nil:
			return me, refusal
		case cn.info.Directory == wire.DirectorySolana:
			return me, ErrOnChain
		}
		update.SignatureB64 = wire.EncodeBase64(ed25519.Sign(key, update.SignedText()))
		if err = cn.call(ctx, wire.OpUpdateUser, update, nil); !refusedWith(err, wire.CodeVersionConflict) {
			break
		}
	}
	return me, err
}

// askToRefresh asks servers to look the user up again now. The holder of the record
// tells them too, but in its own time, so a server that cannot be reached is no failure.
func (c *Client) askToRefresh(ctx context.Context, servers []string, holder string) {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, server := range slices.DeleteFunc(servers, sameServerAs(holder)) {
		asking.Go(func() {
			cn, err := c.dial(ctx, server, nil)
			if err != nil {
				return
			}
			defer cn.close()
			switch {
			case !cn.info.Offers(wire.FeatureUserUpdates):
				c.options.Warn(fmt.Errorf("%s is too old to be told of the change; it will notice within 5 minutes, but may keep old devices signed in", server))
			case cn.info.Directory == "":
				c.options.Warn(fmt.Errorf("%s keeps user records of its own, so the change does not hold there", server))
			default:
				_, _ = lookUpAfresh(ctx, cn, c.account.Login)
			}
		})
	}
	asking.Wait()
}

func sameKeyAs(key ed25519.PublicKey) func(ed25519.PublicKey) bool {
	return func(other ed25519.PublicKey) bool { return key.Equal(other) }
}
