package backup_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

// Each directory of testdata holds what one release wrote: a data directory, an export of it,
// and a description of their contents. They are never rewritten. When a format changes, add one:
//
//	go test ./lib/admin/backup -run TestFixtures -new-fixture v2
var newFixture = flag.String("new-fixture", "", "write this release's formats to a new directory of testdata")

func openData(t *testing.T, dir string) (*rig.Data, *sqlite.Store) {
	db, err := sqlite.Open(t.Context(), filepath.Join(dir, server.DatabaseName))
	if err != nil {
		t.Fatal(err)
	}
	h := rig.DataOver(t, db, filepath.Join(dir, server.FilesName))
	t.Cleanup(func() { h.Must(db.Close()) })
	return h, db
}

func TestFixtures(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture))
	}
	fixtures, _ := filepath.Glob("testdata/v*")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			imported, _ := openData(t, t.TempDir())
			read := func(name string) []byte {
				text, err := os.ReadFile(filepath.Join(fixture, name))
				imported.Must(err)
				return text
			}
			mustLoad(imported, read("export.jsonl"))
			dir := t.TempDir()
			imported.Must(os.CopyFS(dir, os.DirFS(filepath.Join(fixture, "data"))))
			opened, _ := openData(t, dir)

			for name, h := range map[string]*rig.Data{"the export": imported, "the data directory": opened} {
				if got, want := h.Describe(), string(read("contents.txt")); got != want {
					t.Errorf("%s holds\n%s\nwant\n%s", name, got, want)
				}
				m := probe.NewMessage(alice, bob, "it still takes messages")
				m.Files = []probe.File{h.Upload(10)}
				h.Commit(m.Incoming(), m.Outgoing())
				h.Must(storetest.Audit(t.Context(), h.Store))
				h.WantFaults()
			}
		})
	}
}

func writeFixture(t *testing.T, fixture string) {
	dir := filepath.Join(fixture, "data")
	if err := os.Mkdir(fixture, 0o755); err != nil {
		t.Fatal(err)
	}
	_ = os.Mkdir(dir, 0o755) // openData fails if this did
	h, db := openData(t, dir)
	fillWithOneOfEach(t, h)
	h.Must(os.WriteFile(filepath.Join(fixture, "export.jsonl"), export(h), 0o644))
	h.Must(os.WriteFile(filepath.Join(fixture, "contents.txt"), []byte(h.Describe()), 0o644))
	h.Must(db.Close())
}

func fillWithOneOfEach(t *testing.T, h *rig.Data) {
	alice, bob := probe.User{Login: "Alice", Key: probe.NewKey()}, probe.User{Login: "bob", Key: probe.NewKey()}
	h.Device(alice, 0)
	phone := h.Device(bob, 0)
	h.Device(bob, 1)
	h.Must(h.Store.AddUser(t.Context(), store.User{Login: "carol", ClientKey: probe.NewKey().Public(), BlockchainName: "carol-001", FetchedMs: 1000}))
	message := func(timeMs uint64, body string) probe.Message {
		return probe.Message{From: alice, To: bob, TimeMs: timeMs, Nonce: 7, Body: body}
	}
	pair := func(m probe.Message) store.Change { return h.Commit(m.Incoming(), m.Outgoing()) }
	pairAndAck := func(m probe.Message) { h.Must(h.Store.Ack(t.Context(), phone, []store.Stamp{pair(m).New.ToStamp})) }

	pair(message(1000, "below the boundary, and not yet erased"))
	h.Commit(message(2000, "").Block(envelope.ConversationDeletedByTo))
	pairAndAck(message(3000, "acknowledged").Edit("acknowledged after its edit"))
	edited := message(4000, "acknowledged")
	pairAndAck(edited)
	pair(edited.Edit("edited after its ack"))
	h.Commit(message(5000, "").Block(envelope.MessageDeletedBySender))
	pair(probe.Message{From: bob, To: alice, TimeMs: 6000, Receipt: true, Format: envelope.FormatLegacy, Body: "a receipt"})
	h.Commit(message(7000, "an incoming copy alone").Incoming())
	withFile := message(8000, "format 1.0, with a file")
	withFile.Format, withFile.Files = envelope.Format10, []probe.File{h.Upload(100)}
	key := pair(withFile).Key

	h.Enqueue(store.Job{Lane: peer, Key: key, Pair: true, CreatedMs: 8000})
	h.Enqueue(store.Job{Lane: peer, Key: key.Boundary(), CreatedMs: 2000, DueMs: store.Parked, LastError: "refused"})
	h.Enqueue(store.Job{Lane: store.NewLane(store.LanePush, "bob"), Key: key, CreatedMs: 8000})
}
