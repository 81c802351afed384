package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// acks are some of the blocks that a session has acknowledged, or chose to skip.
type acks struct {
	Session string `json:"session"`
	Blocks  []ack  `json:"blocks"`
}

// ack names a block by key and version, since stamps mean nothing in another store.
type ack struct {
	MessageKey      string `json:"messageKey"`
	RevisionTimeMs  uint64 `json:"revisionTimeMs"`
	ReencryptedAtMs uint64 `json:"reencryptedAtMs"`
}

func ackOf(b *envelope.Signed) ack {
	return ack{MessageKey: b.Lower().MessageKey(b.Type), RevisionTimeMs: b.RevisionTimeMs, ReencryptedAtMs: b.ReencryptedAtMs}
}

func (a *acks) validate() error {
	_, _, err := a.parse("")
	return err
}

func (a *acks) parse(host string) (session store.SessionID, keys []store.Key, err error) {
	if session, err = store.ParseSessionID(a.Session); err != nil {
		return session, nil, errors.New("acks need a session")
	}
	for _, b := range a.Blocks {
		id, t, err := envelope.ParseMessageKey(b.MessageKey)
		if err != nil {
			return session, nil, err
		}
		keys = append(keys, store.KeyAt(host, id, t))
	}
	return session, keys, nil
}

func (e *exporter) acks(ctx context.Context, session store.Session, page []store.Entry) error {
	page = slices.DeleteFunc(page, session.Owed)
	if len(page) == 0 {
		return nil
	}
	keys := make([]store.Key, len(page))
	for i, entry := range page {
		keys[i] = entry.Key
	}
	records, err := store.Current(ctx, e.Store, keys, e.now)
	if err != nil {
		return err
	}
	out := acks{Session: session.ID.String()}
	for i, r := range records {
		for _, d := range r.Deliveries(keys[i]) {
			if d.Login == session.ID.Login && d.Stamp == page[i].Stamp { // or it was replaced since
				out.Blocks = append(out.Blocks, ackOf(d.Block))
			}
		}
	}
	if len(out.Blocks) == 0 {
		return nil
	}
	e.summary.Acks += len(out.Blocks)
	return e.write("acks", &out)
}

func (a *acks) restore(ctx context.Context, im *importer) error {
	session, keys, err := a.parse(im.host)
	if err != nil {
		return err
	}
	// Marks are kept by slot, so those of a skipped session would wipe out its successor's.
	// A session that has asked this store for its history again must still get all of it.
	if here, err := im.Store.Session(ctx, session); errors.Is(err, store.ErrNotFound) || here.Resends > 0 {
		return nil
	} else if err != nil {
		return err
	}
	records, err := im.Store.Records(ctx, keys)
	if err != nil {
		return err
	}
	var stamps []store.Stamp
	for i, r := range records {
		for _, d := range r.Deliveries(keys[i]) {
			if d.Login == session.Login && ackOf(d.Block) == a.Blocks[i] {
				stamps = append(stamps, d.Stamp)
			}
		}
	}
	im.summary.Acks += len(stamps)
	return im.Store.Ack(ctx, session, stamps)
}
