package client_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"image/jpeg"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/wire"
)

// submit hands the server what a device with another clock might have.
func submit(t *testing.T, r *relay, op string, payload wire.Submit) {
	t.Helper()
	answer := httptest.NewRecorder()
	body := must(json.Marshal(wire.Request{Op: op, Payload: payload}))
	r.proxy.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/rpc", bytes.NewReader(body)))
	if answer.Code != http.StatusOK {
		t.Fatal(answer.Body)
	}
}

func blob(b *envelope.Signed) string { return wire.EncodeBase64(b.Raw) }

func TestMessagesOfEverySizeGetThrough(t *testing.T) {
	r, alice, bob := twoUsers(t)
	var texts []string
	for _, size := range []int{1, 10_900, 11_100, 12_200, e2ee.MaxTextSize} {
		texts = append(texts, alice.send("BOB", strings.Repeat("x", size)).Text)
	}
	bob.wantTexts("alice", texts...)
	r.with(func() {
		if !slices.Contains(r.routes, "/rpc") {
			t.Error("nothing went over /rpc")
		}
	})
	for _, text := range []string{"", strings.Repeat("x", e2ee.MaxTextSize+1)} {
		if _, err := alice.Send(t.Context(), "bob", text); err == nil {
			t.Errorf("sent %d bytes", len(text))
		}
	}
	_, err := alice.Send(t.Context(), "nobody", "hello")
	wantError(t, err, client.ErrNotFound)
}

func TestANoteToOneselfIsOneMessage(t *testing.T) {
	_, alice, _ := twoUsers(t)
	m := alice.send("alice", "note")
	must(alice.Edit(t.Context(), m.ID, "edited note"))
	alice.wantTexts("alice", "edited note")
	newDevice(t, alice.account).wantTexts("ALICE", "edited note")
}

func TestAMessageWhoseAnswerWasLostArrivesOnce(t *testing.T) {
	r, alice, bob := twoUsers(t)
	replies := 0
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool {
		switch replies++; replies {
		case 2:
			*f = wire.Frame{Message: "Internal server error"} // API Gateway's own notice
		case 3:
			f.Status, f.Error = 429, wire.CodeRateLimited
		case 4:
			f.Status = 500
		}
		return replies > 1
	})
	alice.send("bob", "once")
	if tries := len(sent[wire.Submit](r, wire.OpSendMessagePair)); tries != 5 {
		t.Errorf("it took %d tries", tries)
	}
	bob.wantTexts("alice", "once")
}

func TestAFinalRefusalIsNotRetried(t *testing.T) {
	r, alice, _ := twoUsers(t)
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool {
		f.Status, f.Error = 422, "BAD_SIGNATURE"
		return true
	})
	_, err := alice.Send(t.Context(), "bob", "hello")
	refusal, ok := errors.AsType[*client.ServerError](err)
	if !ok || refusal.Code != "BAD_SIGNATURE" || len(sent[wire.Submit](r, wire.OpSendMessagePair)) != 1 {
		t.Errorf("got %v", err)
	}
	if stored := must(alice.History(t.Context(), "bob", 0)); len(stored) != 0 {
		t.Errorf("the history shows %+v as sent", stored)
	}
}

func TestMessagesUnderAnUnseenBoundaryAreStampedLater(t *testing.T) {
	r, alice, bob := twoUsers(t)
	boundary := bob.sign(envelope.Block{ID: idAt(bob, alice, fromNow(29*time.Second)), Type: envelope.ConversationDeletedByFrom})
	submit(t, r, wire.OpDeleteConversation, wire.Submit{BlobB64: blob(boundary)})
	for _, text := range []string{"one", "two", "three"} {
		alice.send("bob", text)
	}
	bob.wantTexts("alice", "one", "two", "three")
}

func TestARetryIsStampedLaterOnlyIfItCannotHaveArrived(t *testing.T) {
	for name, c := range map[string]struct {
		status int // of the first reply; 0 loses it
		want   []string
		err    error
	}{"lost": {0, nil, client.ErrCleared}, "failed": {500, nil, client.ErrCleared}, "refused": {429, []string{"hello"}, nil}} {
		t.Run(name, func(t *testing.T) {
			r, alice, bob := twoUsers(t)
			clearBeforeRetry(t, r, bob, alice, c.status)
			_, err := alice.Send(t.Context(), "bob", "hello")
			bob.wantTexts("alice", c.want...)
			wantError(t, err, c.err)
		})
	}
}

func TestAReceiptThatMeetsAClearIsNoError(t *testing.T) {
	r, alice, bob := twoUsers(t)
	m := alice.send("bob", "hello")
	bob.wantTexts("alice", "hello")
	clearBeforeRetry(t, r, alice, bob, 0)
	check(t, bob.MarkRead(t.Context(), m.ID))
}

