package e2ee

import (
	"encoding/json"
	"image/color"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
)

func TestAboutVectors(t *testing.T) {
	var vectors struct {
		Attachments []envelope.Attachment
		Cases       []struct {
			Name, Plaintext string
			About           About
			Written         bool
		}
	}
	raw, err := os.ReadFile("../../testdata/vectors/about.json")
	if err != nil || json.Unmarshal(raw, &vectors) != nil || len(vectors.Cases) == 0 {
		t.Fatal("cannot read the vectors", err)
	}
	for _, v := range vectors.Cases {
		text, files := Split(v.Plaintext, vectors.Attachments)
		if text != "look" || len(files) != 1 || files[0].About != v.About {
			t.Errorf("%s is read as %q with %+v", v.Name, text, files)
		}
		if got := Compose(text, files); v.Written && got != v.Plaintext {
			t.Errorf("%s is written as %q", v.Name, got)
		}
	}
}

func TestAPreviewIsItsPixels(t *testing.T) {
	preview := About{Preview: "AgH_AAAAAP8"}.PreviewImage()
	if preview.Bounds().Dx() != 2 || preview.At(0, 0) != (color.RGBA{R: 255, A: 255}) || preview.At(1, 0) != (color.RGBA{B: 255, A: 255}) {
		t.Errorf("got %+v, want a red and a blue pixel", preview)
	}
}

func TestAboutNeverMakesATextTooLong(t *testing.T) {
	file, _ := EncryptFile("a.png", []byte("a"))
	b := aliceToBob
	b.Attachments = []envelope.Attachment{file.Encrypted}
	longest := MaxTextSize - len(Compose("", []File{file})) - len("\t\n")
	file.About = About{Width: 600, Height: 300}
	for size, want := range map[int]About{10: file.About, longest: {}} {
		content := Content{Text: strings.Repeat("x", size), Files: []File{file}}
		plaintext, err := content.Plaintext()
		if got := ReadContent(plaintext, &b); err != nil || got.Text != content.Text || got.Files[0].About != want {
			t.Errorf("%d bytes are read as %d with %+v: %v", size, len(got.Text), got.Files, err)
		}
		if content.Files[0] != file {
			t.Error("the caller's file was changed")
		}
	}
}
