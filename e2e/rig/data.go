package rig

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/store"
)

// Data fills a server's store and files directly, and describes them. Its failures end the test.
type Data struct {
	admin.Data
	t   testing.TB
	dir string
}

// NewData returns an empty store in memory, with a directory of files.
func NewData(t testing.TB) *Data { return DataOver(t, memory.New(0), t.TempDir()) }

// DataOver returns the data that has this store and this directory of files.
func DataOver(t testing.TB, s store.Store, dir string) *Data {
	blobs, err := disk.Open(dir)
	d := &Data{Data: admin.Data{Store: s, Blobs: blobs}, t: t, dir: dir}
	d.Must(err)
	return d
}

// Must ends the test on an error.
func (d *Data) Must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// Device gives a user a session, and adds the user if need be. Odd slots are subscribed to push.
func (d *Data) Device(u probe.User, slot int) store.SessionID {
	d.t.Helper()
	s := store.Session{
		ID:  store.SessionID{Login: strings.ToLower(u.Login), Slot: slot, Tag: rand.Text()},
		Key: probe.NewKey().Public(), StoragePwd: "a storage password", ClientInfo: "a phone", LastAuthMs: 1,
	}
	if slot%2 == 1 {
		s.Push = &store.Subscription{Endpoint: "https://push.example/1", P256dh: "key", Auth: "auth"}
	}
	d.Must(d.Store.PutUser(d.t.Context(), store.User{Login: u.Login, ClientKey: u.Key.Public(), AccessServers: []string{"wss://chat.example/ws"}}))
	d.Must(d.Store.AddSession(d.t.Context(), s))
	return s.ID
}

// Upload stores a file of random bytes that a message may list.
func (d *Data) Upload(size int) probe.File {
	d.t.Helper()
	f := probe.NewFile(size)
	d.Must(d.Blobs.Put(d.t.Context(), f.Hash, int64(size), bytes.NewReader(f.Bytes)))
	_, err := files.Catalog{Store: d.Store, Blobs: d.Blobs, Now: time.Now}.Adopt(d.t.Context(), []envelope.Hash{f.Hash})
	d.Must(err)
	return f
}

// Damage overwrites a file with zeros.
func (d *Data) Damage(f probe.File) {
	d.t.Helper()
	d.Must(os.WriteFile(filepath.Join(d.dir, hex.EncodeToString(f.Hash[:])), make([]byte, f.Size), 0o600))
}

// Commit submits one block, or a pair.
func (d *Data) Commit(blocks ...[]byte) store.Change {
	d.t.Helper()
	sub := store.Submission{Now: time.Now()}
	for _, raw := range blocks {
		block, err := envelope.Parse(raw)
		d.Must(err)
		sub.Blocks = append(sub.Blocks, block)
	}
	change, err := d.Store.Commit(d.t.Context(), sub)
	d.Must(err)
	return change
}

// Enqueue adds a job.
func (d *Data) Enqueue(job store.Job) {
	d.t.Helper()
	_, err := d.Store.Enqueue(d.t.Context(), "", time.Now(), []store.Job{job})
	d.Must(err)
}

// WantFaults requires a deep Verify to find just these.
func (d *Data) WantFaults(want ...string) {
	d.t.Helper()
	got, err := d.Verify(d.t.Context(), true)
	d.Must(err)
	if slices.Sort(want); !slices.Equal(got, want) {
		d.t.Errorf("faults: %q, want %q", got, want)
	}
}

// Describe returns, in sorted lines, all that must survive a move to another store.
func (d *Data) Describe() string {
	d.t.Helper()
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format+"\n", args...)) }
	d.Must(errors.Join(d.describeUsers(say), d.describeRecords(say)))
	notErasure := func(lane store.Lane) bool { return lane.Kind() != store.LaneErase && lane.Kind() != store.LaneExpire }
	d.Must(store.EachJob(d.t.Context(), d.Store, notErasure, func(j store.Job) error {
		say("job %s: %s pair=%t created=%d parked=%t error=%q", j.Lane, j.Key, j.Pair, j.CreatedMs, j.DueMs == store.Parked, j.LastError)
		return nil
	}))
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (d *Data) describeUsers(say func(string, ...any)) error {
	ctx := d.t.Context()
	return d.Store.EachUser(ctx, func(u store.User) error {
		text, _ := json.Marshal(u)
		say("user %s", text)
		closed, err := d.Store.ClosedSessions(ctx, strings.ToLower(u.Login))
		d.Must(err)
		for _, c := range closed {
			say("closed session of %s: %+v", u.Login, c)
		}
		sessions, err := d.Store.Sessions(ctx, strings.ToLower(u.Login))
		for _, s := range sessions {
			shown := s
			shown.Unsettled, shown.Resends = nil, 0 // these show in what is pending
			text, _ := json.Marshal(shown)
			say("session %s", text)
			entries, err := d.Store.Mailbox(ctx, s.AckID(), store.WholeMailbox, 100_000)
			d.Must(err)
			for _, e := range entries {
				records, err := store.Current(ctx, d.Store, []store.Key{e.Key}, time.Now())
				d.Must(err)
				for _, delivery := range records[0].Deliveries(e.Key) {
					if delivery.Stamp == e.Stamp && s.Owed(e) {
						say("pending for %s: %s", s.ID, delivery.Block.Key())
					}
				}
			}
		}
		return err
	})
}

func (d *Data) describeRecords(say func(string, ...any)) error {
	return d.EachCurrent(d.t.Context(), time.Now(), func(key store.Key, r store.Record) error {
		for _, delivery := range r.Deliveries(key) {
			b := delivery.Block
			say("block for %s: %s %v %q signed %x", delivery.Login, b.Key(), b.Version, b.Body, b.Raw[len(b.Raw)-8:])
			for _, a := range b.Attachments {
				body, err := d.Blobs.Open(d.t.Context(), a.Hash)
				d.Must(err)
				d.Must(errors.Join(files.CopyChecked(io.Discard, body, a.Hash, int64(a.Size)), body.Close()))
				say("file of %s: %s, %d bytes", b.Key(), a.Hash, a.Size)
			}
		}
		return nil
	})
}