// clearBeforeRetry clears the chat once the server has the next pair, whose reply gets that status, or is lost for 0.
func clearBeforeRetry(t *testing.T, r *relay, by, peer *device, status int) {
	replies := 0
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool {
		if replies++; replies > 1 {
			return true
		}
		boundary := by.sign(envelope.Block{ID: idAt(by, peer, fromNow(time.Second)), Type: envelope.ConversationDeletedByFrom})
		submit(t, r, wire.OpDeleteConversation, wire.Submit{BlobB64: blob(boundary)})
		f.Status = status
		return status != 0
	})
}

func TestClearCoversMessagesFromAClockThatIsAhead(t *testing.T) {
	r, alice, bob := twoUsers(t)
	for _, lead := range []time.Duration{-time.Hour, 10 * time.Second, 4 * time.Minute} {
		submit(t, r, wire.OpReceiveIncomingMessage, wire.Submit{IncomingBlobB64: blob(incoming(alice, bob, fromNow(lead), 0, "seen"))})
	}
	bob.wantTexts("alice", "seen", "seen", "seen")
	check(t, bob.Clear(t.Context(), "alice"))
	bob.wantTexts("alice")
	alice.send("bob", "after")
	newDevice(t, bob.account).wantTexts("alice", "after")
}

func TestNewVersionsOutrankOnesFromAClockThatIsAhead(t *testing.T) {
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	m := alice.send("bob", "original")
	id, _, _ := envelope.ParseMessageKey(m.ID + "|1")
	editElsewhere := func(lead time.Duration, text string) {
		copyFor := func(reader *device, kind envelope.Type, version envelope.Version) string {
			b := envelope.Block{ID: id, Type: kind, Version: version}
			b.Body = must(e2ee.Seal(reader.key(), b.Key(), b.RevisionTimeMs, text))
			return blob(alice.sign(b))
		}
		version := envelope.Version{RevisionTimeMs: fromNow(lead), ReencryptedAtMs: fromNow(lead)}
		submit(t, r, wire.OpSendMessagePair, wire.Submit{IncomingBlobB64: copyFor(bob, 1, version), OutgoingBlobB64: copyFor(alice, 2, version)})
	}

	editElsewhere(3*time.Minute, "from the other device")
	must(alice.Edit(ctx, m.ID, "first"))
	must(alice.Edit(ctx, m.ID, "second"))
	bob.wantTexts("alice", "second")

	// A re-encryption must not bring back the text that this device knew.
	editElsewhere(4*time.Minute, "from the other device again")
	if done := must(alice.Reencrypt(ctx, "bob")); done != 1 {
		t.Errorf("re-encrypted %d", done)
	}
	bob.wantTexts("alice", "from the other device again")
	if last := r.acks()[len(r.acks())-1]; *last.ReencryptedAtMs <= *last.RevisionTimeMs-1000 {
		t.Errorf("bob's copy has the version %d, %d", *last.RevisionTimeMs, *last.ReencryptedAtMs)
	}
}

func TestADeletedMessageCannotBeBroughtBack(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	m := alice.send("bob", "hello")
	bob.wantTexts("alice", "hello")
	if _, err := bob.Edit(ctx, m.ID, "not mine"); err == nil {
		t.Error("bob edited alice's message")
	}
	check(t, bob.Delete(ctx, m.ID))
	_, err := alice.Edit(ctx, m.ID, "again")
	wantError(t, err, client.ErrNotFound)
	if done := must(alice.Reencrypt(ctx, "bob")); done != 0 {
		t.Errorf("re-encrypted %d", done)
	}
	alice.wantTexts("bob")
	bob.wantTexts("alice")
}

func fileOf(name string, content []byte) fs.File {
	return must(fstest.MapFS{name: {Data: content}}.Open(name))
}

func TestFilesSurviveEditsAndReencryption(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	var last [2]int64
	bob = newDevice(t, bob.account, func(o *client.Options) {
		o.Progress = func(_ string, done, total int64) { last = [2]int64{done, total} }
	})
	contents := [][]byte{{}, bytes.Repeat([]byte("0123456789"), 10_000)}
	m := must(alice.Send(ctx, "bob", "", fileOf("empty", contents[0]), fileOf("Отчёт: 1|2.txt", contents[1])))
	must(alice.Edit(ctx, m.ID, "a caption"))
	must(alice.Reencrypt(ctx, "bob"))

	got := bob.history("alice")[0]
	if got.Text != "a caption" || len(got.Files) != 2 || got.Files[1].Name != "Отчёт_ 1_2.txt" {
		t.Fatalf("got %+v", got)
	}
	for i, file := range got.Files {
		if !bytes.Equal(must(bob.Download(ctx, file)), contents[i]) {
			t.Errorf("%s came out different", file.Name)
		}
	}
	if last != [2]int64{100_016, 100_016} {
		t.Errorf("progress ended at %v", last)
	}
}

// unreadable fails the test if it is read.
type unreadable struct {
	fs.File
	t *testing.T
}

func (u unreadable) Read([]byte) (int, error) {
	u.t.Error("a file was read")
	return 0, fs.ErrInvalid
}

