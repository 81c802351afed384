//go:build fixtures

package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/localstack/emulator"
)

// Run this at the commit of a release, to add a folder of testdata with that commit's name:
//
//	go test ./e2e/released -tags fixtures -run TestWrite -release COMMIT
var newRelease = flag.String("release", "", "the folder of testdata to write")

func TestWriteTheBinarysData(t *testing.T) {
	w := reserveAddresses(t)
	s := rig.StartServer(t, serverFlags...)
	w.front.PointAt(s.Address)
	saveJSON(t, "devices.json", tellTheStory(t, serverURL, w.peer))
	p := tellThePeoplesStory(t, w, s)
	saveJSON(t, "people.json", p.saved)
	save(t, "export.jsonl", []byte(s.Admin().Says("Exported", "export", "-")))

	dora := p.devices["dora"]
	saveJSON(t, "home.json", describeHome(t, dora))
	p.queueWhileOffline()
	saveZip(t, "home.zip", p.homes["dora"])
	saveZip(t, "home-moving.zip", p.homes["mia"])
	p.loseTheRequestForANewKey("olga")
	saveZip(t, "home-new-key.zip", p.homes["olga"])
	s.Kill()
	saveZip(t, "data.zip", s.Data)
}

// writer is the people's story while it is told.
type writer struct {
	t *testing.T
	addresses
	saved   people
	devices map[string]rig.Command
	homes   map[string]string
}

func (p *writer) register(login string, flags ...string) rig.Command {
	p.homes[login] = p.t.TempDir()
	p.devices[login] = atHome(p.t, p.homes[login])
	p.devices[login].Says("", append([]string{"register", login, "--server", serverURL}, flags...)...)
	return p.devices[login]
}

func (p *writer) send(from rig.Command, args ...string) (id string) {
	return jsonLines(p.t, from.Says("", append([]string{"send", "--json"}, args...)...))[0].Text("id")
}

