package backup_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	alice, bob = probe.NewUser("Alice"), probe.NewUser("bob")
	peer       = store.NewLane(store.LanePeer, "wss://peer.example/ws")
)

func export(h *rig.Data) []byte {
	var out bytes.Buffer
	_, err := backup.Export(context.Background(), h.Data, &out, time.Now())
	h.Must(err)
	return out.Bytes()
}

func load(h *rig.Data, export []byte) (backup.Summary, error) {
	return backup.Import(context.Background(), h.Data, bytes.NewReader(export), time.Now)
}

func mustLoad(h *rig.Data, export []byte) backup.Summary {
	summary, err := load(h, export)
	h.Must(err)
	summary.CreatedMs = 0 // It differs in each run.
	return summary
}

func same(t *testing.T, got, want *rig.Data) {
	t.Helper()
	if got, want := got.Describe(), want.Describe(); got != want {
		t.Fatalf("holds\n%s\nwant\n%s", got, want)
	}
}

// busy returns the data after a random history.
func busy(t *testing.T, seed uint64, steps int) *rig.Data {
	h, random := rig.NewData(t), rand.New(rand.NewPCG(seed, 0))
	users := []probe.User{alice, bob}
	devices := []store.SessionID{h.Device(alice, 0), h.Device(bob, 0), h.Device(bob, 5)}
	pool := []probe.File{h.Upload(10), h.Upload(40_000), h.Upload(1)}
	for range steps {
		m := probe.Message{From: users[random.IntN(2)], To: users[random.IntN(2)], TimeMs: random.Uint64N(uint64(steps)), Body: "text"}
		m.Version = envelope.Version{RevisionTimeMs: random.Uint64N(3), ReencryptedAtMs: random.Uint64N(2)}
		if m.Receipt = random.IntN(5) == 0; !m.Receipt {
			m.Files = pool[:random.IntN(4)]
		}
		var change store.Change
		switch n := random.IntN(20); {
		case n == 0:
			m.TimeMs /= 4
			change = h.Commit(m.Block(envelope.ConversationDeletedByFrom + envelope.Type(random.IntN(2))))
		case n < 4:
			change = h.Commit(m.Block(envelope.MessageDeletedBySender + envelope.Type(random.IntN(2))))
		case n < 8:
			change = h.Commit(m.Incoming())
		default:
			change = h.Commit(m.Incoming(), m.Outgoing())
		}
		for _, d := range change.Added {
			for _, device := range devices {
				if device.Login == d.Login && random.IntN(2) == 0 {
					h.Must(h.Store.Ack(t.Context(), device, []store.Stamp{d.Stamp}))
				}
			}
		}
		if len(change.Added) > 0 && random.IntN(8) == 0 {
			lane := store.NewLane(store.LanePeer, fmt.Sprintf("wss://%d.example/ws", change.Added[0].Stamp))
			h.Enqueue(store.Job{Lane: lane, Key: change.Key, Pair: random.IntN(2) == 0, CreatedMs: 7, DueMs: store.Parked * random.Int64N(2)})
		}
	}
	return h
}

func TestAnImportHoldsWhatWasExportedAndMayBeRepeated(t *testing.T) {
	for seed := range uint64(8) {
		from, to := busy(t, seed, 20+int(seed)*60), rig.NewData(t)
		exported := export(from)
		mustLoad(to, exported)
		same(t, to, from)
		if again := mustLoad(to, exported); again.Users+again.Sessions+again.Records+again.Jobs+again.Files > 0 {
			t.Errorf("a second import added %+v", again)
		}
		same(t, to, from)
		to.WantFaults()
	}
}

// failing fails one write, before or after it takes effect.
type failing struct {
	store.Store
	left  atomic.Int64
	after bool
}

var errInjected = errors.New("injected")

func (f *failing) write(do func() error) error {
	if f.left.Add(-1) != 0 {
		return do()
	}
	if f.after {
		_ = do()
	}
	return errInjected
}

func (f *failing) AddUser(ctx context.Context, u store.User) error {
	return f.write(func() error { return f.Store.AddUser(ctx, u) })
}

func (f *failing) AddSession(ctx context.Context, s store.Session) error {
	return f.write(func() error { return f.Store.AddSession(ctx, s) })
}

