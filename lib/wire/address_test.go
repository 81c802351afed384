package wire_test

import (
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/wire"
)

func TestATypedUserGetsTheSpellingOfBlocks(t *testing.T) {
	for typed, want := range map[string]string{
		" Bob ": "Bob", "Bob@B.Example.\n": "Bob@b.example", "bob@b.example:443": "bob@b.example", "bob@b.example:08443": "bob@b.example:8443",
		"bob@Пример.рф": "bob@xn--e1afmkfd.xn--p1ai", "bob@127.0.0.1:7070": "bob@127.0.0.1:7070", "Bob@OWN.example:443": "Bob",
	} {
		if got, err := wire.TypedUser(typed, "own.example"); got != want || err != nil {
			t.Errorf("%q: %q, %v; want %q", typed, got, err, want)
		}
	}
	for typed, cause := range map[string]string{
		"": "login", "@b.example": "login", "bob@": "host", "bob@b.example:0": "host", "bob@https://b.example": "host", "bob@a@b": "host",
		strings.Repeat("b", 51) + "@b.example": "at most 60 bytes",
	} {
		if got, err := wire.TypedUser(typed, "own.example"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %q, %v; want an error about %s", typed, got, err, cause)
		}
	}
}

func TestAServersURLSuggestsItsHost(t *testing.T) {
	for url, want := range map[string]string{"wss://b.example/ws": "b.example", "ws://127.0.0.1:7070/ws": "127.0.0.1:7070", "ws://[::1]:7070/ws": "", "": ""} {
		if got := wire.HostOf(url); got != want {
			t.Errorf("%q: %q, want %q", url, got, want)
		}
	}
}
