package sqlite

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Deleting rows in random order makes SQLite move their neighbours between pages. With
// this seed, secure_delete alone leaves two of the messages in the file.
func TestScrubLeavesNoByteOfADeletedMessage(t *testing.T) {
	const messages = 3000
	path := filepath.Join(t.TempDir(), "test.db")
	s, random, key := open(t, path), rand.New(rand.NewPCG(97, 1)), ed25519.NewKeyFromSeed(make([]byte, 32))
	if err := s.writer.exec("PRAGMA synchronous = OFF"); err != nil { // only to be quick
		t.Fatal(err)
	}
	commit := func(n int, typ envelope.Type, body string) {
		b, err := envelope.Sign(envelope.Block{ID: envelope.ID{From: "alice", To: "bob", Nonce: uint32(n)}, Type: typ, Body: []byte(body)}, key)
		if err == nil {
			_, err = s.Commit(t.Context(), store.Submission{Blocks: []*envelope.Signed{b}, Now: time.Now()})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	mark := func(n int) string { return fmt.Sprintf("<secret %d>", n) }
	for n := range messages {
		commit(n, envelope.MessageIncoming, strings.Repeat(mark(n), 2+random.IntN(120)))
	}
	order := random.Perm(messages)
	for _, n := range order[:messages*4/5] {
		commit(n, envelope.MessageDeletedBySender, "")
	}
	if err := s.Scrub(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantIntact(t, s)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	stored, _ := os.ReadFile(path)
	found := map[string]bool{}
	for _, rest := range bytes.Split(stored, []byte("<secret ")) {
		number, _, _ := bytes.Cut(rest, []byte(">"))
		found[string(number)] = true
	}
	for i, n := range order {
		if deleted := i < messages*4/5; found[strconv.Itoa(n)] == deleted {
			t.Errorf("message %d: deleted %v, but found %v", n, deleted, deleted)
		}
	}
}
