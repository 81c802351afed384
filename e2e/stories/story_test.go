package stories

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func TestMain(m *testing.M) {
	// Stories mostly wait, so by default more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

var patience = flag.Duration("patience", rig.Patience, "how long a device may take to show what a story says")

// An sdk makes the devices of one story.
type sdk func(*story) device

// cast says what a story is played on. Devices take the SDKs in turn, in the order in which they appear.
type cast struct {
	sdks  []sdk
	start rig.Starter
}

func startBinary(t testing.TB, flags ...string) rig.Deployment { return rig.StartServer(t, flags...) }

func startStack(t testing.TB, flags ...string) rig.Deployment { return rig.StartStack(t, flags...) }

// These comments have a story run on the Lambda stack as well, and leave it out of the quick tier.
const (
	onTheStackToo = "# Also on the stack."
	slow          = "# Slow."
)

func TestStories(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no stories: ", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		casts := map[string]cast{
			"go": {[]sdk{goSDK}, startBinary}, "js": {[]sdk{jsSDK}, startBinary}, "both": {[]sdk{goSDK, jsSDK}, startBinary},
		}
		if strings.Contains(string(text), onTheStackToo) {
			casts["stack"] = cast{[]sdk{jsSDK, goSDK}, startStack}
		}
		for name, c := range casts {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+name, func(t *testing.T) {
				if name != "both" || strings.Contains(string(text), slow) {
					rig.Slow(t)
				}
				t.Parallel()
				newStory(t, c).play(string(text))
			})
		}
	}
}

// story is the servers and devices of one run.
type story struct {
	t testing.TB
	cast
	servers map[string]*server
	devices map[string]device
	// node runs the JavaScript devices. It starts with the first of them.
	node *node
}

func newStory(t testing.TB, c cast) *story {
	return &story{t: t, cast: c, servers: map[string]*server{}, devices: map[string]device{}}
}

func (s *story) play(text string) {
	s.t.Helper()
	for i, line := range strings.Split(text, "\n") {
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if err := s.playLine(line); err != nil {
			s.t.Fatalf("line %d: %s\n%v", i+1, line, err)
		}
	}
}

func (s *story) playLine(line string) error {
	line, wantCode, mustFail := strings.Cut(line, " -> ")
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma = ' '
	words, err := reader.Read()
	if err != nil {
		return err
	}
	err = s.step(words[0], words[1], words[2:])
	if !mustFail {
		return err
	}
	if failed, ok := errors.AsType[*failure](err); ok && failed.Code == wantCode {
		return nil
	}
	return errors.Join(fmt.Errorf("it did not fail with %s", wantCode), err)
}

// device is one store, with a client of either SDK on it.
type device interface {
	// call runs a command, and decodes its answer into result. If the SDK refuses, the error is a *failure.
	call(result any, command string, args ...string) error
}

// failure is an SDK's error under the name that both SDKs give it here.
type failure struct{ Code, Message string }

func (f *failure) Error() string { return f.Code + ": " + f.Message }

// message is what either SDK shows of one.
type message struct {
	ID, Text, ReplyTo         string
	Edited, Read, Undelivered bool
	ExpiresAtMs               int64
	// Reactions are each like "👍 from bob".
	Reactions []string
}

func (s *story) device(name string) device {
	if s.devices[name] == nil {
		s.devices[name] = s.sdks[len(s.devices)%len(s.sdks)](s)
	}
	return s.devices[name]
}

// everyMessage returns a device's messages of all conversations.
func everyMessage(d device) (all []message, err error) {
	var peers []string
	if err := d.call(&peers, "peers"); err != nil {
		return nil, err
	}
	for _, peer := range peers {
		var history []message
		if err := d.call(&history, "history", peer); err != nil {
			return nil, err
		}
		all = append(all, history...)
	}
	return all, nil
}

// find returns the message that has this text.
func find(d device, text string) (message, error) {
	all, err := everyMessage(d)
	i := slices.IndexFunc(all, func(m message) bool { return m.Text == text })
	if i < 0 {
		return message{}, errors.Join(err, fmt.Errorf("no message says %q", text))
	}
	return all[i], nil
}

// longestCommand leaves room for the benchmark's move.
func longestCommand() time.Duration { return 3 * *patience }
