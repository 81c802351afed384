package core

import (
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// blockField is a payload's field that carries a block.
type blockField struct {
	name, text string
	takes      func(envelope.Type) bool
}

func pairBlocks(p *wire.Submit) ([]*envelope.Signed, error) {
	blocks, err := parseBlocks(
		blockField{"incomingBlobB64", p.IncomingBlobB64, envelope.Type.IsIncoming},
		blockField{"outgoingBlobB64", p.OutgoingBlobB64, envelope.Type.IsOutgoing},
	)
	if err != nil {
		return nil, err
	}
	in, out := blocks[0], blocks[1]
	sameTimes := in.RevisionTimeMs == out.RevisionTimeMs && in.ExpiresAtMs == out.ExpiresAtMs
	if in.Type.IsMessage() != out.Type.IsMessage() || in.Lower() != out.Lower() || !sameTimes {
		return nil, wire.Refuse(wire.CodePairMismatch,
			"the copies must be types 1 and 2, or 3 and 4, and agree in from, to, timeMs, nonce, revisionTimeMs and expiresAtMs")
	}
	return blocks, nil
}

func incomingBlock(p *wire.Submit) ([]*envelope.Signed, error) {
	return parseBlocks(blockField{"incomingBlobB64", p.IncomingBlobB64, envelope.Type.IsIncoming})
}

func tombstoneBlock(p *wire.Submit) ([]*envelope.Signed, error) {
	return parseBlocks(blockField{"blobB64", p.BlobB64, envelope.Type.IsTombstone})
}

func boundaryBlock(p *wire.Submit) ([]*envelope.Signed, error) {
	return parseBlocks(blockField{"blobB64", p.BlobB64, envelope.Type.IsBoundary})
}

// parseBlocks makes each check of every field before the next check of any, which is the protocol's order.
func parseBlocks(fields ...blockField) (blocks []*envelope.Signed, err error) {
	for _, f := range fields {
		if blank(f.text) {
			return nil, wire.Missing(f.name)
		}
	}
	raws := make([][]byte, len(fields))
	for i, f := range fields {
		if raws[i], err = wire.DecodeBase64(f.text); err != nil {
			return nil, wire.Refuse(wire.CodeBadBase64, "%s is not standard base64", f.name)
		}
	}
	blocks = make([]*envelope.Signed, len(fields))
	for i, f := range fields {
		if blocks[i], err = envelope.Parse(raws[i]); err != nil {
			return nil, wire.Refuse(wire.CodeBadBlock, "%s: %v", f.name, err)
		}
	}
	for i, f := range fields {
		if !f.takes(blocks[i].Type) {
			return nil, wire.Refuse(wire.CodeBadMessageType, "%s: type %d does not belong in this op or field", f.name, blocks[i].Type)
		}
	}
	return blocks, nil
}
