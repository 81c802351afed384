package core

import (
	"regexp"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestArrivedEventIsWhatTheEncoderWrites(t *testing.T) {
	b := &envelope.Signed{Raw: []byte{0xfb, 0xff, 0, '"'}, Block: envelope.Block{
		ID:   envelope.ID{From: "A.l-i_ce", To: "Bob", TimeMs: 1<<63 - 1, Nonce: 1<<32 - 1},
		Type: envelope.MessageIncoming, Version: envelope.Version{RevisionTimeMs: 7, ReencryptedAtMs: 8},
	}}
	anyID := regexp.MustCompile(`"requestId":"[^"]+"`)
	for _, backlog := range []bool{true, false} {
		got := arrivedEvent(store.Delivery{Login: "bob", Block: b, Paired: backlog}, "", backlog)
		want := encodeEvent(wire.EventMessageArrived, wire.Arrived{
			MessageKey: b.Key(), BaseKey: b.BaseKey(), FromLogin: "A.l-i_ce", ToLogin: "Bob", TargetLogin: "Bob", MessageType: 1,
			TimeMs: b.TimeMs, Nonce: b.Nonce, RevisionTimeMs: 7, ReencryptedAtMs: 8, Backlog: backlog, Paired: backlog,
			BlobB64: wire.EncodeBase64(b.Raw),
		})
		if anyID.ReplaceAllString(string(got), "") != anyID.ReplaceAllString(string(want), "") {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}
