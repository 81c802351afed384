package sqlite

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestAWriteThatPanicsOrFailsFailsAlone(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "test.db"))
	add := func(login string, then func() error) *write {
		return &write{done: make(chan struct{}), run: func(w *writer) error {
			return errors.Join(w.exec("INSERT INTO users VALUES (?, '{}')", login), then())
		}}
	}
	allQueued := make(chan struct{})
	writes := map[string]*write{
		"first":  add("first", func() error { <-allQueued; return nil }),
		"panics": add("panics", func() error { panic("a bug") }),
		"fails":  add("fails", func() error { return errors.New("a damaged row") }),
		"last":   add("last", func() error { return nil }),
	}
	for _, login := range []string{"first", "panics", "fails", "last"} {
		s.writer.enqueue(writes[login])
	}
	close(allQueued)
	for login, w := range writes {
		<-w.done
		_, err := s.User(t.Context(), login)
		if want := login == "first" || login == "last"; (w.err == nil) != want || (err == nil) != want {
			t.Errorf("%s: the write returned %v, and a read %v", login, w.err, err)
		}
	}
}

func TestAStampIsNotReusedAfterTheNewestRecordIsRemoved(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "test.db"), time.Now()
	block, err := envelope.Sign(envelope.Block{ID: envelope.ID{From: "a", To: "b"}, Type: envelope.MessageIncoming, Body: []byte("x")}, make([]byte, 64))
	must(t, err)
	sub := store.Submission{Blocks: []*envelope.Signed{block}, Now: now}

	s := open(t, path)
	first, err := s.Commit(t.Context(), sub)
	must(t, err)
	must(t, s.write(t.Context(), func(w *writer) error { return w.apply(new(store.Erasure(first.Key, first.New))) }))
	must(t, s.Close())

	sub.Now = now.Add(-time.Hour)
	second, err := open(t, path).Commit(t.Context(), sub)
	if err != nil || second.New.ToStamp <= first.New.ToStamp {
		t.Errorf("stamp %d came after %d; error %v", second.New.ToStamp, first.New.ToStamp, err)
	}
}
