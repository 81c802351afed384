package client

import (
	"encoding/json"
	"os"
	"testing"
)

func TestSearchVectors(t *testing.T) {
	text, err := os.ReadFile("../../testdata/vectors/search.json")
	if err != nil {
		t.Fatal(err)
	}
	var vectors struct{ Found, NotFound [][2]string }
	if err := json.Unmarshal(text, &vectors); err != nil || len(vectors.Found) == 0 || len(vectors.NotFound) == 0 {
		t.Fatalf("there are no vectors: %v", err)
	}
	for want, rows := range map[bool][][2]string{true: vectors.Found, false: vectors.NotFound} {
		for _, row := range rows {
			if got := parseQuery(row[0]).matches(row[1]); got != want {
				t.Errorf("%q in %q: got %t, want %t", row[0], row[1], got, want)
			}
		}
	}
}
