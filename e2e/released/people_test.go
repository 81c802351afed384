package released

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
)

// The people of the fixtures use the command line. The first release has only dora and erik, with their first keys.
//
//   - dora and erik have chatted, and each has replaced a key and trusted the other's.
//   - dora has blocked frank, revoked a device, queued a message, and sent nina a file that was refused.
//   - gina has a new key that dora has not seen. hank has left, and ivan is suspended.
//   - mia was cut off in a move to the member, and olga just after she had saved a new key.
const (
	passphrase = "correct horse"
	menu       = "Soup, then pie.\n"
	whileAway  = "sent while dora was away"
	queued     = "queued with no server"

	ginasFirstKey = "H8Eax03yXNlRhyDz7M6EE+0Pr2KQwg9UuHWWoTQ61SQ="
)

var beforeTheMove = []string{"from mia, with a file", "to mia"}

// people is their recovery texts, and what the release printed about them.
type people struct {
	Recovery map[string]string
	Printed  printed
}

// printed has the lines of JSON that each command printed.
type printed map[string][]probe.Object

// run adds a command's lines, without the fields that differ from run to run.
func (p printed) run(t *testing.T, who string, cli rig.Command, command string, without ...string) {
	output := cli.Says("", append(strings.Fields(command), "--json")...)
	var lines []probe.Object
	if strings.HasPrefix(output, "[") { // The operator's lists are one array.
		rig.Must(t, json.Unmarshal([]byte(output), &lines))
	} else {
		lines = jsonLines(t, output)
	}
	for _, line := range lines {
		for _, field := range without {
			delete(line, field)
		}
	}
	p[who+command] = lines
}

func (p printed) mustInclude(t *testing.T, released printed) {
	t.Helper()
	for command, want := range released {
		if got := p[command]; !includes(reparsed(t, got), reparsed(t, want)) {
			t.Errorf("%s prints\n%v\nand the release printed\n%v", command, got, want)
		}
	}
}

// describePeople returns what the operator and new devices see on a server.
func describePeople(t *testing.T, recovery map[string]string, admin rig.Command) printed {
	all := printed{}
	all.run(t, "admin ", admin, "user list", "bytes", "devices", "lastLoginMs")
	all.run(t, "admin ", admin, "invite list")
	dora, erik := signIn(t, recovery["dora"]), signIn(t, recovery["erik"])
	for _, peer := range []string{"erik", "frank", "gina", "nina"} {
		all.run(t, "dora: ", dora, "history --keep-unread "+peer)
	}
	all.run(t, "dora: ", dora, "block")
	all.run(t, "erik: ", erik, "history --keep-unread dora")
	all.run(t, "erik: ", erik, "history --keep-unread mia")
	downloadsTheMenu(t, erik, "mia")
	dora.Says("", "logout", "--yes")
	erik.Says("", "logout", "--yes")
	return all
}

func (p people) areOn(t *testing.T, server rig.Deployment) {
	if p.Recovery != nil {
		describePeople(t, p.Recovery, server.Admin()).mustInclude(t, p.Printed)
	}
}

// describeHome returns what dora's home holds, with no server.
func describeHome(t *testing.T, dora rig.Command) printed {
	all := printed{}
	all.run(t, "", dora, "whoami --recovery", "home")
	// The text has gained a line for each pinned key, which TestAHomesPinnedKeysAndBlocks looks at.
	for _, me := range all["whoami --recovery"] {
		me["recovery"], _, _ = strings.Cut(me.Text("recovery"), "contact: ")
	}
	all.run(t, "", dora, "chats --offline")
	all.run(t, "", dora, "history erik --offline --keep-unread")
	return all
}

func TestALockedHome(t *testing.T) {
	rig.Slow(t)
	eachRelease(t, func(t *testing.T, r release) {
		w := reserveAddresses(t)
		dora, _ := r.home(t, "home.zip")
		guesser := dora
		guesser.Env = append(slices.Clone(dora.Env), "SHINEDM_PASSPHRASE=wrong")
		guesser.Exits(5, "passphrase", "whoami", "--recovery")
		want := load[printed](t, r, "home.json")
		describeHome(t, dora).mustInclude(t, want)

		r.serve(t, w)
		history := jsonLines(t, dora.Says(whileAway, "history", "erik", "--json"))
		if before := len(want["history erik --offline --keep-unread"]); len(history) != before+1 {
			t.Errorf("the history has %d messages, want the %d that it had and one more: %v", len(history), before, history)
		}
		if sessions := jsonLines(t, dora.Says("", "devices", "--json")); len(sessions) != 1 {
			t.Errorf("the home did not resume its session: %v", sessions)
		}
		downloadsTheMenu(t, dora, "erik")
		dora.Says("", "send", "erik", "after the upgrade")
	})
}

