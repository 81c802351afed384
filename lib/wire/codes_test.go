package wire

import (
	"bytes"
	"os"
	"testing"
)

func TestTheProtocolNamesEveryRefusal(t *testing.T) {
	protocol, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	for code := range statuses {
		if !bytes.Contains(protocol, []byte("`"+code+"`")) {
			t.Errorf("docs/protocol.md does not name %s", code)
		}
	}
}
