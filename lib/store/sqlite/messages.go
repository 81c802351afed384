package sqlite

import (
	"context"

	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// Commit implements store.Messages.
func (s *Store) Commit(ctx context.Context, sub store.Submission) (change store.Change, err error) {
	key := sub.Key()
	err = s.write(ctx, func(w *writer) error {
		stored, err := w.records(key, key.Boundary())
		if err != nil {
			return err
		}
		change = store.Plan(sub, stored[0], stored[1].Deletion, w.stamps(sub.Now, store.StampsPerPlan))
		if change.Outcome != rules.Applied {
			return nil
		}
		if err := change.CheckFiles(w.file); err != nil {
			return err
		}
		return w.apply(&change)
	})
	return change, err
}

func (w *writer) apply(c *store.Change) error {
	if !c.Old.IsZero() {
		if err := w.remove(c); err != nil {
			return err
		}
	}
	if !c.New.IsZero() {
		if err := w.insert(c); err != nil {
			return err
		}
	}
	for _, d := range c.Added {
		if d.Login != c.AckedBy.Login {
			continue
		}
		if err := w.exec("REPLACE INTO acks VALUES (?, ?, ?)", int64(d.Stamp), int64(c.AckedBy.Slot), c.AckedBy.Tag); err != nil {
			return err
		}
	}
	for _, f := range c.Files {
		if err := w.exec("UPDATE files SET ref_count = ref_count + ? WHERE hash = ?", f.Delta, f.Hash[:]); err != nil {
			return err
		}
	}
	return w.addJobs(c.Jobs...)
}

func (w *writer) insert(c *store.Change) error {
	r, k, id := c.New, c.Key, rowID(c.New)
	indexed := !c.Old.IsZero() || k.Kind == store.KindBoundary
	if w.highestID = max(w.highestID, id); !indexed {
		w.tail.add(k, id)
	}
	return w.exec("INSERT INTO records (id, indexed, "+keyColumns+", "+recordColumns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		id, indexed, k.From, k.To, int64(k.TimeMs), int64(k.Nonce), int64(k.Kind),
		int64(r.ToStamp), int64(r.FromStamp), store.Raw(r.Incoming), store.Raw(r.Outgoing), store.Raw(r.Deletion))
}

func (w *writer) remove(c *store.Change) error {
	if err := w.exec("DELETE FROM records WHERE id = ?", rowID(c.Old)); err != nil {
		return err
	}
	if rowID(c.New) < rowID(c.Old) {
		if err := w.retire(rowID(c.Old)); err != nil {
			return err
		}
	}
	for _, d := range c.Removed {
		if err := w.exec("DELETE FROM acks WHERE stamp = ?", int64(d.Stamp)); err != nil {
			return err
		}
	}
	return w.exec("INSERT OR IGNORE INTO scrub_due VALUES (1)")
}

func rowID(r store.Record) int64 { return int64(max(r.ToStamp, r.FromStamp)) }

var belowBoundaryQuery = func() string {
	oneWay := func(users string) string {
		return selectRecords(keyColumns+", "+recordColumns, "records_by_key", users+" AND time_ms < ?3 AND kind <> ?4", "0")
	}
	return oneWay("from_login = ?1 AND to_login = ?2") + " UNION ALL " + oneWay("from_login = ?2 AND to_login = ?1 AND ?1 <> ?2") + " LIMIT ?5"
}()

// Erase implements store.Messages.
func (s *Store) Erase(ctx context.Context, key store.Key, limit int) (done bool, err error) {
	defer s.rows.clear()
	err = s.write(ctx, func(w *writer) error {
		stored, err := w.records(key)
		boundary := stored[0]
		if done = boundary.IsZero(); err != nil || done {
			return err
		}
		below, err := all(w.conn, scanKeyed, belowBoundaryQuery, key.From, key.To, boundary.Deletion.TimeMs, store.KindBoundary, limit+1)
		done = len(below) <= limit
		for i := 0; i < min(len(below), limit) && err == nil; i++ {
			err = w.erase(store.Erasure(below[i].Key, below[i].Record))
		}
		return err
	})
	return done && err == nil, err
}
