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

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

var kills = flag.Int("kills", 20, "how often TestKillUnderLoad kills the server")

func TestKillUnderLoad(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	l := newLedger(t, s)
	for round := range *kills {
		wait := l.load(s.Direct(), uint64(round))
		l.awaitMore(1 + round*37%150)
		s.Kill()
		for _, err := range wait() {
			if _, refused := errors.AsType[*probe.Refusal](err); refused {
				t.Errorf("before kill %d: %v", round+1, err)
			}
		}
		s.Start()
	}
	t.Logf("killed %d times", *kills)
	l.check(s)
}

func TestSIGTERMStopsCleanlyUnderLoad(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	l := newLedger(t, s)
	idle := rig.Dial(t, s.Direct())
	session := idle.NewSession(idle.Register("carol"))
	stalled, _ := stall(t, s.Direct(), l.bob)
	wait := l.load(s.Direct(), 1)
	l.awaitMore(300)
	s.Stop()
	wait()
	stalled()
	<-idle.Done()
	if websocket.CloseStatus(idle.Err()) != websocket.StatusGoingAway {
		t.Errorf("want close code 1001, got: %v", idle.Err())
	}
	s.Start()
	l.check(s)
	rig.Must(t, rig.Dial(t, s.Direct()).Resume(rig.Soon(t), session))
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
	rig.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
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
			s := rig.StartServer(t, rig.NoLimits)
			c := rig.Dial(t, s.Direct())
			alice, bob, carol := c.Register("alice"), c.Register("bob"), c.Register("carol")

			// Rows of every size and fate lie side by side, so that pages are split and rearranged.
			sizes := []int{60, 200, 900, 200, 3000, 60, 16000}
			messages := make([]probe.Message, 4*each)
			for i := range messages {
				to, fate := []probe.User{bob, bob, carol, carol}[i%4], []string{"kept", "gone", "gone", "gone"}[i%4]
				messages[i] = probe.NewMessage(alice, to, markedBody(fate, sizes[i%len(sizes)]))
			}
			c.Flood(len(messages), func(i int) probe.Request { return messages[i].Pair() })
			c.Flood(each, func(i int) probe.Request { return messages[4*i+1].Edit(markedBody("gone", 500)).Pair() })
			c.Flood(each, func(i int) probe.Request { return messages[4*i+1].Delete(5) })
			c.Apply(probe.NewMessage(alice, carol, "").Delete(8))
			if crashFirst {
				s.Kill()
				s.Start()
			}
			s.Stop()

			if kept, gone := marksIn(t, s.Data, "kept"), marksIn(t, s.Data, "gone"); kept != each || gone != 0 {
				t.Errorf("the data directory has bytes of %d deleted bodies, and of %d of the %d kept ones", gone, kept, each)
			}
		})
	}
}
