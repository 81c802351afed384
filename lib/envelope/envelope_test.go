package envelope_test

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
)

type vectors struct {
	Users []struct {
		Login   string
		SeedB64 []byte
	}
	Valid []struct {
		Name, Format, MessageKey, Signer string
		envelope.Version
		ExpiresAtMs      uint64
		Attachments      []envelope.Attachment
		BodyB64, BlobB64 []byte
	}
	Invalid []struct {
		Name, Field string
		BlobB64     []byte
	}
	ValidAddresses, InvalidAddresses []string
}

func loadVectors(t testing.TB, file string) (v vectors, keys map[string]ed25519.PrivateKey) {
	raw, err := os.ReadFile("../../testdata/vectors/" + file)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(raw, &v); err != nil || len(v.Valid) == 0 || len(v.Invalid) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	keys = map[string]ed25519.PrivateKey{}
	for _, u := range v.Users {
		keys[u.Login] = ed25519.NewKeyFromSeed(u.SeedB64)
	}
	return v, keys
}

func TestValidVectors(t *testing.T) {
	checkValidVectors(t, "blocks.json")
	checkValidVectors(t, "addresses.json")
	checkValidVectors(t, "expiry.json")
}

func checkValidVectors(t *testing.T, file string) {
	v, keys := loadVectors(t, file)
	for _, want := range v.Valid {
		t.Run(want.Name, func(t *testing.T) {
			b, err := envelope.Parse(want.BlobB64)
			if err != nil {
				t.Fatal(err)
			}
			format := b.Format.String()
			if b.ExpiresAtMs != 0 {
				format = "1.2"
			}
			if format != want.Format || b.Key() != want.MessageKey || b.Signer() != want.Signer || b.Version != want.Version ||
				b.ExpiresAtMs != want.ExpiresAtMs || !slices.Equal(b.Attachments, want.Attachments) || !bytes.Equal(b.Body, want.BodyB64) {
				t.Errorf("parsed as %+v", b.Block)
			}
			for login, key := range keys {
				if got := b.Verify(key.Public().(ed25519.PublicKey)); got != (login == want.Signer) {
					t.Errorf("Verify under %s's key = %v", login, got)
				}
			}
			again, err := envelope.Sign(b.Block, keys[want.Signer])
			if err != nil || !bytes.Equal(again.Raw, want.BlobB64) {
				t.Errorf("signing it again gives other bytes (error %v)", err)
			}
			if id, typ, err := envelope.ParseMessageKey(want.MessageKey); err != nil || id != b.ID || typ != b.Type {
				t.Errorf("ParseMessageKey = %v, %v, %v", id, typ, err)
			}
		})
	}
}

func TestInvalidVectorsNameTheirField(t *testing.T) {
	fields := map[string]string{
		"trailing byte": "signature", "truncated": "signature", "unknown prefix": "prefix", "unknown version": "format version",
		"type 9": "type", "empty login": "toLogin", "login of 61 bytes": "toLogin", "separator in a login": "toLogin",
		"thirteen files": "attachments", "empty body in format 1.1": "body", "empty original in format 1.0": "body",
		"tombstone with a body": "body", "tombstone in format 1.0": "type", "receipt with a file": "attachments",
		"message in the legacy receipt format": "type",
	}
	v, _ := loadVectors(t, "blocks.json")
	expiring, _ := loadVectors(t, "expiry.json")
	for _, bad := range append(v.Invalid, expiring.Invalid...) {
		field := cmp.Or(bad.Field, fields[bad.Name])
		if _, err := envelope.Parse(bad.BlobB64); err == nil || !strings.HasPrefix(err.Error(), field+":") {
			t.Errorf("%s: got %v, want an error about %s", bad.Name, err, field)
		}
	}
}

func TestABlockIsExpiredFromItsTimeOn(t *testing.T) {
	timed, lasting := envelope.Block{ExpiresAtMs: 100}, envelope.Block{}
	if timed.Expired(99) || !timed.Expired(100) || lasting.Expired(1<<63) {
		t.Error("only a block with an expiry expires, and at that very millisecond")
	}
}

func TestSignRefusesWhatAFormatCannotHold(t *testing.T) {
	id, body := envelope.ID{From: "alice", To: "bob"}, []byte("x")
	for field, b := range map[string]envelope.Block{
		"reencryptedAtMs": {Format: envelope.Format10, ID: id, Type: 1, Body: body, Version: envelope.Version{ReencryptedAtMs: 1}},
		"revisionTimeMs":  {Format: envelope.FormatLegacy, ID: id, Type: 3, Body: body, Version: envelope.Version{RevisionTimeMs: 1}},
		"expiresAtMs":     {Format: envelope.Format10, ID: id, Type: 1, Body: body, ExpiresAtMs: 1},
		"body":            {ID: id, Type: 1, Body: make([]byte, envelope.MaxBodySize+1)},
		"type":            {Format: 7, ID: id, Type: 1, Body: body},
	} {
		if _, err := envelope.Sign(b, ed25519.NewKeyFromSeed(make([]byte, 32))); err == nil || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("got %v, want an error about %s", err, field)
		}
	}
}

func TestAHashHasOneSpelling(t *testing.T) {
	const text = "g79_zZE-gdNfDQ6U7R7AYR6OO0kJwjsA758HbyBeZ8Y"
	if h, err := envelope.ParseHash(text + "="); err != nil || h.String() != text {
		t.Errorf("with padding: %v, %v", h, err)
	}
	for _, bad := range []string{"", text[1:], text + "A", text + "==", text[:42] + "Z", text[:20] + "\n" + text[20:], strings.ReplaceAll(text, "_", "/")} {
		if _, err := envelope.ParseHash(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// A block has one encoding: whatever parses must encode back to the bytes that were signed.
func FuzzBlock(f *testing.F) {
	for _, file := range []string{"blocks.json", "addresses.json", "expiry.json"} {
		v, _ := loadVectors(f, file)
		for _, b := range v.Valid {
			f.Add(b.BlobB64)
		}
		for _, b := range v.Invalid {
			f.Add(b.BlobB64)
		}
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		b, err := envelope.Parse(raw)
		if err != nil {
			return
		}
		signed, _ := b.Split()
		if again, err := b.Encode(); err != nil || !bytes.Equal(again, signed) {
			t.Fatalf("encodes to %x (error %v)", again, err)
		}
	})
}