func (f *failing) SwapFile(ctx context.Context, file store.File) error {
	return f.write(func() error { return f.Store.SwapFile(ctx, file) })
}

func (f *failing) Ack(ctx context.Context, id store.SessionID, stamps []store.Stamp) error {
	return f.write(func() error { return f.Store.Ack(ctx, id, stamps) })
}

func (f *failing) Commit(ctx context.Context, sub store.Submission) (change store.Change, err error) {
	err = f.write(func() error { change, err = f.Store.Commit(ctx, sub); return err })
	return change, err
}

func (f *failing) Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error) {
	err = f.write(func() error { added, err = f.Store.Enqueue(ctx, throttle, now, jobs); return err })
	return added, err
}

func TestAnImportThatFailsAtAnyWriteCanBeRunAgain(t *testing.T) {
	from := busy(t, 1, 12)
	exported := export(from)
	for n, failed := int64(2), true; failed; n++ {
		to := rig.NewData(t)
		flaky := &failing{Store: to.Store, after: n%2 == 1}
		flaky.left.Store(n / 2)
		to.Store = flaky
		_, err := load(to, exported)
		if failed = flaky.left.Swap(-1) <= 0; failed != errors.Is(err, errInjected) {
			t.Fatalf("write %d: %v", n/2, err)
		}
		mustLoad(to, exported)
		same(t, to, from)
	}
}

func TestAnExportHoldsNothingThatIsDeleted(t *testing.T) {
	h := rig.NewData(t)
	var gone [][]byte
	for timeMs := range uint64(2) {
		m := probe.Message{From: alice, To: bob, TimeMs: timeMs, Body: "secret", Files: []probe.File{h.Upload(30)}}
		h.Commit(m.Incoming(), m.Outgoing())
		gone = append(gone, m.Incoming(), m.Outgoing(), m.Files[0].Bytes)
	}
	last := probe.Message{From: alice, To: bob, TimeMs: 1}
	h.Commit(last.Block(envelope.ConversationDeletedByTo)) // nothing runs its erasure
	h.Commit(last.Block(envelope.MessageDeletedBySender))
	exported := string(export(h))
	if !strings.Contains(exported, wire.EncodeBase64(last.Block(envelope.MessageDeletedBySender))) {
		t.Error("the tombstone is missing")
	}
	for _, content := range gone {
		if strings.Contains(exported, wire.EncodeBase64(content)) {
			t.Errorf("the export has %q", content)
		}
	}
}

func TestDeletionsAndEditsWinOnEitherSide(t *testing.T) {
	old, current := rig.NewData(t), rig.NewData(t)
	phone := old.Device(bob, 0)
	var messages []probe.Message
	for timeMs := range uint64(3) {
		m := probe.Message{From: alice, To: bob, TimeMs: timeMs, Body: "old"}
		if timeMs < 2 {
			m.Files = []probe.File{old.Upload(10)}
		}
		messages = append(messages, m)
		old.Must(old.Store.Ack(t.Context(), phone, []store.Stamp{old.Commit(m.Incoming()).New.ToStamp}))
	}
	for _, block := range [][]byte{
		messages[1].Block(envelope.ConversationDeletedByFrom), messages[1].Block(envelope.MessageDeletedByRecipient), messages[2].Edit("new").Incoming(),
	} {
		current.Commit(block)
	}
	fromOld, fromCurrent := export(old), export(current)
	if added := mustLoad(current, fromOld); added.Records+added.Files+added.Acks > 0 {
		t.Errorf("the old export brought back %+v", added)
	}
	mustLoad(old, fromCurrent)
	same(t, old, current)
	if held := current.Describe(); strings.Contains(held, `"old"`) || strings.Count(held, "pending") != 3 {
		t.Errorf("holds\n%s", held)
	}
}

// seal ends lines with a true end marker.
func seal(lines string) string {
	return fmt.Sprintf("%s{\"end\":{\"sha256\":\"%x\"}}\n", lines, sha256.Sum256([]byte(lines)))
}