func TestAHomesPinnedKeysAndBlocks(t *testing.T) {
	s := second.serve(t, reserveAddresses(t))
	dora, _ := second.home(t, "home.zip")
	s.Admin().Says("", "user", "set-key", "erik", probe.NewKey().Text())
	dora.Fails("--trust", "send", "erik", "for his own key alone")
	dora.Says("contact: gina "+ginasFirstKey, "whoami", "--recovery")
	dora.Says("frank", "block")
}

func TestAHomesQueuedMessage(t *testing.T) {
	second.serve(t, reserveAddresses(t))
	_, home := second.home(t, "home.zip")
	recovery := second.people(t).Recovery
	dora := openHome(t, home, recovery["dora"])
	go func() { _ = dora.RunOutbox(t.Context()) }() // If it fails, the message stays queued.
	rig.Eventually(t, "the outbox is empty", func() bool {
		count, err := dora.Queued(t.Context())
		return err == nil && count == 0
	})
	erik := signIn(t, recovery["erik"])
	erik.Says(queued, "history", "dora")
	downloadsTheMenu(t, erik, "dora")
}

func TestAHomeThatWasCutOffInAMove(t *testing.T) {
	w := reserveAddresses(t)
	second.serve(t, w)
	w.startMember(t)
	mia, _ := second.home(t, "home-moving.zip")
	mia.Says("", "account", "servers", memberURL)

	laptop := signIn(t, mia.Says("", "whoami", "--recovery"))
	var texts []string
	for _, m := range jsonLines(t, laptop.Says("", "history", "erik", "--json")) {
		texts = append(texts, m.Text("text"))
	}
	if !slices.Equal(texts, beforeTheMove) {
		t.Errorf("the new server has %q, want %q", texts, beforeTheMove)
	}
	downloadsTheMenu(t, laptop, "erik")
}

// The release told her to run login, which finishes the change.
func TestAHomeThatHadJustSavedANewKey(t *testing.T) {
	second.serve(t, reserveAddresses(t))
	olga, _ := second.home(t, "home-new-key.zip")
	saved := fingerprint(t, olga)
	olga.Says("", "login")
	olga.Says("from olga", "history", "dora")
	olga.Says("", "send", "dora", "with the new key")
	signIn(t, second.people(t).Recovery["erik"]).Says(saved, "contact", "olga")
}

func (r release) home(t *testing.T, name string) (cli rig.Command, dir string) {
	dir = t.TempDir()
	r.unzip(t, name, dir)
	return atHome(t, dir), dir
}

func atHome(t *testing.T, dir string) rig.Command {
	cli := rig.CLI(t)
	cli.Env = append(cli.Env, "SHINEDM_HOME="+dir, "SHINEDM_PASSPHRASE="+passphrase)
	return cli
}

// openHome opens a home's store with the SDK.
func openHome(t *testing.T, dir, recovery string) *client.Client {
	account, err := client.ParseRecovery(recovery)
	rig.Must(t, err)
	store, err := sqlitestore.Open(t.Context(), filepath.Join(dir, "history.db"))
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, store.Close()) })
	return rig.OpenSDK(t, account, client.Options{Store: store})
}

func signIn(t *testing.T, recovery string) rig.Command {
	cli := rig.CLI(t)
	cli.Stdin = []byte(recovery)
	cli.Says("", "login")
	return cli
}

func fingerprint(t *testing.T, cli rig.Command) string {
	return jsonLines(t, cli.Says("", "whoami", "--json"))[0].Text("fingerprint")
}

// downloadsTheMenu requires the menu to be the last file in a conversation.
func downloadsTheMenu(t *testing.T, cli rig.Command, peer string) {
	t.Helper()
	var id string
	for _, m := range jsonLines(t, cli.Says("", "history", peer, "--json", "--keep-unread")) {
		if m["files"] != nil {
			id = m.Text("id")
		}
	}
	saved := t.TempDir()
	cli.Says("", "download", id, "--dir", saved)
	if got, err := os.ReadFile(filepath.Join(saved, "menu.txt")); string(got) != menu {
		t.Errorf("the attachment is %q, %v", got, err)
	}
}
