package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

func TestCleanLeavesNoWayToSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"Привет 👨‍👩‍👧\tשלום": "Привет 👨‍👩‍👧\tשלום",
		"\x1b]0;title\a":    `\u001b]0;title\u0007`,
		"\u009b31m\x7f":     `\u009b31m\u007f`,
		"over\rwritten\b":   `over\u000dwritten\u0008`,
		"gpj.\u202eexe":     `gpj.\u202eexe`,
		"raw \x9b":          "raw \ufffd",
		"one\r\ntwo\nthree": "one\n    two\n    three",
	} {
		if got := clean(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestAnUnreadableMessageSaysWhy(t *testing.T) {
	for err, want := range map[error]string{
		e2ee.ErrUnsupported: "format not supported", e2ee.ErrDecrypt: "could not decrypt", e2ee.ErrDamaged: "message damaged",
	} {
		m := client.Message{From: "alice", To: "bob", Time: time.Now(), Err: err}
		if line := messageLines(m); !strings.HasSuffix(line, "alice -> bob ("+want+")") || form.OfMessage(m).Error != want || preview(m) != "("+want+")" {
			t.Errorf("got %q, want %q", line, want)
		}
	}
}

func TestAReceivedNameStaysInItsFolder(t *testing.T) {
	for name, want := range map[string]string{
		"Отчёт за май.pdf":                      "Отчёт за май.pdf",
		"../../outside.txt":                     "outside.txt",
		"/tmp/absolute":                         "absolute",
		`..\..\windows.ini`:                     "windows.ini",
		"..":                                    "file",
		"folder/":                               "file",
		"":                                      "file",
		" .bash_profile":                        "_.bash_profile",
		"a\x00b\x1b\n?.txt. ":                   "a_b___.txt",
		"photo\u202egpj.exe":                    "photo_gpj.exe",
		"x" + strings.Repeat("я", 300) + ".jpg": "x" + strings.Repeat("я", 109) + ".jpg",
	} {
		dir := t.TempDir()
		if path, err := saveAs(dir, name, nil); err != nil || path != filepath.Join(dir, want) || !utf8.ValidString(path) {
			t.Errorf("%q was saved as %q, %v; want %q", name, path, err, want)
		}
	}
}

func TestSavingFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	if err := os.Symlink(outside, filepath.Join(dir, "a.txt")); err != nil {
		t.Fatal(err)
	}
	path, err := saveAs(dir, "a.txt", []byte("content"))
	if _, missing := os.Stat(outside); err != nil || filepath.Base(path) != "a (2).txt" || missing == nil {
		t.Errorf("saved as %s, %v", path, err)
	}
}
