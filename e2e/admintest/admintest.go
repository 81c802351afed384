// Package admintest fills a server's data directly and describes it, for tests of the operator's commands.
package admintest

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

// Data is an admin.Data whose failures end the test.
type Data struct {
	admin.Data
	t   testing.TB
	dir string
}

// New returns an empty store in memory, with a directory of files.
func New(t testing.TB) *Data { return Over(t, memory.New(0), t.TempDir()) }

// Over returns the data that has this store and this directory of files.
func Over(t testing.TB, s store.Store, dir string) *Data {
	blobs, err := disk.Open(dir)
	h := &Data{Data: admin.Data{Store: s, Blobs: blobs}, t: t, dir: dir}
	h.Must(err)
	return h
}

// Must ends the test on an error.
func (h *Data) Must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Device gives a user a session, and adds the user if need be. Odd slots are subscribed to push.
func (h *Data) Device(u probe.User, slot int) store.SessionID {
	h.t.Helper()
	s := store.Session{
		ID:  store.SessionID{Login: strings.ToLower(u.Login), Slot: slot, Tag: rand.Text()},
		Key: probe.NewKey().Public(), StoragePwd: "a storage password", ClientInfo: "a phone", LastAuthMs: 1,
	}
	if slot%2 == 1 {
		s.Push = &store.Subscription{Endpoint: "https://push.example/1", P256dh: "key", Auth: "auth"}
	}
	h.Must(h.Store.PutUser(h.t.Context(), store.User{Login: u.Login, ClientKey: u.Key.Public(), AccessServers: []string{"wss://chat.example/ws"}}))
	h.Must(h.Store.AddSession(h.t.Context(), s))
	return s.ID
}

// Upload stores a file of random bytes that a message may list.
func (h *Data) Upload(size int) probe.File {
	h.t.Helper()
	f := probe.NewFile(size)
	h.Must(h.Blobs.Put(h.t.Context(), f.Hash, int64(size), bytes.NewReader(f.Bytes)))
	h.Must(files.Catalog{Store: h.Store, Blobs: h.Blobs, Now: time.Now}.Adopt(h.t.Context(), []envelope.Hash{f.Hash}))
	return f
}

// Damage overwrites a file with zeros.
func (h *Data) Damage(f probe.File) {
	h.t.Helper()
	h.Must(os.WriteFile(filepath.Join(h.dir, hex.EncodeToString(f.Hash[:])), make([]byte, f.Size), 0o600))
}

// Commit submits one block, or a pair.
func (h *Data) Commit(blocks ...[]byte) store.Change {
	h.t.Helper()
	sub := store.Submission{Now: time.Now()}
	for _, raw := range blocks {
		block, err := envelope.Parse(raw)
		h.Must(err)
		sub.Blocks = append(sub.Blocks, block)
	}
	change, err := h.Store.Commit(h.t.Context(), sub)
	h.Must(err)
	return change
}

// Enqueue adds a job.
func (h *Data) Enqueue(job store.Job) {
	h.t.Helper()
	_, err := h.Store.Enqueue(h.t.Context(), "", time.Now(), []store.Job{job})
	h.Must(err)
}

// WantFaults requires a deep Verify to find just these.
func (h *Data) WantFaults(want ...string) {
	h.t.Helper()
	got, err := h.Verify(h.t.Context(), true)
	h.Must(err)
	if slices.Sort(want); !slices.Equal(got, want) {
		h.t.Errorf("faults: %q, want %q", got, want)
	}
}

// Describe returns, in sorted lines, all that must survive a move to another store.
func (h *Data) Describe() string {
	h.t.Helper()
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format+"\n", args...)) }
	h.Must(errors.Join(h.describeUsers(say), h.describeRecords(say)))
	notErasure := func(lane store.Lane) bool { return lane.Kind() != store.LaneErase }
	h.Must(h.EachJob(h.t.Context(), notErasure, func(j store.Job) error {
		say("job %s: %s pair=%t created=%d parked=%t error=%q", j.Lane, j.Key, j.Pair, j.CreatedMs, j.DueMs == store.Parked, j.LastError)
		return nil
	}))
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func (h *Data) describeUsers(say func(string, ...any)) error {
	ctx := h.t.Context()
	return h.Store.EachUser(ctx, func(u store.User) error {
		text, _ := json.Marshal(u)
		say("user %s", text)
		sessions, err := h.Store.Sessions(ctx, strings.ToLower(u.Login))
		for _, s := range sessions {
			s.Unsettled = nil
			text, _ := json.Marshal(s)
			say("session %s", text)
			entries, err := h.Store.Mailbox(ctx, s.ID, store.WholeMailbox, 100_000)
			h.Must(err)
			for _, e := range entries {
				records, err := store.Current(ctx, h.Store, []store.Key{e.Key})
				h.Must(err)
				for _, d := range records[0].Deliveries(e.Key) {
					if d.Stamp == e.Stamp && !e.Acked {
						say("pending for %s: %s", s.ID, d.Block.Key())
					}
				}
			}
		}
		return err
	})
}

func (h *Data) describeRecords(say func(string, ...any)) error {
	return h.EachCurrent(h.t.Context(), func(key store.Key, r store.Record) error {
		for _, d := range r.Deliveries(key) {
			b := d.Block
			say("block for %s: %s %v %q signed %x", d.Login, b.Key(), b.Version, b.Body, b.Raw[len(b.Raw)-8:])
			for _, a := range b.Attachments {
				body, err := h.Blobs.Open(h.t.Context(), a.Hash)
				h.Must(err)
				h.Must(errors.Join(files.CopyChecked(io.Discard, body, a.Hash, int64(a.Size)), body.Close()))
				say("file of %s: %s, %d bytes", b.Key(), a.Hash, a.Size)
			}
		}
		return nil
	})
}
