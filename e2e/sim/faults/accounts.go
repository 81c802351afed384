package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// plot is what happens to the first user's account. A schedule has at most one.
type plot string

const (
	noPlot      plot = ""
	keyReplaced plot = "key changes"
	moved       plot = "moves"
	deleted     plot = "accounts deleted"
)

// recordsLag is how long a server that was not told may go by a user's old record.
const recordsLag = 6 * time.Minute

// changeRecord is the server that keeps u's record. It returns once the old and the new access servers have looked again.
func (w *world) changeRecord(u *user, change func(*store.User)) {
	change(&u.record)
	u.record.Version++
	w.logf("the record of %s has version %d", u.address(), u.record.Version)
	waiting := 0
	for _, s := range w.servers {
		if u.everServedBy(s) {
			waiting++
			w.after(0, func() {
				w.untilDone(func() error {
					_, err := s.call(request{op: wire.OpRefreshUser, payload: wire.Login{Login: u.login}})
					return err
				})
				waiting--
			})
		}
	}
	for waiting > 0 && !w.ending {
		w.sleep(time.Second)
	}
}

// untilDone repeats an attempt, with growing pauses.
func (w *world) untilDone(attempt func() error) {
	for wait := time.Second; !w.ending && attempt() != nil; wait = min(2*wait, time.Minute) {
		w.sleep(w.upTo(wait))
	}
}

// replaceKey is the user's answer to a theft. Afterwards they sign again whatever their servers could not deliver.
func (w *world) replaceKey(u *user) {
	stolen := w.newDevice(u, pick(w, u.servers...))
	w.untilDone(stolen.logIn)
	w.sleep(max(0, w.plotAt-w.elapsed))
	old := u.key
	u.key, w.plotAt = newKey, w.elapsed
	w.changeRecord(u, func(r *store.User) { r.ReplaceKey(public(u.key), w.now()) })
	changed := w.elapsed
	if w.clocksJump { // A record that was fetched under a wrong clock counts as fresh for that much longer.
		changed += shortestJump
	}

	var signers []*device
	for _, s := range u.servers {
		signers = append(signers, w.newDevice(u, s))
	}
	w.afterRest = func() (again bool, err error) {
		w.sleep(max(0, changed+recordsLag-w.elapsed))
		for _, d := range signers {
			w.untilDone(func() error {
				n, err := d.signUndeliveredAgain()
				again = again || n > 0
				return err
			})
		}
		return again, w.checkThiefIsOut(stolen, old)
	}
}

func (d *device) signUndeliveredAgain() (count int, err error) {
	var list wire.UndeliveredList
	if err := d.logIn(); err != nil {
		return 0, err
	}
	defer d.server.close(d.conn)
	if err := d.ask(wire.OpListUndelivered, wire.ListUndelivered{}, &list); err != nil {
		return 0, err
	}
	for _, u := range list.Messages {
		var latest *block
		for _, b := range d.blocks {
			if b.key == u.MessageKey && !b.signer.Equal(d.user.key) && (latest == nil || b.replaces(latest)) {
				latest = b
			}
		}
		if latest == nil {
			d.failf("%s gave up on %s, which no replaced key has signed: %s", d.server.name, u.MessageKey, u.Error)
			break
		}
		d.note("undelivered blocks signed again", latest.name)
		d.signAgain(latest, d.server)
	}
	return len(list.Messages), nil
}

// signAgain sends b under its signer's present key. A message must be a new version for that.
func (w *world) signAgain(b *block, servers ...*server) {
	m := &message{from: b.from, to: b.to, Block: b.Block}
	if !b.Type.IsMessage() {
		w.send(0, servers, w.sign(m, m.Block))
		return
	}
	m.ReencryptedAtMs = max(uint64(w.now().UnixMilli()), m.ReencryptedAtMs+1)
	w.send(0, servers, w.signPair(m)...)
}

func (w *world) checkThiefIsOut(stolen *device, old []byte) error {
	if stolen.resume() == nil || stolen.ask(wire.OpListSessions, wire.Empty{}, &wire.Sessions{}) == nil {
		return fmt.Errorf("%s is still logged in under a replaced key", stolen.name)
	}
	for _, s := range w.serversOf(stolen.user.host) {
		forged := envelope.Block{ID: envelope.ID{From: stolen.user.login, To: stolen.user.login, TimeMs: uint64(w.now().UnixMilli())}, Type: envelope.MessageIncoming, Body: []byte("forged")}
		b := newBlock(forged, old, stolen.user, stolen.user)
		w.signed[b.text] = b
		_, err := s.call(submission(b))
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Code != wire.CodeBadSignature {
			return fmt.Errorf("%s answers a block under a replaced key with: %v", s.name, err) //nolint:errorlint // It may be nil.
		}
	}
	return nil
}