func TestAnUnsoundExportChangesNothing(t *testing.T) {
	whole := string(export(busy(t, 2, 10)))
	lines := strings.SplitAfter(whole, "\n")
	body := strings.Join(lines[:len(lines)-2], "")
	m := probe.NewMessage(alice, bob, "text")
	swapped := fmt.Sprintf("{\"record\":{\"blocks\":[%q,%q]}}\n", wire.EncodeBase64(m.Outgoing()), wire.EncodeBase64(m.Incoming()))
	cases := map[string]string{
		"":                                      "not a shinedm export",
		"\x1f\x8b\x08\x00":                      "unpack it",
		whole + whole:                           "follows",
		strings.ReplaceAll(whole, "\n", "\r\n"): "CRLF",
		strings.Replace(whole, `"version":`, `"version":9`, 1):        "newer shinedm",
		strings.Replace(whole, bob.Login, "mallory", 1):               "checksum",
		strings.Join(slices.Delete(slices.Clone(lines), 3, 4), ""):    "checksum",
		seal(lines[0] + swapped):                                      "line 2",
		seal(body + `{"user":{"login":"x","clientKey":""}}` + "\n"):   "key of 32 bytes",
		seal(body + `{"job":{"lane":"peer wss://a.example"}}` + "\n"): "needs a key",
	}
	for end := len(lines[0]); end < len(whole); end += len(whole) / 20 {
		cases[whole[:end]] = "cut short"
	}
	cases[body], cases[whole[:len(whole)-2]], cases[whole+"\nx"] = "cut short", "cut short", "follows"
	h := rig.NewData(t)
	for text, want := range cases {
		if _, err := load(h, []byte(text)); err == nil || !strings.Contains(err.Error(), want) || h.Describe() != "" {
			t.Fatalf("%v, want %q and no change", err, want)
		}
	}
}

func TestBlankLinesAndAMissingLastLineEndDoNoHarm(t *testing.T) {
	from := busy(t, 1, 30)
	whole := string(export(from))
	for _, text := range []string{strings.TrimSpace(whole), "\n" + whole + "\n \n\t", strings.ReplaceAll(whole, "\n", "\n\n")} {
		to := rig.NewData(t)
		mustLoad(to, []byte(text))
		same(t, to, from)
	}
}

func TestNobodyInheritsAnothersAccountOrAcks(t *testing.T) {
	from := rig.NewData(t)
	m := probe.NewMessage(alice, bob, "text")
	from.Must(from.Store.Ack(t.Context(), from.Device(bob, 0), []store.Stamp{from.Commit(m.Incoming()).New.ToStamp}))
	exported, namesake := export(from), store.User{Login: strings.ToUpper(bob.Login), ClientKey: probe.NewKey().Public()}

	to := rig.NewData(t)
	to.Must(to.Store.AddUser(t.Context(), namesake))
	before := to.Describe()
	if _, err := load(to, exported); err == nil || !strings.Contains(err.Error(), "another key") || to.Describe() != before {
		t.Errorf("over a namesake: %v", err)
	}
	namesake.FetchedMs = 1
	to.Must(to.Store.PutUser(t.Context(), namesake))
	if got := mustLoad(to, exported); got != (backup.Summary{Records: 1, SkippedSessions: 1}) {
		t.Errorf("over the directory's new key: %+v", got)
	}

	to = rig.NewData(t)
	to.Must(to.Store.Ack(t.Context(), to.Device(bob, 0), []store.Stamp{to.Commit(m.Incoming()).New.ToStamp}))
	before = to.Describe()
	if got := mustLoad(to, exported); got != (backup.Summary{SkippedSessions: 1}) || to.Describe() != before {
		t.Errorf("over another device: %+v", got)
	}
}

func TestALostFileCostsNoMessageAndABackupMendsIt(t *testing.T) {
	from, to := rig.NewData(t), rig.NewData(t)
	m := probe.NewMessage(alice, bob, "text")
	m.Files = []probe.File{from.Upload(10), from.Upload(20), from.Upload(30)}
	from.Commit(m.Incoming(), m.Outgoing())
	from.Enqueue(store.Job{Lane: peer, Key: store.KeyOf(envelope.ID{From: "a", To: "b"}, envelope.MessageIncoming)})
	sound := export(from)
	from.Must(from.Blobs.Delete(t.Context(), m.Files[0].Hash))
	from.Damage(m.Files[1])
	if got := mustLoad(to, export(from)); got != (backup.Summary{Records: 1, Jobs: 1, Files: 1, LostFiles: 2}) {
		t.Errorf("imported %+v", got)
	}
	to.WantFaults(fmt.Sprintf("file %s is missing", m.Files[0].Hash), fmt.Sprintf("file %s is missing", m.Files[1].Hash))
	mustLoad(to, sound)
	to.WantFaults()
}