func TestFileLimitsAreCheckedBeforeAnythingIsRead(t *testing.T) {
	t.Parallel()
	alice := register(t, startRelay(t, server.Options{MaxFileSize: 100 + e2ee.FileOverhead}), "alice")
	must(alice.Send(t.Context(), "alice", "", fileOf("fits", make([]byte, 100))))
	small, large := unreadable{fileOf("small", nil), t}, unreadable{fileOf("large", make([]byte, 101)), t}
	for want, files := range map[string][]fs.File{"large is too large": {small, large}, "at most 12": slices.Repeat([]fs.File{small}, 13)} {
		if _, err := alice.Send(t.Context(), "alice", "", files...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnUploadThatIsAlreadyThereCounts(t *testing.T) {
	for name, status := range map[string]int{"S3 says so": http.StatusPreconditionFailed, "its answer was lost": http.StatusBadGateway} {
		t.Run(name, func(t *testing.T) {
			r, alice, bob := twoUsers(t)
			r.with(func() {
				r.serve = func(w http.ResponseWriter, req *http.Request) bool {
					if req.URL.Path != "/upload" {
						return false
					}
					r.proxy.ServeHTTP(httptest.NewRecorder(), req)
					w.WriteHeader(status)
					return true
				}
			})
			m := must(alice.Send(t.Context(), "bob", "", fileOf("a", []byte("content"))))
			if got := must(bob.Download(t.Context(), m.Files[0])); string(got) != "content" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAWrongOrMissingDownloadGivesNothing(t *testing.T) {
	r, alice, bob := twoUsers(t)
	missing, ciphertext := e2ee.EncryptFile("a", []byte("content"))
	_, err := bob.Download(t.Context(), missing)
	wantError(t, err, client.ErrNotFound)

	m := must(alice.Send(t.Context(), "bob", "", fileOf("a", []byte("content"))))
	r.with(func() {
		r.serve = func(w http.ResponseWriter, _ *http.Request) bool { return must(w.Write(ciphertext)) > 0 }
	})
	if got, err := bob.Download(t.Context(), m.Files[0]); err == nil || got != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestShortTextsAndReactionsHaveOneLength(t *testing.T) {
	r, alice, bob := twoUsers(t)
	m := alice.send("bob", "no")
	alice.send("bob", "yes, and gladly  ")
	must(alice.Edit(t.Context(), m.ID, "never\t"))
	for _, emoji := range []string{"❤️", "👩‍👩‍👧‍👦", ""} {
		check(t, alice.React(t.Context(), m.ID, emoji))
	}
	var sizes []int
	for _, pair := range sent[wire.Submit](r, wire.OpSendMessagePair) {
		sizes = append(sizes, len(pair.IncomingBlobB64))
	}
	if len(sizes) != 6 || len(slices.Compact(sizes)) != 2 {
		t.Errorf("got the sizes %v", sizes)
	}
	bob.wantTexts("alice", "never\t", "yes, and gladly  ")
}

func TestAPhotoLosesItsPlaceUnlessTheOriginalIsAskedFor(t *testing.T) {
	_, alice, bob := twoUsers(t)
	var picture bytes.Buffer
	check(t, jpeg.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4)), nil))
	clean := picture.Bytes()
	taken := slices.Concat(clean[:2], []byte("\xff\xe1\x00\x0bExif\x00\x00GPS"), clean[2:])
	send := func(content []byte, originals bool) error {
		_, err := alice.SendDraft(t.Context(), client.Draft{Files: files(string(content)), Originals: originals}, "bob")
		return err
	}
	check(t, send(taken, false))
	check(t, send(taken, true))
	wantError(t, send(taken[:40], false), client.ErrBadPhoto)
	check(t, send(taken[:40], true))
	got := bob.history("alice")
	for i, want := range [][]byte{clean, taken, taken[:40]} {
		if !bytes.Equal(must(bob.Download(t.Context(), got[i].Files[0])), want) {
			t.Errorf("picture %d has other bytes", i)
		}
	}
}

// To the device, an edit that is refused further on before its own answer comes looks like an old mark.
func TestAnEditKeepsAMarkThatTheServerStillLists(t *testing.T) {
	r, alice, _ := twoUsers(t)
	check(t, alice.Sync(t.Context()))
	m := alice.send("bob", "hello")
	list := wire.UndeliveredList{Messages: []wire.Undelivered{{MessageKey: m.ID + "|1", Error: wire.CodeNotAccepted}}}
	r.with(func() {
		r.tamper = func(f *wire.Frame) bool {
			f.Payload = bytes.Replace(f.Payload, []byte(`"allDelivered":true`), []byte(`"allDelivered":false`), 1)
			if f.Op == wire.OpListUndelivered {
				f.Payload = must(json.Marshal(list))
			}
			return true
		}
	})
	isMarked := func() bool { return must(alice.History(t.Context(), "bob", 1))[0].Undelivered != nil }
	alice.listen()
	eventually(t, "the mark", isMarked)
	must(alice.Edit(t.Context(), m.ID, "edited"))
	eventually(t, "the mark on the edit", isMarked)
}
