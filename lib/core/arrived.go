package core

import (
	"encoding/base64"
	"math/rand/v2"
	"strconv"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// arrivedEvent is encodeEvent for a wire.Arrived, written out because a backlog does little
// else. Nothing needs escaping: a parsed block's users are letters, digits and "_.-@:".
func arrivedEvent(d store.Delivery, host string, backlog bool) []byte {
	b, baseKey := d.Block, d.Block.BaseKey()
	e := make([]byte, 0, 400+4*len(baseKey)+base64.StdEncoding.EncodedLen(len(b.Raw)))
	text := func(before, value string) { e = append(append(e, before...), value...) }
	number := func(before string, value uint64) { e = strconv.AppendUint(append(e, before...), value, 10) }

	number(`{"op":"`+wire.EventMessageArrived+`","requestId":"evt-`, rand.Uint64())
	text(`","status":200,"ok":true,"event":true,"payload":{"messageKey":"`, baseKey)
	number(`|`, uint64(b.Type))
	text(`","baseKey":"`, baseKey)
	text(`","fromLogin":"`, b.From)
	text(`","toLogin":"`, b.To)
	text(`","targetLogin":"`, d.Target(host))
	number(`","messageType":`, uint64(b.Type))
	number(`,"timeMs":`, b.TimeMs)
	number(`,"nonce":`, uint64(b.Nonce))
	number(`,"revisionTimeMs":`, b.RevisionTimeMs)
	number(`,"reencryptedAtMs":`, b.ReencryptedAtMs)
	text(`,"backlog":`, strconv.FormatBool(backlog))
	if d.Paired {
		text(`,"paired":`, "true")
	}
	e = base64.StdEncoding.AppendEncode(append(e, `,"blobB64":"`...), b.Raw)
	return append(e, `"}}`...)
}
