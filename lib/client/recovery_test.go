package client_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/client"
)

func TestPastedRecoveryTexts(t *testing.T) {
	text, err := os.ReadFile("../../testdata/vectors/pasted.json")
	if err != nil {
		t.Fatal(err)
	}
	// An empty Want means that the text is malformed.
	var vectors struct {
		Recoveries []struct{ Pasted, Want string }
	}
	if err := json.Unmarshal(text, &vectors); err != nil || len(vectors.Recoveries) == 0 {
		t.Fatalf("there are no vectors: %v", err)
	}
	for _, row := range vectors.Recoveries {
		var got string
		account, err := client.ParseRecovery(row.Pasted)
		if err == nil {
			got = strings.TrimPrefix(account.Recovery(), "login: \nserver: \n")
		}
		if got != row.Want {
			t.Errorf("%q is read as %q, %v, want %q", row.Pasted, got, err, row.Want)
		}
	}
}
