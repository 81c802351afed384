package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

var kills = flag.Int("kills", 20, "how often TestKillUnderLoad kills the server")

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	s := startServer(t, noLimits)
	l := newLedger(t, s)
	for round := range *kills {
		wait := l.load(s.direct(), uint64(round))
		l.awaitMore(1 + round*37%150)
		s.kill()
		for _, err := range wait() {
			if _, refused := errors.AsType[*probe.Refusal](err); refused {
				t.Errorf("before kill %d: %v", round+1, err)
			}
		}
		s.start()
	}
	t.Logf("killed %d times", *kills)
	l.check(s)
}

func TestSIGTERMStopsCleanlyUnderLoad(t *testing.T) {
	t.Parallel()
	s := startServer(t, noLimits)
	l := newLedger(t, s)
	idle := dial(t, s.direct())
	session := idle.newSession(idle.register("carol"))
	stalled, _ := stall(t, s.direct(), l.bob)
	wait := l.load(s.direct(), 1)
	l.awaitMore(300)
	s.stop()
	wait()
	stalled()
	<-idle.Done()
	if websocket.CloseStatus(idle.Err()) != websocket.StatusGoingAway {
		t.Errorf("want close code 1001, got: %v", idle.Err())
	}
	s.start()
	l.check(s)
	must(t, dial(t, s.direct()).Resume(soon(t), session))
}

// markSize is the length of a mark such as "<gone:ABCDEFGHIJ>".
const markSize = 17

// markedBody repeats a new mark, so that any 33 bytes of the body give it away.
func markedBody(fate string, size int) string {
	return strings.Repeat("<"+fate+":"+rand.Text()[:10]+">", size/markSize)
}

// marksIn counts the different marks of one fate in all files under dir.
func marksIn(t *testing.T, dir, fate string) int {
	seen := map[string]bool{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, rest := range bytes.Split(content, []byte("<"+fate+":"))[1:] {
			if len(rest) > 10 && rest[10] == '>' {
				seen[string(rest[:10])] = true
			}
		}
		return err
	}))
	return len(seen)
}

func TestNoByteOfADeletedMessageSurvivesACleanStop(t *testing.T) {
	t.Parallel()
	for name, crashFirst := range map[string]bool{"at once": false, "after a crash": true} {
		t.Run(name, func(t *testing.T) {
			const each = 200
			s := startServer(t, noLimits)
			c := dial(t, s.direct())
			alice, bob, carol := c.register("alice"), c.register("bob"), c.register("carol")

			// Rows of every size and fate lie side by side, so that pages are split and rearranged.
			sizes := []int{60, 200, 900, 200, 3000, 60, 16000}
			messages := make([]probe.Message, 4*each)
			for i := range messages {
				to, fate := []probe.User{bob, bob, carol, carol}[i%4], []string{"kept", "gone", "gone", "gone"}[i%4]
				messages[i] = probe.NewMessage(alice, to, markedBody(fate, sizes[i%len(sizes)]))
			}
			c.flood(len(messages), func(i int) probe.Request { return messages[i].Pair() })
			c.flood(each, func(i int) probe.Request { return messages[4*i+1].Edit(markedBody("gone", 500)).Pair() })
			c.flood(each, func(i int) probe.Request { return messages[4*i+1].Delete(5) })
			c.apply(probe.NewMessage(alice, carol, "").Delete(8))
			if crashFirst {
				s.kill()
				s.start()
			}
			s.stop()

			if kept, gone := marksIn(t, s.data, "kept"), marksIn(t, s.data, "gone"); kept != each || gone != 0 {
				t.Errorf("the data directory has bytes of %d deleted bodies, and of %d of the %d kept ones", gone, kept, each)
			}
		})
	}
}
