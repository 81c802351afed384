package main

import (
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
	// Format 3 lets spare seeds follow those. A file with none is the same in both.
	func(*keyFile) {},
}

// keyFormat is the newest format that this version knows.
const keyFormat = len(keySteps) + 1

// keyFile is an account on disk. It has either Seeds or Locked.
type keyFile struct {
	Format int    `json:"format"`
	Login  string `json:"login"`
	Server string `json:"server"`
	// Seeds are the present key's seed, the retired ones' and then the spare ones', one after another.
	Seeds  []byte     `json:"key,omitempty"`
	Locked *lockedKey `json:"locked,omitempty"`
	// Spare is how many of the seeds are spare.
	Spare     int  `json:"spare,omitempty"`
	Replacing bool `json:"replacing,omitempty"`
}

// lockedKey is Seeds under ChaCha20-Poly1305, with a key from argon2id.
type lockedKey struct {
	Salt       []byte `json:"salt"`
	Ciphertext []byte `json:"ciphertext"`
}

var errNoAccount = errors.New(`run "shinedm register LOGIN --server URL" to create one, or "shinedm login" if you have a recovery key`)

func noAccountIn(folder string) error {
	return failWith(exitNotSignedIn, "there is no account in %s: %w", folder, errNoAccount)
}

func readKeyFile(path string) (file keyFile, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, noAccountIn(filepath.Dir(path))
	} else if err != nil {
		return file, err
	}
	err = json.Unmarshal(text, &file)
	switch {
	case file.Format > keyFormat:
		return file, fmt.Errorf("%s has format %d and this version knows only %d; upgrade shinedm", path, file.Format, keyFormat)
	case err != nil || file.Format < 1 || file.Locked == nil && !areSeeds(file.Seeds):
		return file, damagedKeyFile(path)
	}
	for _, step := range keySteps[file.Format-1:] {
		step(&file)
	}
	return file, nil
}

func damagedKeyFile(path string) error {
	return fmt.Errorf(`%s is damaged; move it away and run "shinedm login" with your recovery key`, path)
}

func areSeeds(seeds []byte) bool { return len(seeds) > 0 && len(seeds)%ed25519.SeedSize == 0 }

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

// newKeyFile locks the seeds unless the ring has no passphrase.
// It takes the oldest format that can hold them, so that an older version reads the file if it safely can.
func newKeyFile(ring keyring) keyFile {
	file := keyFile{
		Format: 1, Login: ring.account.Login, Server: ring.account.Server, Spare: len(ring.spare), Replacing: ring.replacing,
	}
	if len(ring.account.Retired) > 0 {
		file.Format = 2
	}
	if len(ring.spare) > 0 {
		file.Format = 3
	}
	for _, key := range ring.all() {
		file.Seeds = append(file.Seeds, key.Seed()...)
	}
	if ring.passphrase != "" {
		locked := &lockedKey{Salt: []byte(rand.Text())}
		aead, nonce := locked.cipher(ring.passphrase)
		locked.Ciphertext = aead.Seal(nil, nonce, file.Seeds, nil)
		file.Seeds, file.Locked = nil, locked
	}
	return file
}

// open returns the keys of the file that was read from path. Only a locked one needs the passphrase.
func (f keyFile) open(path, passphrase string) (ring keyring, err error) {
	seeds := f.Seeds
	if f.Locked != nil {
		aead, nonce := f.Locked.cipher(passphrase)
		seeds, err = aead.Open(nil, nonce, f.Locked.Ciphertext, nil)
		if err != nil || !areSeeds(seeds) {
			return ring, failWith(exitNotSignedIn,
				`wrong passphrase. If it is lost, move key.json away and run "shinedm login" with your recovery key`)
		}
		ring.passphrase = passphrase
	}
	var keys []ed25519.PrivateKey
	for seed := range slices.Chunk(seeds, ed25519.SeedSize) {
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	if f.Spare < 0 || f.Spare >= len(keys) || f.Replacing && f.Spare == 0 {
		return ring, damagedKeyFile(path)
	}
	own := len(keys) - f.Spare
	ring.account = client.Account{Login: f.Login, Server: f.Server, Key: keys[0], Retired: keys[1:own:own]}
	ring.spare, ring.replacing = keys[own:], f.Replacing
	return ring, nil
}
