package photo

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"os"
	"reflect"
	"testing"
)

type vector struct {
	Name        string
	File, Clean []byte
	Refused     string
}

func vectors(t testing.TB) []vector {
	var all struct{ Cases []vector }
	raw, err := os.ReadFile("../../../../testdata/vectors/photos.json")
	if err != nil || json.Unmarshal(raw, &all) != nil || len(all.Cases) == 0 {
		t.Fatal("cannot read the vectors", err)
	}
	return all.Cases
}

func TestVectors(t *testing.T) {
	for _, v := range vectors(t) {
		got, err := Clean(v.File)
		want := map[string]error{"damaged": ErrDamaged, "format": ErrFormat}[v.Refused]
		if !errors.Is(err, want) || !bytes.Equal(got, v.Clean) {
			t.Errorf("%s: got %d bytes and %v, want %d and %v", v.Name, len(got), err, len(v.Clean), want)
		}
		before, format, err := image.Decode(bytes.NewReader(v.File))
		if err != nil || v.Refused != "" {
			continue
		}
		after, _, err := image.Decode(bytes.NewReader(got))
		if err != nil || !reflect.DeepEqual(before, after) || bytes.Contains(got, []byte("SECRET")) {
			t.Errorf("%s: the %s has other pixels, or still has its secret: %v", v.Name, format, err)
		}
	}
}

func FuzzClean(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add(v.File)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		clean, err := Clean(file)
		if err != nil || len(clean) == riffHeaderSize {
			return
		}
		if again, err := Clean(clean); err != nil || !bytes.Equal(again, clean) {
			t.Errorf("cleaning it again gives %x and %v, not %x", again, err, clean)
		}
	})
}
