package e2ee

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Plaintexts are padded with blanks, so that a body's length says little, and a reader that knows nothing of it still shows the text.
const (
	minTextSize = 128
	// minNoteSize has room for any reaction, so that all of them have one length.
	minNoteSize = 208
	// padStart tells padding from blanks that were typed.
	padStart = "\t"
)

// Content is what a message says.
type Content struct {
	Text  string
	Files []File
	// Answers is the message that this one replies to, or nil.
	Answers *envelope.ID
}

// Plaintext returns what is sealed: the text, its padding, and then the markers. It fails unless Seal would take that.
// What the files' About says is left out if there is no room for it.
func (c Content) Plaintext() (string, error) {
	padded := c.compose(c.Text + padStart)
	if len(padded) > MaxTextSize {
		c.Files = slices.Clone(c.Files)
		for i := range c.Files {
			c.Files[i].About = About{}
		}
		padded = c.compose(c.Text + padStart)
	}
	if len(padded) <= MaxTextSize {
		padded = c.compose(c.Text + padStart + strings.Repeat(" ", paddedSize(len(padded))-len(padded)))
		return padded, CheckText(padded)
	}
	bare := c.compose(c.Text)
	if err := CheckText(bare); err != nil {
		return "", err
	}
	if unpad(c.Text, len(bare)) != c.Text { // Its own last blanks would be taken for padding.
		return "", fmt.Errorf("the message is %d bytes long, and the limit for one that ends in a tab is %d", len(bare), MaxTextSize-1)
	}
	return bare, nil
}

func (c Content) compose(text string) string { return ComposeReply(Compose(text, c.Files), c.Answers) }

// ReadContent is the inverse of [Content.Plaintext], for the plaintext of b. It also reads one that has no padding.
func ReadContent(plaintext string, b *envelope.Block) (c Content) {
	rest, answers := SplitReply(plaintext, b.ID)
	text, files := Split(rest, b.Attachments)
	return Content{unpad(text, len(plaintext)), files, answers}
}

// PadNote returns a note's JSON with blanks after it.
func PadNote(note string) string {
	return note + strings.Repeat(" ", max(0, paddedSize(max(len(note), minNoteSize))-len(note)))
}

// paddedSize rounds up by less than an eighth.
func paddedSize(size int) int {
	size = max(size, minTextSize)
	step := 1 << (bits.Len(uint(size)) - 4)
	return min((size+step-1)/step*step, MaxTextSize)
}

// unpad leaves a text alone unless the whole plaintext has a length that padding gives.
func unpad(text string, plaintextSize int) string {
	typed, hasPadding := strings.CutSuffix(strings.TrimRight(text, " "), padStart)
	if !hasPadding || paddedSize(plaintextSize) != plaintextSize {
		return text
	}
	return typed
}
