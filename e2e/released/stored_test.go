package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/localstack/emulator"
)

func TestADataDirectoryLeftByAKill(t *testing.T) {
	peer := rig.StartRelayAt(t, peerAddress)
	s := rig.NewServer(t, rig.Binary(t), rig.PrivatePeers)
	unzip(t, "data.zip", s.Data)
	s.Start()
	serves(t, probe.HTTPOf(s.URL()), unlisted)
	holdsTheStory(t, s, peer, load[devices](t, "devices.json"))
}

func TestAnExport(t *testing.T) {
	for name, start := range map[string]func(*testing.T) rig.Deployment{
		"into the binary": func(t *testing.T) rig.Deployment { return rig.StartServer(t, rig.PrivatePeers) },
		"into the stack":  func(t *testing.T) rig.Deployment { rig.Slow(t); return rig.StartStack(t, rig.PrivatePeers) },
	} {
		t.Run(name, func(t *testing.T) {
			peer := rig.StartRelayAt(t, peerAddress)
			s := start(t)
			s.Admin().Says("Imported", "import", filepath.Join("testdata", "export.jsonl"))
			holdsTheStory(t, s, peer, load[devices](t, "devices.json"))
		})
	}
}

// stackData is all that a stack keeps. The items are in DynamoDB's wire form.
type stackData struct {
	Devices devices
	Items   []json.RawMessage
	Objects map[string][]byte
}

// New functions meet the table an hour before its migration does, so they must read it both ways.
func TestATable(t *testing.T) {
	for name, migrate := range map[string]bool{"before its migration": false, "after its migration": true} {
		t.Run(name, func(t *testing.T) {
			rig.Slow(t)
			peer := rig.StartRelayAt(t, peerAddress)
			s, data := rig.StartStack(t, rig.PrivatePeers), load[stackData](t, "stack.json")
			for key, body := range data.Objects {
				_, err := s3.NewFromConfig(s.Config()).PutObject(rig.Soon(t), &s3.PutObjectInput{
					Bucket: aws.String(s.Resources().Name("Files")), Key: &key, Body: bytes.NewReader(body),
				})
				rig.Must(t, err)
			}
			for _, item := range data.Items {
				put := map[string]any{"TableName": s.Resources().Name("Table"), "Item": item}
				rig.Must(t, emulator.CallJSON(rig.Soon(t), s.Config(), "DynamoDB_20120810.PutItem", put, &struct{}{}))
			}
			if table := s.OpenStore().(*dynamo.Store); migrate {
				rig.Must(t, table.Migrate(rig.Soon(t), time.Now()))
				rig.Must(t, table.Migrate(rig.Soon(t), time.Now().Add(24*time.Hour)))
			}
			serves(t, probe.HTTPOf(s.URL()), unlisted)
			holdsTheStory(t, s, peer, data.Devices)
		})
	}
}

// The home is dora's. These are its passphrase, the file that she was sent, and a message that waits on the server.
const (
	passphrase   = "correct horse"
	menu         = "Soup, then pie.\n"
	whileAway    = "sent while dora was away"
	homeCommands = "whoami --recovery, chats --offline, history erik --offline --keep-unread"
)

// describeHome returns the lines of JSON that each command prints about a home, with no server.
func describeHome(t *testing.T, dora rig.Command) map[string][]probe.Object {
	all := map[string][]probe.Object{}
	for command := range strings.SplitSeq(homeCommands, ", ") {
		all[command] = jsonLines(t, dora.Says("", append(strings.Fields(command), "--json")...))
		for _, line := range all[command] {
			delete(line, "home")
		}
	}
	return all
}

func TestALockedHome(t *testing.T) {
	front, _ := rig.StartRelayAt(t, serverAddress), rig.StartRelayAt(t, peerAddress)
	home, dora := t.TempDir(), rig.CLI(t)
	unzip(t, "home.zip", home)
	dora.Env = append(dora.Env, "SHINEDM_HOME="+home, "SHINEDM_PASSPHRASE=wrong")
	dora.Exits(5, "passphrase", "whoami", "--recovery")
	dora.Env = append(dora.Env, "SHINEDM_PASSPHRASE="+passphrase)

	want := load[map[string][]any](t, "home.json")
	for command, lines := range describeHome(t, dora) {
		if got := reparsed(t, lines); !includes(got, want[command]) {
			t.Errorf("%s prints\n%v\nand the release printed\n%v", command, got, want[command])
		}
	}

	s := rig.NewServer(t, rig.Binary(t), "--public-url="+front.URL())
	unzip(t, "data.zip", s.Data)
	front.PointAt(s.Start().Address)
	history := jsonLines(t, dora.Says(whileAway, "history", "erik", "--json"))
	if before := len(want["history erik --offline --keep-unread"]); len(history) != before+1 {
		t.Errorf("the history has %d messages, want the %d that it had and one more: %v", len(history), before, history)
	}
	if sessions := jsonLines(t, dora.Says("", "devices", "--json")); len(sessions) != 1 {
		t.Errorf("the home did not resume its session: %v", sessions)
	}
	saved := t.TempDir()
	for _, m := range history {
		if m["files"] != nil {
			dora.Says("", "download", m.Text("id"), "--dir", saved)
		}
	}
	if got, err := os.ReadFile(filepath.Join(saved, "menu.txt")); string(got) != menu {
		t.Errorf("the attachment is %q, %v", got, err)
	}
	dora.Says("", "send", "erik", "after the upgrade")
}

// includes reports whether two JSON values are equal, except that the objects in got may have more fields.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, ok := got.(map[string]any)
		for name := range want {
			ok = ok && includes(got[name], want[name])
		}
		return ok
	case []any:
		got, ok := got.([]any)
		ok = ok && len(got) == len(want)
		for i := range want {
			ok = ok && includes(got[i], want[i])
		}
		return ok
	default:
		return got == want
	}
}

func reparsed(t *testing.T, value any) (plain any) {
	text, err := json.Marshal(value)
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(text, &plain))
	return plain
}

func jsonLines(t *testing.T, text string) (objects []probe.Object) {
	t.Helper()
	for line := range strings.Lines(text) {
		object, err := probe.ParseObject([]byte(line))
		rig.Must(t, err)
		objects = append(objects, object)
	}
	return objects
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	rig.Must(t, err)
	return content
}

func load[T any](t *testing.T, name string) (value T) {
	t.Helper()
	rig.Must(t, json.Unmarshal(read(t, name), &value))
	return value
}

func unzip(t *testing.T, name, dir string) {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join("testdata", name))
	rig.Must(t, err)
	defer archive.Close()
	rig.Must(t, os.CopyFS(dir, archive))
}
