package core

import (
	"context"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// inFlightFor is how long an event, or an ack of its earlier version, may be on its way.
const inFlightFor = 30 * time.Second

// acked is a parsed wire.Ack.
type acked struct {
	id      envelope.ID
	typ     envelope.Type
	version *envelope.Version // nil if the ack names none
}

func (c *Core) ack(ctx context.Context, call *call, p *wire.Acks) (any, error) {
	conn, err := c.loggedIn(ctx, call)
	if err != nil {
		return nil, err
	}
	call.withoutReply = p.Reply != nil && !*p.Reply
	acks, err := parseAcks(p)
	if err == nil && p.Checkpoint > 0 {
		// This comes first, so that no ack is stored which a restored device could not learn of.
		err = c.deps.Store.UpdateSession(ctx, conn.Session, func(s *store.Session) { s.Checkpoint = max(s.Checkpoint, p.Checkpoint) })
		err = doing("storing a checkpoint", refuseIf(err, store.ErrNotFound, errNoSession))
	}
	if err != nil || len(acks) == 0 {
		return wire.Empty{}, err
	}
	keys := make([]store.Key, len(acks))
	for i, a := range acks {
		keys[i] = store.KeyAt(c.config.Hosts.Own, a.id, a.typ)
	}
	records, err := c.deps.Store.Records(ctx, keys)
	if err != nil {
		return nil, doing("reading the acknowledged records", err)
	}
	var stamps []store.Stamp
	for i, record := range records {
		for _, d := range record.Deliveries(keys[i]) {
			if d.Login == conn.Session.Login && acks[i].covers(d, c.deps.Now()) && !slices.Contains(stamps, d.Stamp) {
				stamps = append(stamps, d.Stamp)
			}
		}
	}
	if len(stamps) == 0 {
		return wire.Empty{}, nil
	}
	// A new version gets a new stamp, so an edit that lands just now is not covered.
	return wire.Empty{}, doing("storing acks", c.deps.Store.Ack(ctx, conn.AckID(), stamps))
}

// parseAcks leaves out what cannot name a block: acknowledging the unknown does nothing.
func parseAcks(p *wire.Acks) (acks []acked, err error) {
	list := p.Acks
	if list == nil && p.Checkpoint == 0 || p.MessageKey != "" {
		list = append(list, p.Ack)
	}
	if len(list) > wire.MaxAcks {
		return nil, wire.Refuse(wire.CodeBadFields, "acks takes at most %d", wire.MaxAcks)
	}
	for _, a := range list {
		if blank(a.MessageKey) {
			return nil, wire.Missing("messageKey")
		}
		if id, typ, err := envelope.ParseMessageKey(a.MessageKey); err == nil {
			acks = append(acks, acked{id: id.Lower(), typ: typ, version: versionOf(a)})
		}
	}
	return acks, nil
}

func versionOf(a wire.Ack) *envelope.Version {
	if a.RevisionTimeMs == nil && a.ReencryptedAtMs == nil {
		return nil
	}
	var v envelope.Version
	if a.RevisionTimeMs != nil {
		v.RevisionTimeMs = *a.RevisionTimeMs
	}
	if a.ReencryptedAtMs != nil {
		v.ReencryptedAtMs = *a.ReencryptedAtMs
	}
	return &v
}

func (a acked) covers(d store.Delivery, now time.Time) bool {
	b := d.Block
	switch {
	case b.Type != a.typ || b.Lower() != a.id:
		return false
	case b.Type.IsTombstone() || b.Type.IsBoundary(): // these have one version only
		return true
	case a.version != nil:
		return b.Version == *a.version
	}
	return b.Version == envelope.Version{} || now.Sub(d.Stamp.Time()) > inFlightFor
}
