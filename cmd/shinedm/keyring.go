package main

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/shine-dm/shinedm/lib/client"
)

// keyring is what a home's key file holds.
type keyring struct {
	account client.Account
	// spare are keys that were made here and that the account is not known to have had, newest first.
	// A server may yet turn out to have one, so they are kept.
	spare []ed25519.PrivateKey
	// replacing says that "account replace-key" is giving the account spare[0].
	replacing bool
	// passphrase locks the file, unless it is empty.
	passphrase string
}

func (r keyring) empty() bool { return r.account.Key == nil }

func (r keyring) all() []ed25519.PrivateKey {
	if r.empty() {
		return nil
	}
	return slices.Concat(r.account.Keys(), r.spare)
}

// withKey returns the account as it is once key has replaced the present one.
func (r keyring) withKey(key ed25519.PrivateKey) client.Account {
	next := r.account
	next.Key, next.Retired = key, r.account.Keys()
	return next
}

func hasKey(keys []ed25519.PrivateKey, public crypto.PublicKey) bool {
	return slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool { return publicOf(key).Equal(public) })
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func refuseRecoveryVariable() error {
	if !recoveryIsSet() {
		return nil
	}
	return failWith(exitUsage, "this command works on a home's key file, and %s stands in for that; unset it", recoveryVariable)
}

// readKeys asks for the passphrase if the file is locked. It fails with errNoAccount if there is no file.
// It need not hold the file, which is only ever replaced whole.
func (h *home) readKeys(ctx context.Context) (keyring, error) {
	if err := refuseRecoveryVariable(); err != nil {
		return keyring{}, err
	}
	file, err := readKeyFile(h.keyPath())
	if err != nil {
		return keyring{}, err
	}
	if file.Locked != nil && h.passphrase == "" {
		h.passphrase, err = askPassphrase(ctx, "SHINEDM_PASSPHRASE", "Passphrase: ")
		if err != nil {
			return keyring{}, failWith(exitNotSignedIn, "the key is locked: %w", err)
		}
	}
	return file.open(h.keyPath(), h.passphrase)
}

// heldKeys is a key file that no other command can change meanwhile. Nothing else writes or removes that file.
type heldKeys struct {
	keyring
	home *home
	// saved are the keys that are in the file now.
	saved []ed25519.PrivateKey
}

// holdKeys waits until no other command holds the key file, reads it afresh, and holds it while do runs.
// The ring is empty if there is no file yet.
func (h *home) holdKeys(ctx context.Context, do func(*heldKeys) error) error {
	if err := refuseRecoveryVariable(); err != nil {
		return err
	}
	release, err := h.awaitTurn(ctx)
	if err != nil {
		return fmt.Errorf("taking hold of the key file: %w", err)
	}
	defer release()
	ring, err := h.readKeys(ctx)
	if err != nil && !errors.Is(err, errNoAccount) {
		return err
	}
	return do(&heldKeys{keyring: ring, home: h, saved: ring.all()})
}

// changeKeys is holdKeys for a home that must have an account.
func (h *home) changeKeys(ctx context.Context, do func(*heldKeys) error) error {
	return h.holdKeys(ctx, func(keys *heldKeys) error {
		if keys.empty() {
			return noAccountIn(h.Home)
		}
		return do(keys)
	})
}

// awaitTurn takes the home's lock, which the system gives up if the process is killed.
func (h *home) awaitTurn(ctx context.Context) (release func(), err error) {
	if err := os.MkdirAll(h.Home, 0o700); err != nil {
		return nil, err
	}
	slow := time.AfterFunc(time.Second, func() { h.note("Waiting for another command that is changing the key file.") })
	defer slow.Stop()
	for {
		lock := flock.New(filepath.Join(h.Home, "key.lock"))
		if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
		// Each holder removes the file, so that logout leaves nothing. A lock on a removed file keeps nobody out.
		if named, err := os.Stat(lock.Path()); err == nil && os.SameFile(held, named) {
			return func() { _, _ = os.Remove(lock.Path()), lock.Close() }, nil
		}
		lock.Close()
	}
}

// create saves the first account of a home. With lock, it asks for a passphrase.
func (k *heldKeys) create(ctx context.Context, account client.Account, lock bool) (err error) {
	if lock {
		k.passphrase, err = askNewPassphrase(ctx, "SHINEDM_PASSPHRASE")
		if err != nil {
			return err
		}
	}
	k.account = account
	return k.save()
}

// addSpare makes a key and puts it first among the spare ones. It is not saved yet.
func (k *heldKeys) addSpare() (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	k.spare = slices.Insert(k.spare, 0, key)
	return key, nil
}

// save writes the ring durably, in one step. Whatever the caller has done to it, no key is lost:
// each that the file had and the account does not is kept as a spare one.
func (k *heldKeys) save() error {
	candidates := slices.Concat(k.spare, k.saved)
	k.spare = nil
	for _, key := range candidates {
		if !hasKey(k.all(), key.Public()) {
			k.spare = append(k.spare, key)
		}
	}
	text, err := json.MarshalIndent(newKeyFile(k.keyring), "", "  ")
	if err != nil {
		return err
	}
	if err := replaceFile(k.home.keyPath(), append(text, '\n')); err != nil {
		return err
	}
	k.saved = k.all()
	return nil
}

// erase empties the home. It removes the key last, so that a logout which is cut short can be run again.
func (k *heldKeys) erase() error {
	h := k.home
	entries, err := os.ReadDir(h.Home)
	if err != nil {
		return err
	}
	paths := []string{h.historyPath(), h.historyPath() + "-journal", h.tokenPath()}
	for _, entry := range entries {
		path := filepath.Join(h.Home, entry.Name())
		if strings.HasPrefix(path, h.keyPath()+nextSuffix) { // A crash can leave one.
			paths = append(paths, path)
		}
	}
	for _, path := range append(paths, h.keyPath()) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syncFolder(h.Home)
	return nil
}
