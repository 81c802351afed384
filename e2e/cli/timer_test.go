package cli

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/envelope"
)

func (p person) photo() string {
	var picture bytes.Buffer
	rig.Must(p.t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 48))))
	path := filepath.Join(p.t.TempDir(), "photo.png")
	rig.Must(p.t, os.WriteFile(path, picture.Bytes(), 0o600))
	return path
}

// homeBytes returns all the files of a person's home.
func (p person) homeBytes() (all []byte) {
	entries, err := os.ReadDir(p.home())
	rig.Must(p.t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(p.home(), entry.Name()))
		rig.Must(p.t, err)
		all = append(all, content...)
	}
	return all
}

// expiringBlocks returns the messages with an expiry that a server stores.
func expiringBlocks(t *testing.T, d rig.Deployment) (blocks []*envelope.Signed) {
	for _, raw := range rig.Blocks(t, d.OpenStore()) {
		if b, err := envelope.Parse(raw); err == nil && b.ExpiresAtMs != 0 && b.Type.IsMessage() {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

func TestAPhotoExpiresAcrossTwoServersAndNoBackupBringsItBack(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		a, b := start(t, rig.PrivatePeers, "--federate-with=*"), start(t, rig.PrivatePeers, "--federate-with=*")
		ann, bob := signUp(t, "ann", a.URL()), signUp(t, "bob", b.URL())
		annName, bobName := ann.whoami().Address, bob.whoami().Address
		bob.send(annName, "lasting")
		ann.Says("waiting", "timer", bobName, "1h")
		bob.comesToSee("after 1 hour", "timer", annName)
		ann.comesToSee(`"waiting":false`, "timer", bobName, "--json")

		var m form.Message
		var blocks []*envelope.Signed
		var backupOfA, backupOfB, copyOfHome string
		// All this must happen before the message's time. On a machine that is too slow for that, the timer is doubled.
		for age := client.MinTimer; !time.Now().Before(m.ExpiresAt); age *= 2 {
			ann.Says("disappear after", "timer", bobName, age.String())
			stdout, stderr, code := ann.Try("send", bobName, "the photo", "--file", ann.photo(), "--json")
			if code != 0 && strings.Contains(stderr, "timer ran out") {
				continue
			}
			if code != 0 || !strings.Contains(stdout, `"expiresAt"`) {
				t.Fatalf("no message that expires was sent: %s%s", stdout, stderr)
			}
			m = decodeLines[form.Message](t, stdout)[0]
			rig.Eventually(t, "Bob has the photo, or its time is up", func() bool {
				isIt := func(got form.Message) bool { return got.ID == m.ID && len(got.Files) == 1 }
				return slices.ContainsFunc(bob.history(annName), isIt) || time.Now().After(m.ExpiresAt)
			})
			blocks, copyOfHome = expiringBlocks(t, a), t.TempDir()
			rig.Must(t, os.CopyFS(copyOfHome, os.DirFS(bob.home())))
			backupOfA, backupOfB = rig.BackUp(t, a), rig.BackUp(t, b)
		}
		holds := func(p person) bool {
			home := p.homeBytes()
			return slices.ContainsFunc(blocks, func(b *envelope.Signed) bool { return bytes.Contains(home, b.Body[:64]) })
		}
		if !holds(ann) || !holds(bob) {
			t.Fatal("the message is not in both homes before its time")
		}

		time.Sleep(time.Until(m.ExpiresAt)) // No command is running meanwhile.
		for peer, p := range map[string]person{bobName: ann, annName: bob} {
			rig.Eventually(t, "it is gone with no server asked", func() bool {
				return len(decodeLines[form.Message](t, p.Says("lasting", "history", peer, "--offline", "--json"))) == 1
			})
			if holds(p) {
				t.Errorf("the home that talks to %s still has the message's bytes", peer)
			}
			p.Says(`"event":"expired","peer":"`+peer+`","id":"`+m.ID, "listen", "--once", "--json")
			p.Exits(3, "no message", "download", m.ID)
		}

		a.PutBack(backupOfA)
		b.PutBack(backupOfB)
		rig.Must(t, os.RemoveAll(bob.home()))
		rig.Must(t, os.CopyFS(bob.home(), os.DirFS(copyOfHome)))
		for peer, p := range map[string]person{bobName: ann, annName: bob} {
			p.comesToHave(peer, "lasting")
			p.anotherDevice().comesToHave(peer, "lasting")
			p.Says("", "account", "restore")
			if unsent := p.Says("", "unsent", "--json"); unsent != "" {
				t.Errorf("something is reported as not sent: %s", unsent)
			}
		}
		for _, d := range []rig.Deployment{a, b} {
			rig.Eventually(t, "the server has erased it", func() bool { return len(expiringBlocks(t, d)) == 0 })
		}
	})
}
