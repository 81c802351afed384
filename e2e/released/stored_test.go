package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/localstack/emulator"
)

// release is the folder of testdata that one release wrote.
type release string

const (
	first  release = "8896500"
	second release = "94f25f2"
)

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	for _, r := range []release{first, second} {
		t.Run(string(r), func(t *testing.T) { test(t, r) })
	}
}

// serve starts today's binary on the release's data directory.
func (r release) serve(t *testing.T, w addresses) *rig.Server {
	s := rig.NewServer(t, rig.Binary(t), serverFlags...)
	r.unzip(t, "data.zip", s.Data)
	w.front.PointAt(s.Start().Address)
	return s
}

// people returns the people of the binary's fixtures. The first release has none.
func (r release) people(t *testing.T) people {
	if r == first {
		return people{}
	}
	return load[people](t, r, "people.json")
}

func TestADataDirectoryLeftByAKill(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		w := reserveAddresses(t)
		s := r.serve(t, w)
		serves(t, probe.HTTPOf(serverURL), unlisted)
		r.people(t).areOn(t, s)
		holdsTheStory(t, s, w.peer, load[devices](t, r, "devices.json"))
	})
}

func TestAnEarlierForwardIsFoundUnderItsUsers(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		dir := t.TempDir()
		r.unzip(t, "data.zip", dir)
		db, err := server.OpenDatabase(t.Context(), dir)
		rig.Must(t, err)
		defer db.Close()
		forwardedKey := store.KeyOf(envelope.ID{From: "alice", To: "carol", TimeMs: forwarded.TimeMs, Nonce: 7}, envelope.MessageIncoming)
		for login, want := range map[string]bool{"alice": true, "carol": true, "bob": false} {
			jobs, err := db.WaitingForwards(t.Context(), login)
			rig.Must(t, err)
			if got := slices.Contains(store.KeysOf(jobs), forwardedKey); got != want {
				t.Errorf("the waiting forwards of %s are %+v", login, jobs)
			}
		}
	})
}

func TestAnExport(t *testing.T) {
	for name, start := range map[string]func(*testing.T) rig.Deployment{
		"into the binary": func(t *testing.T) rig.Deployment { return rig.StartServer(t, serverFlags...) },
		"into the stack":  func(t *testing.T) rig.Deployment { rig.Slow(t); return rig.StartStack(t, serverFlags...) },
	} {
		t.Run(name, func(t *testing.T) {
			eachRelease(t, func(t *testing.T, r release) {
				w, s := reserveAddresses(t), start(t)
				w.front.PointAt(s.Front().Address())
				s.Admin().Says("Imported", "import", r.path("export.jsonl"))
				r.people(t).areOn(t, s)
				holdsTheStory(t, s, w.peer, load[devices](t, r, "devices.json"))
			})
		})
	}
}

// stackData is all that a stack keeps. The items are in DynamoDB's wire form.
type stackData struct {
	Devices devices
	People  people
	Items   []json.RawMessage
	Objects map[string][]byte
}

func (data stackData) putInto(t *testing.T, s *rig.Stack) {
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
}

// New functions meet the table an hour before its migration does, so they must read it both ways.
func TestATable(t *testing.T) {
	rig.Slow(t)
	for name, migrate := range map[string]bool{"before its migration": false, "after its migration": true} {
		t.Run(name, func(t *testing.T) {
			eachRelease(t, func(t *testing.T, r release) {
				w, s := reserveAddresses(t), rig.StartStack(t, serverFlags...)
				w.front.PointAt(s.Front().Address())
				data := load[stackData](t, r, "stack.json")
				data.putInto(t, s)
				if table := s.OpenStore().(*dynamo.Store); migrate {
					rig.Must(t, table.Migrate(rig.Soon(t), time.Now()))
					rig.Must(t, table.Migrate(rig.Soon(t), time.Now().Add(24*time.Hour)))
				}
				serves(t, probe.HTTPOf(serverURL), unlisted)
				data.People.areOn(t, s)
				holdsTheStory(t, s, w.peer, data.Devices)
			})
		})
	}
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

func (r release) path(name string) string { return filepath.Join("testdata", string(r), name) }

func load[T any](t *testing.T, r release, name string) (value T) {
	t.Helper()
	content, err := os.ReadFile(r.path(name))
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(content, &value))
	return value
}

func (r release) unzip(t *testing.T, name, dir string) {
	t.Helper()
	archive, err := zip.OpenReader(r.path(name))
	rig.Must(t, err)
	defer archive.Close()
	rig.Must(t, os.CopyFS(dir, archive))
}
