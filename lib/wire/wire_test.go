package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func TestServerURL(t *testing.T) {
	for given, want := range map[string]string{
		"chat.example":                      "wss://chat.example/ws",
		" Chat.Example:8443\r\n":            "wss://chat.example:8443/ws",
		"WSS://chat.example:443/":           "wss://chat.example/ws",
		"https://chat.example/ws/":          "wss://chat.example/ws",
		"http://127.0.0.1:7070":             "ws://127.0.0.1:7070/ws",
		"ws://[::1]:80":                     "ws://[::1]/ws",
		"wss://api.example/Production":      "wss://api.example/Production",
		"":                                  "",
		"ftp://chat.example":                "",
		"wss://user:pass@chat.example":      "",
		"wss://chat.example/a b":            "",
		"wss://chat.example/ws?a=b c":       "",
		"wss://chat.example/ws?\xff":        "",
		"wss://chat.example/\x1b[2J":        "",
		"wss://" + strings.Repeat("a", 255): "",
	} {
		got, err := ServerURL(given)
		if got != want || (err != nil) != (want == "") {
			t.Errorf("ServerURL(%q) = %q, %v; want %q", given, got, err, want)
		}
		if again, _ := ServerURL(got); again != got {
			t.Errorf("%q changes to %q the second time", got, again)
		}
	}
}

func TestOnlyATypedBareLoopbackHostGoesWithoutTLS(t *testing.T) {
	for typed, want := range map[string]string{
		" 127.0.0.1:7070\n":    "ws://127.0.0.1:7070/ws",
		"LocalHost":            "ws://localhost/ws",
		"[::1]:7070":           "ws://[::1]:7070/ws",
		"wss://127.0.0.1:7070": "wss://127.0.0.1:7070/ws",
		"localhost.example":    "wss://localhost.example/ws",
		"192.0.2.1:7070":       "wss://192.0.2.1:7070/ws",
	} {
		if got, err := TypedServerURL(typed); got != want {
			t.Errorf("TypedServerURL(%q) = %q, %v; want %q", typed, got, err, want)
		}
		if got, _ := ServerURL(typed); !strings.HasPrefix(got, "wss://") {
			t.Errorf("on the wire, %q means %q", typed, got)
		}
	}
}

func TestChallengeIsFrom(t *testing.T) {
	for _, c := range []struct {
		dialled, nonce string
		want           bool
	}{
		{"wss://chat.example/ws", "chat.example:443|x", true},
		{"wss://chat.example/ws", "a SHiNE server's", true},
		{"ws://localhost:7070/ws", "127.0.0.1:7070|x", true},
		{"ws://[::1]:7070/ws", "localhost:7070|x", true},
		{"wss://evil.example/ws", "chat.example:443|x", false},
		{"ws://localhost:7071/ws", "127.0.0.1:7070|x", false},
		{"ws://localhost.evil.example:7070/ws", "127.0.0.1:7070|x", false},
	} {
		if got := ChallengeIsFrom(c.dialled, c.nonce); got != c.want {
			t.Errorf("ChallengeIsFrom(%q, %q) = %v", c.dialled, c.nonce, got)
		}
	}
}

func TestParseKey(t *testing.T) {
	const text = "abc/P8znF7A4i8wnSevBSK2ZabI/Re4bYF/Vh3hXasQ=" // begins like an algorithm's name
	want, _ := DecodeBase64(text)
	for _, good := range []string{text, text[:43], "ed25519/" + text, " ED25519/" + text + "\n"} {
		if key, err := ParseKey(good); err != nil || !bytes.Equal(key, want) {
			t.Errorf("ParseKey(%q) = %x, %v", good, key, err)
		}
	}
	for bad, otherAlgorithm := range map[string]bool{"rsa/" + text: true, "P256/" + text: true, "rsa/x": true, "ed25519/!": false, "!!": false, text[4:]: false} {
		if _, err := ParseKey(bad); err == nil || errors.Is(err, ErrKeyAlgorithm) != otherAlgorithm {
			t.Errorf("ParseKey(%q): %v", bad, err)
		}
	}
}
