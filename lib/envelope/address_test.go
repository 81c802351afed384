package envelope_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
)

func TestAddressVectors(t *testing.T) {
	v, _ := loadVectors(t, "addresses.json")
	for _, text := range v.ValidAddresses {
		if a, err := envelope.ParseAddress(text); err != nil || a.String() != text || !envelope.ValidUser(text) {
			t.Errorf("%q is read as %v, %v", text, a, err)
		}
		if envelope.ValidLogin(text) {
			t.Errorf("%q passes for a plain login", text)
		}
	}
	for _, text := range v.InvalidAddresses {
		if a, err := envelope.ParseAddress(text); err == nil {
			t.Errorf("%q is read as %v", text, a)
		}
	}
	for _, bad := range v.Invalid {
		if _, err := envelope.Parse(bad.BlobB64); err == nil || !strings.HasPrefix(err.Error(), bad.Field+":") {
			t.Errorf("%s: got %v, want an error about %s", bad.Name, err, bad.Field)
		}
	}
}

func TestAMessageKeyFollowsTheRuleOfBlocks(t *testing.T) {
	for _, key := range []string{"a@a.example|b|1|2|1", "a|b@b.example|1|2|1", "a@a.example|b@A.example|1|2|1", "a@|b@|1|2|1"} {
		if _, _, err := envelope.ParseMessageKey(key); err == nil {
			t.Errorf("%q was accepted", key)
		}
	}
}

// An address that parses is safe in a message key and in JSON, and a URL made of its host names that host and nothing else.
func FuzzAddress(f *testing.F) {
	v, _ := loadVectors(f, "addresses.json")
	for _, text := range append(v.ValidAddresses, v.InvalidAddresses...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := envelope.ParseAddress(text)
		if err != nil {
			return
		}
		if a.String() != text || len(text) > envelope.MaxAddressLength || strings.ContainsAny(text, "|~ \"\\") {
			t.Fatalf("read as %+v", a)
		}
		if u, err := url.Parse("wss://" + a.Host + "/ws"); err != nil || u.Host != a.Host || u.Path != "/ws" || u.User != nil || u.Port() == "443" {
			t.Fatalf("its URL is %v, %v", u, err)
		}
		id := envelope.ID{From: text, To: "x@other.example"}.Lower()
		if strings.EqualFold(a.Host, "other.example") {
			return
		}
		if got, _, err := envelope.ParseMessageKey(id.MessageKey(1)); err != nil || got != id {
			t.Fatalf("its message key is read as %v, %v", got, err)
		}
	})
}
