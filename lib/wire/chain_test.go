package wire

import (
	"crypto/ed25519"
	"encoding/json"
	"os"
	"testing"
)

type chainVectors struct {
	Keys []struct {
		Seed []byte `json:"seedB64"`
	} `json:"keys"`
	Cases []struct {
		Name    string              `json:"name"`
		User    string              `json:"user"`
		Pinned  ed25519.PublicKey   `json:"pinnedB64"`
		Earlier []ed25519.PublicKey `json:"earlierB64"`
		Record  User                `json:"record"`
		Verdict ChainVerdict        `json:"verdict"`
	} `json:"cases"`
}

func readChainVectors(t *testing.T) (vectors chainVectors) {
	t.Helper()
	text, err := os.ReadFile("../../testdata/vectors/key-chain.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &vectors); err != nil || len(vectors.Cases) == 0 {
		t.Fatalf("read %d cases: %v", len(vectors.Cases), err)
	}
	return vectors
}

func TestJudgeChainAgreesWithTheVectors(t *testing.T) {
	for _, c := range readChainVectors(t).Cases {
		if got := JudgeChain(c.User, c.Pinned, c.Record, c.Earlier...); got != c.Verdict {
			t.Errorf("%s: got %q, want %q", c.Name, got, c.Verdict)
		}
	}
}

func TestRetireSignsAsTheVectorsDo(t *testing.T) {
	vectors := readChainVectors(t)
	first, second := ed25519.NewKeyFromSeed(vectors.Keys[0].Seed), ed25519.NewKeyFromSeed(vectors.Keys[1].Seed)
	want := vectors.Cases[2].Record.PreviousKeys[0] // This case is one step, from the first key to the second.
	if got := Retire("Ben", first, second, want.UntilMs); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
