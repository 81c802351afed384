package e2ee

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"mime"
	"path"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// FileOverhead is how much longer a file's ciphertext is than the file.
const FileOverhead = tagSize

// File describes an encrypted attachment. It holds the file's key, so it travels
// only inside an encrypted body.
type File struct {
	// Kind is "photo", "video", "audio" or "file".
	Kind string
	// Name is the sender's text. It may hold anything, so never use it as a path as it is.
	Name string
	// Size and Hash are those of the file itself.
	Size uint64
	Hash envelope.Hash
	// Encrypted names the ciphertext, as the block lists it and a server stores it.
	Encrypted envelope.Attachment
	Key       [32]byte
	Nonce     [12]byte
	About
}

// EncryptFile encrypts content under a fresh key, and returns its description and
// its ciphertext. It leaves content as it is.
func EncryptFile(name string, content []byte) (File, []byte) { return encryptFile(name, content, nil) }

// EncryptFileInPlace is EncryptFile, but overwrites content. It allocates nothing
// if content has FileOverhead bytes of spare capacity.
func EncryptFileInPlace(name string, content []byte) (File, []byte) {
	return encryptFile(name, content, content[:0])
}

func encryptFile(name string, content, into []byte) (File, []byte) {
	f := File{Kind: kindOf(name), Name: markerName(name), Size: uint64(len(content)), Hash: sha256.Sum256(content)}
	// Since Go 1.24, rand.Read never returns an error.
	_, _ = rand.Read(f.Key[:])
	_, _ = rand.Read(f.Nonce[:])
	ciphertext := f.aead().Seal(into, f.Nonce[:], content, nil)
	f.Encrypted = envelope.Attachment{Hash: sha256.Sum256(ciphertext), Size: uint64(len(ciphertext))}
	return f, ciphertext
}

// Decrypt returns the file's content, after checking both hashes and both sizes.
// It leaves ciphertext as it is.
func (f File) Decrypt(ciphertext []byte) ([]byte, error) {
	if uint64(len(ciphertext)) != f.Encrypted.Size || sha256.Sum256(ciphertext) != f.Encrypted.Hash {
		return nil, errors.New("the downloaded bytes are not those that the message names")
	}
	content, err := f.aead().Open(nil, f.Nonce[:], ciphertext, nil)
	if err != nil {
		return nil, ErrDecrypt
	}
	if uint64(len(content)) != f.Size || sha256.Sum256(content) != f.Hash {
		return nil, errors.New("the decrypted file is not the one that the message describes")
	}
	return content, nil
}

func (f File) aead() cipher.AEAD {
	block, err := aes.NewCipher(f.Key[:])
	if err != nil {
		panic(err) // 32 bytes are always an AES key.
	}
	aead, err := cipher.NewGCM(block)
	if err != nil {
		panic(err) // AES always has GCM's block size.
	}
	return aead
}

func kindOf(name string) string {
	switch family, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), "/"); family {
	case "image":
		return "photo"
	case "video", "audio":
		return family
	}
	return "file"
}