func TestAnAwaitedFileIsNoFaultAndStaysAwaited(t *testing.T) {
	from, to := rig.NewData(t), rig.NewData(t)
	m, file := probe.NewMessage(alice, bob, "text"), probe.NewFile(10)
	m.Files = []probe.File{file}
	block, err := envelope.Parse(m.Incoming())
	from.Must(err)
	from.Must(from.Store.SwapFile(t.Context(), store.File{Hash: file.Hash, Size: file.Size}))
	_, err = from.Store.Commit(t.Context(), store.Submission{Blocks: []*envelope.Signed{block}, WithoutFiles: true, Now: time.Now()})
	from.Must(err)
	from.WantFaults()

	if got := mustLoad(to, export(from)); got != (backup.Summary{Records: 1}) {
		t.Errorf("imported %+v", got)
	}
	to.WantFaults()
	if row, err := to.Store.File(t.Context(), file.Hash); err != nil || !row.Awaited() || row.Refs != 1 {
		t.Errorf("got %+v, %v", row, err)
	}

	from.Must(from.Blobs.Put(t.Context(), file.Hash, 10, bytes.NewReader(file.Bytes)))
	if got := mustLoad(to, export(from)); got != (backup.Summary{Files: 1}) {
		t.Errorf("once it has come, imported %+v", got)
	}
	to.WantFaults()
}

func TestAnOlderVersionMendsOnlyFilesThatAreStillListed(t *testing.T) {
	old, current := rig.NewData(t), rig.NewData(t)
	m := probe.NewMessage(alice, bob, "text")
	m.Files = []probe.File{old.Upload(10), old.Upload(20)}
	old.Commit(m.Incoming(), m.Outgoing())
	exported := export(old)
	mustLoad(current, exported)
	edit := m.Edit("edited")
	edit.Files = m.Files[:1]
	current.Commit(edit.Incoming(), edit.Outgoing())
	for _, f := range m.Files {
		current.Must(current.Blobs.Delete(t.Context(), f.Hash))
	}
	if got := mustLoad(current, exported); got != (backup.Summary{Files: 1}) {
		t.Errorf("imported %+v", got)
	}
	if _, err := current.Blobs.Stat(t.Context(), m.Files[0].Hash); err != nil {
		t.Errorf("the file that the edit lists: %v", err)
	}
}

// unerased is a damaged store, which has kept a copy beside each tombstone.
type unerased struct {
	store.Store
	content *envelope.Signed
}

func (u unerased) Records(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	records, err := u.Store.Records(ctx, keys)
	for i := range records {
		if records[i].Deletion != nil {
			records[i].Incoming = u.content
		}
	}
	return records, err
}

func TestContentBesideATombstoneIsNotExported(t *testing.T) {
	from, to := rig.NewData(t), rig.NewData(t)
	m := probe.NewMessage(alice, bob, "secret")
	m.Files = []probe.File{from.Upload(30)}
	content := from.Commit(m.Incoming()).New.Incoming
	from.Commit(m.Block(envelope.MessageDeletedBySender))
	from.Store = unerased{from.Store, content}
	exported := export(from)
	for _, gone := range [][]byte{content.Raw, m.Files[0].Bytes} {
		if bytes.Contains(exported, []byte(wire.EncodeBase64(gone))) {
			t.Errorf("the export has %q", gone)
		}
	}
	mustLoad(to, exported)
	same(t, to, from)
}

func TestUnknownLinesAreIgnoredAnywhere(t *testing.T) {
	from, to := busy(t, 3, 30), rig.NewData(t)
	m := probe.NewMessage(alice, bob, "a file of several lines")
	m.Files = []probe.File{from.Upload(120_000)}
	from.Commit(m.Incoming())
	lines := strings.SplitAfter(string(export(from)), "\n")
	mustLoad(to, []byte(seal(strings.Join(lines[:len(lines)-2], `{"later":{"a":1}}`+"\n"))))
	same(t, to, from)
}