func (p *writer) file(name, content string) string {
	path := filepath.Join(p.t.TempDir(), name)
	rig.Must(p.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// tellThePeoplesStory makes what only the SDK can: encrypted messages, notes, and changed accounts.
func tellThePeoplesStory(t *testing.T, w addresses, server rig.Deployment) *writer {
	p := &writer{t: t, addresses: w, devices: map[string]rig.Command{}, homes: map[string]string{}}
	w.startMember(t, "--max-file-size=1000")
	dora, erik := p.register("dora", "--lock"), p.register("erik")
	p.chat(dora, erik)
	p.changeAccounts(dora, server.Admin())
	p.send(erik, "dora", "unread")
	dora.Says("", "chats")
	p.send(erik, "dora", whileAway)
	p.startToMove(erik)

	p.saved = people{Recovery: map[string]string{}}
	for _, login := range []string{"dora", "erik"} {
		p.saved.Recovery[login] = p.devices[login].Says("", "whoami", "--recovery")
	}
	p.saved.Printed = describePeople(t, p.saved.Recovery, server.Admin())
	return p
}

func (p *writer) chat(dora, erik rig.Command) {
	p.send(erik, "dora", "cleared")
	dora.Says("", "clear", "erik", "--yes")
	greeting := p.send(dora, "erik", "Read by erik: привет 👋")
	erik.Says("", "history", "dora")
	erik.Says("", "react", greeting, "👍")
	dora.Says("", "edit", p.send(dora, "erik", "a draft"), "edited,\nwith two lines")
	p.send(erik, "dora", "the menu", "--file", p.file("menu.txt", menu), "--reply", greeting)
	gone := p.send(erik, "dora", "deleted")
	dora.Says("", "history", "erik")
	erik.Says("", "delete", gone)

	erik.Says("", "account", "replace-key", "--yes")
	dora.Says("", "contact", "erik", "--trust", fingerprint(p.t, erik))
	dora.Says("", "account", "replace-key", "--yes")
	erik.Says("", "contact", "dora", "--trust", fingerprint(p.t, dora))
	p.send(dora, "erik", "between two new keys")
}

func (p *writer) changeAccounts(dora, admin rig.Command) {
	for _, login := range []string{"frank", "gina", "hank", "ivan", "olga"} {
		p.send(p.register(login), "dora", "from "+login)
	}
	dora.Says("", "chats")
	p.devices["olga"].Says("", "chats")
	dora.Says("", "block", "frank")
	p.devices["gina"].Says("", "account", "replace-key", "--yes")
	p.devices["hank"].Says("", "account", "delete", "--yes")
	admin.Says("", "user", "suspend", "ivan")
	admin.Says("", "invite", "--uses", "3", "--expires", "36500d")

	lost := signIn(p.t, dora.Says("", "whoami", "--recovery"))
	for _, device := range jsonLines(p.t, lost.Says("", "devices", "--json")) {
		if device["current"] == true {
			dora.Says("", "devices", "--revoke", device.Text("id"))
		}
	}

	p.register("nina", "--access-server", memberURL)
	dora.Try("send", "nina", "too large", "--file", p.file("large.txt", strings.Repeat("x", 1000)))
	rig.Eventually(p.t, "the refusal has come back", func() bool {
		return strings.Contains(dora.Says("", "history", "nina"), "not delivered")
	})
}

// startToMove cuts mia off from her new server as soon as her record lists it.
func (p *writer) startToMove(erik rig.Command) {
	mia := p.register("mia")
	p.send(mia, "erik", beforeTheMove[0], "--file", p.file("menu.txt", menu))
	mia.Says("", "delete", p.send(mia, "erik", "deleted"))
	p.send(erik, "mia", beforeTheMove[1])

	p.member.SetLink(rig.Link{Delay: time.Second})
	var moving sync.WaitGroup
	moving.Go(func() { mia.Exits(4, "", "account", "servers", memberURL, "--retry-for", "0s") })
	c := rig.Dial(p.t, serverURL)
	rig.Eventually(p.t, "the record lists the new server", func() bool {
		time.Sleep(100 * time.Millisecond)
		record := c.Do(probe.Request{Op: "GetUser", Payload: probe.Object{"login": "mia"}})
		return includes(record["accessServers"], []any{memberURL})
	})
	p.member.PointAt("")
	p.member.Cut()
	moving.Wait()
}

func (p *writer) queueWhileOffline() {
	dora := openHome(p.t, p.homes["dora"], p.saved.Recovery["dora"])
	file, err := os.Open(p.file("menu.txt", menu))
	rig.Must(p.t, err)
	defer file.Close()
	_, err = dora.Queue(p.t.Context(), "a key", client.Draft{Text: queued, Files: []fs.File{file}}, "erik")
	rig.Must(p.t, err)
	rig.Must(p.t, dora.Close())
}

// loseTheRequestForANewKey ends replace-key between saving the new key and telling the server.
func (p *writer) loseTheRequestForANewKey(login string) {
	p.front.SetLink(rig.Link{Delay: time.Second})
	var replacing sync.WaitGroup
	replacing.Go(func() { p.devices[login].Exits(4, "is saved", "account", "replace-key", "--yes", "--retry-for", "0s") })
	rig.Eventually(p.t, "the new key is saved", func() bool {
		return strings.Contains(p.devices[login].Says("", "whoami", "--recovery"), "retired:")
	})
	p.front.PointAt("")
	p.front.Cut()
	replacing.Wait()
}

func TestWriteTheStacksData(t *testing.T) {
	w := reserveAddresses(t)
	s := rig.StartStack(t, serverFlags...)
	w.front.PointAt(s.Front().Address())
	data := stackData{Devices: tellTheStory(t, serverURL, w.peer), Objects: map[string][]byte{}}
	data.People = tellThePeoplesStory(t, w, s).saved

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

// The manual shows a name if one of its pages has the name's last word.
func TestWriteTheManualsNames(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(rig.Root(), "docs", "*.md"))
	rig.Must(t, err)
	var manual, names string
	for _, page := range append(pages, filepath.Join(rig.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		rig.Must(t, err)
		manual += string(text)
	}
	lastWord := regexp.MustCompile(`^(?:command|bridge) .*?([\w-]+)(?:\[\])?(?: (?:object|list|number|string|bool))?$`)
	for _, line := range observe(t) {
		if match := lastWord.FindStringSubmatch(line); match == nil || strings.Contains(manual, match[1]) {
			names += line + "\n"
		}
	}
	save(t, "names.txt", []byte(names))
}

func save(t *testing.T, name string, content []byte) {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Join("testdata", *newRelease), 0o755))
	rig.Must(t, os.WriteFile(filepath.Join("testdata", *newRelease, name), content, 0o644))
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
