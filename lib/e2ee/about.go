package e2ee

import (
	"encoding/base64"
	"fmt"
	"image"
	"strconv"
	"strings"
)

const (
	aboutPrefix    = "about;"
	maxSide        = 65_535
	maxDurationMs  = 1_000_000_000
	maxPreviewSide = 32
)

// About is what a file's sender says of it beyond its name and size. Each field is optional, and may be untrue.
type About struct {
	// Width and Height are in pixels, as a picture is shown.
	Width, Height int
	// DurationMs is a recording's length.
	DurationMs int
	// Preview is a few pixels as they travel. See [About.PreviewImage].
	Preview string
}

// PreviewImage returns the preview, which is to be stretched over Width and Height, or nil if there is none.
func (a About) PreviewImage() image.Image {
	raw, err := base64.RawURLEncoding.DecodeString(a.Preview)
	if err != nil || len(raw) < 2 {
		return nil
	}
	columns, rows, rgb := int(raw[0]), int(raw[1]), raw[2:]
	if !within(columns, maxPreviewSide) || !within(rows, maxPreviewSide) || len(rgb) != columns*rows*3 {
		return nil
	}
	preview := image.NewRGBA(image.Rect(0, 0, columns, rows))
	for i := range columns * rows {
		copy(preview.Pix[4*i:], rgb[3*i:3*i+3])
		preview.Pix[4*i+3] = 0xff
	}
	return preview
}

func within(number, most int) bool { return number >= 1 && number <= most }

// wellFormed leaves out the fields that are not.
func (a About) wellFormed() About {
	if !within(a.Width, maxSide) || !within(a.Height, maxSide) {
		a.Width, a.Height = 0, 0
	}
	if !within(a.DurationMs, maxDurationMs) {
		a.DurationMs = 0
	}
	if strings.ContainsAny(a.Preview, "\r\n") || a.PreviewImage() == nil { // The decoder passes over line breaks.
		a.Preview = ""
	}
	return a
}

// asName returns what stands for the name in a file's second marker, or nothing if there is nothing to say.
func (a About) asName() string {
	a = a.wellFormed()
	var fields []string
	if a.Width > 0 {
		fields = append(fields, fmt.Sprintf("w=%d;h=%d", a.Width, a.Height))
	}
	if a.DurationMs > 0 {
		fields = append(fields, fmt.Sprintf("ms=%d", a.DurationMs))
	}
	if a.Preview != "" {
		fields = append(fields, "preview="+a.Preview)
	}
	if len(fields) == 0 {
		return ""
	}
	return aboutPrefix + strings.Join(fields, ";")
}

// parseAbout is the inverse of asName. It is false for any other name.
func parseAbout(name string) (About, bool) {
	list, ok := strings.CutPrefix(name, aboutPrefix)
	if !ok {
		return About{}, false
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(list, ";") {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	number := func(key string) int {
		n, err := strconv.ParseUint(fields[key], 10, 31)
		if err != nil {
			return 0
		}
		return int(n)
	}
	return About{number("w"), number("h"), number("ms"), fields["preview"]}.wellFormed(), true
}
