package e2ee_test

import (
	"testing"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

func TestReplyMarkers(t *testing.T) {
	id := envelope.ID{From: "bob@b.example", To: "Alice@a.example", TimeMs: 9}
	answered := envelope.ID{From: id.To, To: id.From, TimeMs: 5, Nonce: 4294967295}
	const marker = "<<reply:reply-format(1.0):Alice@a.example|5|4294967295>>"
	for text, want := range map[string]string{"": marker, "yes": "yes\n" + marker, "yes\n": "yes\n\n" + marker, marker: marker + "\n" + marker} {
		plaintext := e2ee.ComposeReply(text, &answered)
		if rest, got := e2ee.SplitReply(plaintext, id); plaintext != want || rest != text || got == nil || *got != answered {
			t.Errorf("%q became %q, and then %q answering %v", text, plaintext, rest, got)
		}
	}
	for _, text := range []string{
		marker + " is not at the end",
		"<<reply:reply-format(1.0):carol|5|1>>",
		"<<reply:reply-format(1.0):alice|5|1>>",
		"<<reply:reply-format(1.0):bob@b.example|5|4294967296>>",
		"<<reply:reply-format(2.0):bob@b.example|5|1>>",
	} {
		if rest, got := e2ee.SplitReply(text, id); rest != text || got != nil {
			t.Errorf("%q became %q answering %v", text, rest, got)
		}
	}
}
