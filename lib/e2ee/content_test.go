package e2ee

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
)

var aliceToBob = envelope.Block{ID: envelope.ID{From: "alice", To: "bob"}}

func TestPaddingVectors(t *testing.T) {
	var vectors struct {
		Sizes, Notes    [][2]int
		Texts, Unpadded []struct {
			Text, Plaintext string
			Answers         bool
		}
	}
	raw, err := os.ReadFile("../../testdata/vectors/padding.json")
	if err != nil || json.Unmarshal(raw, &vectors) != nil || len(vectors.Texts) == 0 {
		t.Fatal("cannot read the vectors", err)
	}
	for _, size := range vectors.Sizes {
		if got := paddedSize(size[0]); got != size[1] {
			t.Errorf("%d bytes are padded to %d, want %d", size[0], got, size[1])
		}
	}
	for _, size := range vectors.Notes {
		if got := len(PadNote(strings.Repeat("x", size[0]))); got != size[1] {
			t.Errorf("a note of %d bytes is padded to %d, want %d", size[0], got, size[1])
		}
	}
	for _, v := range vectors.Texts {
		content := Content{Text: v.Text}
		if v.Answers {
			content.Answers = &envelope.ID{From: "bob", To: "alice", TimeMs: 1000, Nonce: 7}
		}
		if got, err := content.Plaintext(); got != v.Plaintext || err != nil {
			t.Errorf("%q becomes %q, %v", v.Text, got, err)
		}
	}
	for _, v := range append(vectors.Texts, vectors.Unpadded...) {
		if got := ReadContent(v.Plaintext, &aliceToBob); got.Text != v.Text || (got.Answers != nil) != v.Answers {
			t.Errorf("%q is read as %+v", v.Plaintext, got)
		}
	}
}

func TestAReaderGetsExactlyWhatWasTypedAndLittleIsWasted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	file, _ := EncryptFileInPlace("a.txt", []byte("a"))
	for range 2000 {
		size := []int{random.IntN(300), random.IntN(MaxTextSize), MaxTextSize - random.IntN(8)}[random.IntN(3)]
		ending := []string{"", " ", "\t", "\t ", "\n", " \t\t"}[random.IntN(6)]
		content, b := Content{Text: strings.Repeat("x", max(0, size-len(ending))) + ending}, aliceToBob
		if size < 10_000 && random.IntN(2) == 0 {
			content.Files, b.Attachments = []File{file}, []envelope.Attachment{file.Encrypted}
		}
		plaintext, err := content.Plaintext()
		if err != nil {
			if size != MaxTextSize || !strings.Contains(ending, "\t") {
				t.Fatalf("%d bytes that end in %q: %v", size, ending, err)
			}
			continue
		}
		got, bare := ReadContent(plaintext, &b), len(content.compose(content.Text+"\t"))
		if got.Text != content.Text || len(got.Files) != len(content.Files) || len(plaintext) > max(128, bare+bare/8) {
			t.Fatalf("%d bytes that end in %q are padded to %d, and read as %d", size, ending, len(plaintext), len(got.Text))
		}
	}
}