// move gives u other access servers, as a client does. A dropped server that nobody else lists may close down meanwhile.
func (w *world) move(u *user) {
	var history []*block
	fetch := func() {
		for _, s := range u.former {
			history = append(history, w.newDevice(u, s).fetchAll()...)
		}
	}
	restore := func() {
		for _, s := range u.servers {
			w.newDevice(u, s).restore(history)
		}
	}
	w.sleep(w.plotAt)
	u.former = u.servers
	fetch()
	w.chooseServers(u)
	for _, s := range u.former {
		if !slices.ContainsFunc(w.users, func(other *user) bool { return other.servedBy(s) }) && w.chance(0.5) {
			w.note("servers closed down", s.name)
			s.closed = true
		}
	}
	w.changeRecord(u, func(*store.User) {})
	restore()
	w.sleep(pick(w, time.Minute, recordsLag))
	fetch()
	restore()
}

// fetchAll returns all that the server has for the user.
func (d *device) fetchAll() []*block {
	d.untilDone(func() error {
		if err := d.logIn(); err != nil {
			return err
		}
		defer d.server.close(d.conn)
		for limit := d.elapsed + 5*time.Minute; !d.conn.drained && !d.conn.closed && d.elapsed < limit; {
			d.sleep(5 * time.Second)
		}
		if d.sleep(longestStep); !d.conn.drained || d.conn.closed { // The events before BacklogDrained may be slower than it.
			return errNoAnswer
		}
		return nil
	})
	return d.received
}

// restore gives the server deletions first. Unlike a real client it then gives
// even what it knows to be deleted or edited, which the server must turn away.
func (d *device) restore(history []*block) {
	var deletions, others []*block
	for _, b := range history {
		if list := map[bool]*[]*block{true: &deletions, false: &others}[b.isDeletion()]; !slices.Contains(*list, b) {
			*list = append(*list, b)
		}
	}
	for batch := range slices.Chunk(slices.Concat(deletions, others), 3) {
		d.untilDone(func() error {
			err := d.restoreBatch(batch)
			if err != nil && d.conn != nil {
				d.server.close(d.conn)
			}
			return err
		})
	}
	if d.conn != nil {
		d.server.close(d.conn)
	}
}

func (d *device) restoreBatch(batch []*block) (err error) {
	if d.conn == nil || d.conn.closed {
		err = d.logIn()
	}
	var blobs wire.Restore
	var reply wire.Restored
	for _, b := range batch {
		blobs.BlobsB64 = append(blobs.BlobsB64, b.text)
	}
	if err == nil {
		err = d.ask(wire.OpRestoreHistory, blobs, &reply)
	}
	for i, outcome := range reply.Outcomes {
		switch d.note("restored: "+outcome, d.server.name, batch[i].name); outcome {
		case "applied", "duplicate", "stale", "deleted", "conversation_deleted":
		case wire.CodeFileNotFound, wire.CodeDirectoryUnavailable, wire.CodeTimeInFuture, wire.CodeRateLimited:
			err = errors.Join(errNoAnswer, d.server.upload(batch[i].Attachments))
		default:
			d.failf("%s refused to restore %s: %s", d.server.name, batch[i].name, outcome)
		}
	}
	return err
}

// leave deletes u's account once all is delivered, in a second storm. The others go on deleting
// their copies, and the operator may undo the deletion. Then its week of grace passes.
func (w *world) leave(u *user, storm weather) {
	w.weather, w.healed = storm, false
	w.planDisasters(time.Minute)
	for _, b := range slices.Clone(w.blocks) {
		if b.Type == envelope.MessageIncoming && b.from == u && b.to != u && w.chance(0.3) {
			tombstone := envelope.Block{ID: b.ID, Type: envelope.MessageDeletedByRecipient}
			w.send(w.upTo(time.Minute), b.to.servers, w.sign(&message{from: b.from, to: b.to}, tombstone))
		}
	}
	w.after(time.Minute, w.heal)
	w.changeRecord(u, func(r *store.User) { r.Deleted = true })
	w.sleep(time.Minute)
	if w.chance(0.3) {
		w.note("deletions undone")
		w.changeRecord(u, func(r *store.User) { r.Deleted = false })
	}
	for w.busy() != nil && !w.ending && w.elapsed < w.limit {
		w.sleep(10 * time.Second)
	}
	w.sleep(duplicateWithin + invocationLimit)
	w.skipped += store.DeletionGrace + longestJump + time.Hour
}

// checkErased wants nothing left of a deleted user but the deletions, which the other side needs.
func (s *server) checkErased(u *user, held []*block) error {
	if sessions, err := s.store.Sessions(background, u.login); err != nil || len(sessions) > 0 {
		return errors.Join(err, fmt.Errorf("%s is deleted, and still has a session", u.address()))
	}
	for _, b := range held {
		if b.belongsTo(u) && !b.isDeletion() {
			return fmt.Errorf("%s is deleted, and still has %s", u.address(), b.name)
		}
	}
	return nil
}
