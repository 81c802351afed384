package main

import (
	"context"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/argon2"
	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/text/unicode/norm"

	"github.com/shine-dm/shinedm/lib/client"
)

// keySteps[n-1] turns a key file of format n into one of format n+1, in memory. A format fixes the parameters of the lock too.
var keySteps = [...]func(*keyFile){
	// Format 2 lets retired seeds follow the present one. A file with none is the same in both.
	func(*keyFile) {},
}

// keyFormat is the newest format that this version knows.
const keyFormat = len(keySteps) + 1

// keyFile is an account on disk. It has either Seeds or Locked.
type keyFile struct {
	Format int    `json:"format"`
	Login  string `json:"login"`
	Server string `json:"server"`
	// Seeds are the present key's seed and then the retired ones', newest first, one after another.
	Seeds  []byte     `json:"key,omitempty"`
	Locked *lockedKey `json:"locked,omitempty"`

	// passphrase is the one that unlock was given.
	passphrase string
}

// lockedKey is Seeds under ChaCha20-Poly1305, with a key from argon2id.
type lockedKey struct {
	Salt       []byte `json:"salt"`
	Ciphertext []byte `json:"ciphertext"`
}

var errNoAccount = errors.New(`run "shinedm register LOGIN --server URL" to create one, or "shinedm login" if you have a recovery key`)

func readKeyFile(path string) (file keyFile, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, failWith(exitNotSignedIn, "there is no account in %s: %w", filepath.Dir(path), errNoAccount)
	} else if err != nil {
		return file, err
	}
	err = json.Unmarshal(text, &file)
	switch {
	case file.Format > keyFormat:
		return file, fmt.Errorf("%s has format %d and this version knows only %d; upgrade shinedm", path, file.Format, keyFormat)
	case err != nil || file.Format < 1 || file.Locked == nil && !areSeeds(file.Seeds):
		return file, fmt.Errorf(`%s is damaged; move it away and run "shinedm login" with your recovery key`, path)
	}
	for _, step := range keySteps[file.Format-1:] {
		step(&file)
	}
	return file, nil
}

func areSeeds(seeds []byte) bool { return len(seeds) > 0 && len(seeds)%ed25519.SeedSize == 0 }

// newKeyFile locks the key unless passphrase is empty.
func newKeyFile(account client.Account, passphrase string) keyFile {
	file := keyFile{Format: keyFormat, Login: account.Login, Server: account.Server}
	if len(account.Retired) == 0 {
		file.Format = 1 // An older version can still read it.
	}
	for _, key := range account.Keys() {
		file.Seeds = append(file.Seeds, key.Seed()...)
	}
	if passphrase != "" {
		locked := &lockedKey{Salt: []byte(rand.Text())}
		aead, nonce := locked.cipher(passphrase)
		locked.Ciphertext = aead.Seal(nil, nonce, file.Seeds, nil)
		file.Seeds, file.Locked = nil, locked
	}
	return file
}

// cipher uses RFC 9106's second recommended setting. Each salt is used once, so the nonce can be zero.
func (l *lockedKey) cipher(passphrase string) (aead cipher.AEAD, nonce []byte) {
	const passes, memoryKiB, lanes = 3, 64 << 10, 4
	// Keyboards differ in how they spell an accented letter.
	key := argon2.IDKey(norm.NFC.Bytes([]byte(passphrase)), l.Salt, passes, memoryKiB, lanes, chacha20poly1305.KeySize)
	aead, err := chacha20poly1305.New(key)
	if err != nil {
		panic(err) // The key has the right size.
	}
	return aead, make([]byte, aead.NonceSize())
}

// unlock asks for the passphrase if the key is locked.
func (f *keyFile) unlock(ctx context.Context) (account client.Account, err error) {
	seeds := f.Seeds
	if f.Locked != nil {
		if f.passphrase, err = askPassphrase(ctx, "SHINEDM_PASSPHRASE", "Passphrase: "); err != nil {
			return account, failWith(exitNotSignedIn, "the key is locked: %w", err)
		}
		aead, nonce := f.Locked.cipher(f.passphrase)
		if seeds, err = aead.Open(nil, nonce, f.Locked.Ciphertext, nil); err != nil || !areSeeds(seeds) {
			return account, failWith(exitNotSignedIn, `wrong passphrase. If it is lost, move key.json away and run "shinedm login" with your recovery key`)
		}
	}
	var keys []ed25519.PrivateKey
	for seed := range slices.Chunk(seeds, ed25519.SeedSize) {
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	return client.Account{Login: f.Login, Server: f.Server, Key: keys[0], Retired: keys[1:]}, nil
}

// create fails if there is a file at path.
func (f keyFile) create(path string) error {
	text, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return writeNewFile(path, slices.Concat(text, []byte("\n")), 0o600)
}

// replace swaps the file at path for f in one step. f must still hold every key that the server may have.
func (f keyFile) replace(path string) error {
	text, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(path, append(text, '\n'))
}

// nextSuffix starts the end of the name under which replaceFile writes.
const nextSuffix = ".next-"

// replaceFile writes a secret durably, so that a crash leaves the old content or the new.
func replaceFile(path string, content []byte) error {
	next := path + nextSuffix + rand.Text()
	if err := writeNewFile(next, content, 0o600); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return errors.Join(err, os.Remove(next))
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// writeNewFile writes durably, overwrites nothing, follows no link at path, and leaves nothing if it fails.
func writeNewFile(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// syncFolder makes a new name durable, on the systems that have a way to.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}
