//go:build fixtures

package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/tools/go/gcexportdata"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/emulator"
)

// This builds the released commit from git's history, and has it write testdata:
//
//	go test ./e2e/released -tags fixtures -run TestWrite

func TestWriteTheBinarysData(t *testing.T) {
	front, peer := rig.StartRelayAt(t, serverAddress), rig.StartRelayAt(t, peerAddress)
	s := rig.NewServer(t, rig.ReleasedBinary(t), rig.PrivatePeers, "--public-url="+front.URL())
	front.PointAt(s.Start().Address)
	saveJSON(t, "devices.json", tellTheStory(t, front.URL(), peer))
	save(t, "export.jsonl", []byte(rig.CLIOf(t, rig.ReleasedBinary(t)).Says("Exported", "admin", "export", "-", "--data", s.Data)))
	writeHome(t, front.URL())
	s.Kill()
	saveZip(t, "data.zip", s.Data)
}

func writeHome(t *testing.T, url string) {
	home, dora, erik := t.TempDir(), rig.CLIOf(t, rig.ReleasedBinary(t)), rig.CLIOf(t, rig.ReleasedBinary(t))
	dora.Env = append(dora.Env, "SHINEDM_HOME="+home, "SHINEDM_PASSPHRASE="+passphrase)
	dora.Says("", "register", "dora", "--server", url, "--lock")
	erik.Says("", "register", "erik", "--server", url)
	send := func(from rig.Command, args ...string) string {
		return jsonLines(t, from.Says("", append([]string{"send", "--json"}, args...)...))[0].Text("id")
	}
	file := filepath.Join(t.TempDir(), "menu.txt")
	rig.Must(t, os.WriteFile(file, []byte(menu), 0o600))

	send(erik, "dora", "cleared")
	dora.Says("", "clear", "erik", "--yes")
	send(dora, "erik", "Read by erik: привет 👋")
	erik.Says("", "history", "dora")
	dora.Says("", "edit", send(dora, "erik", "a draft"), "edited,\nwith two lines")
	send(erik, "dora", "the menu", "--file", file)
	gone := send(erik, "dora", "deleted")
	dora.Says("", "history", "erik")
	erik.Says("", "delete", gone)
	send(erik, "dora", "unread")
	dora.Says("", "chats")
	send(erik, "dora", whileAway)

	saveZip(t, "home.zip", home)
	saveJSON(t, "home.json", describeHome(t, dora))
	if key, _ := os.ReadFile(filepath.Join(home, "key.json")); !bytes.Contains(key, []byte(`"locked"`)) {
		t.Error("the home is not locked")
	}
}

func TestWriteTheStacksData(t *testing.T) {
	peer, functions := rig.StartRelayAt(t, peerAddress), t.TempDir()
	build := exec.Command("go", "build", "-buildvcs=false", "-tags=lambda.norpc", "-ldflags=-s -w", "-o", functions, "./functions/...")
	build.Dir, build.Env, build.Stderr = rig.ReleasedSource(t), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	rig.Must(t, build.Run())
	s := rig.LocalStack(t, localstack.Options{Functions: functions, Parameters: map[string]string{"AllowPrivatePeers": "true"}})
	data := stackData{Devices: tellTheStory(t, s.URL(), peer), Objects: map[string][]byte{}}

	scan := map[string]any{"TableName": s.Resources().Name("Table"), "ConsistentRead": true}
	rig.Eventually(t, "the forward is backed off, and no worker runs", func() bool {
		rig.Must(t, emulator.CallJSON(rig.Soon(t), s.Config(), "DynamoDB_20120810.Scan", scan, &data))
		items, _ := json.Marshal(data.Items)
		return bytes.Contains(items, []byte(`"backoff"`)) && !bytes.Contains(items, []byte(`"lease"`))
	})
	client, bucket := s3.NewFromConfig(s.Config()), aws.String(s.Resources().Name("Files"))
	listed, err := client.ListObjectsV2(rig.Soon(t), &s3.ListObjectsV2Input{Bucket: bucket})
	rig.Must(t, err)
	for _, entry := range listed.Contents {
		object, err := client.GetObject(rig.Soon(t), &s3.GetObjectInput{Bucket: bucket, Key: entry.Key})
		rig.Must(t, err)
		data.Objects[*entry.Key], err = io.ReadAll(object.Body)
		rig.Must(t, err)
		rig.Must(t, object.Body.Close())
	}
	saveJSON(t, "stack.json", data)
}

func tellTheStory(t *testing.T, url string, peer *rig.Relay) (d devices) {
	c, phone, laptop, closed := rig.Dial(t, url), rig.Dial(t, url), rig.Dial(t, url), rig.Dial(t, url)
	for _, add := range []probe.Request{alice.Add(), bob.Add(), carol.Add(peerURL)} {
		c.Do(add)
	}
	d.Phone, d.Laptop, d.Closed = phone.NewSession(bob), laptop.NewSession(bob), closed.NewSession(bob)
	phone.Do(probe.Request{Op: "CloseActiveSession", Payload: probe.Object{"sessionId": d.Closed.ID}})
	for _, f := range []probe.File{attachment, unlisted} {
		rig.Must(t, probe.HTTPOf(url).Upload(rig.Soon(t), f))
	}
	for _, m := range []probe.Message{cleared, acknowledged, original, deleted} {
		c.Apply(m.Pair())
		event, err := phone.Arrival(rig.Soon(t), m.Incoming())
		rig.Must(t, err)
		phone.Do(probe.Ack(event))
	}
	c.Apply(
		boundary.Delete(envelope.ConversationDeletedByTo), edited.Pair(), deleted.Delete(envelope.MessageDeletedBySender),
		neverSent.Delete(envelope.MessageDeletedByRecipient), withFile.Pair(), alone.Alone(), receipt.Pair(), forwarded.Pair(),
	)
	rig.Eventually(t, "the peer has been tried", func() bool { return peer.Dials.Load() > 0 })

	token := pushtest.Start(t).Subscribe().Token()
	d.Push = store.Subscription{Endpoint: "http://" + peerAddress + "/push", P256dh: token.P256dhKey, Auth: token.AuthKey}
	rig.LogIn(t, url, alice).Do(probe.Request{Op: "UpsertPushToken", Payload: probe.Object{
		"endpoint": d.Push.Endpoint, "p256dhKey": d.Push.P256dh, "authKey": d.Push.Auth,
	}})
	return d
}

func TestWriteTheInterfaces(t *testing.T) {
	lines := observe(t, rig.ReleasedBinary(t), rig.ReleasedSource(t))
	save(t, "interfaces.txt", []byte(strings.Join(lines, "\n")+"\n"))
}

func TestWriteTheGoAPI(t *testing.T) {
	for _, p := range loadPublic(t, rig.ReleasedSource(t)) {
		var api bytes.Buffer
		rig.Must(t, gcexportdata.Write(&api, nil, p.Types)) // With no file set it holds no path.
		save(t, p.Name+".api", api.Bytes())
	}
}

func save(t *testing.T, name string, content []byte) {
	t.Helper()
	rig.Must(t, os.WriteFile(filepath.Join("testdata", name), content, 0o644))
}

func saveJSON(t *testing.T, name string, value any) {
	text, err := json.MarshalIndent(value, "", " ")
	rig.Must(t, err)
	save(t, name, append(text, '\n'))
}

func saveZip(t *testing.T, name, dir string) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	rig.Must(t, w.AddFS(os.DirFS(dir)))
	rig.Must(t, w.Close())
	save(t, name, archive.Bytes())
}
