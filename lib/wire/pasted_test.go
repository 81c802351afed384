package wire_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/wire"
)

func TestPastedVectors(t *testing.T) {
	text, err := os.ReadFile("../../testdata/vectors/pasted.json")
	if err != nil {
		t.Fatal(err)
	}
	// An empty Want means that the text is malformed.
	var vectors struct {
		Users, Invites, Servers, Fingerprints []struct{ Pasted, Want string }
	}
	if err := json.Unmarshal(text, &vectors); err != nil {
		t.Fatal(err)
	}
	check := func(rows []struct{ Pasted, Want string }, read func(string) (string, error)) {
		if len(rows) == 0 {
			t.Error("a list of vectors is empty")
		}
		for _, row := range rows {
			if got, err := read(row.Pasted); got != row.Want || (err != nil) != (row.Want == "") {
				t.Errorf("%q is read as %q, %v, want %q", row.Pasted, got, err, row.Want)
			}
		}
	}
	check(vectors.Users, func(text string) (string, error) { return wire.TypedUser(wire.LinkedUser(text), "") })
	check(vectors.Servers, wire.TypedServerURL)
	check(vectors.Fingerprints, wire.TypedFingerprint)
	check(vectors.Invites, func(text string) (string, error) {
		code, server, err := wire.TypedInvite(text)
		return strings.TrimSpace(code + " " + server), err
	})
}
