package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// recipe returns the first block of code in that language after a heading of docs/bridge.md, for a bridge at url.
func recipe(t *testing.T, heading, language, url string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "bridge.md"))
	rig.Must(t, err)
	match := regexp.MustCompile("(?s)# " + heading + "\n.*?```" + language + "\n(.*?)```").FindSubmatch(page)
	if match == nil {
		t.Fatalf("docs/bridge.md has no %s under %q", language, heading)
	}
	return strings.ReplaceAll(string(match[1]), "127.0.0.1:7080", strings.TrimPrefix(url, "http://"))
}

// need skips a test unless a shell command works.
func need(t *testing.T, what, probe string) {
	if exec.Command("sh", "-c", probe).Run() != nil {
		t.Skip("NOT RUN: this needs " + what)
	}
}

func TestTheSendersRecipes(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for _, sender := range []struct {
		heading, language, probe string
		runner                   []string
		texts                    []string
	}{
		{"curl", "sh", "curl --version", []string{"sh", "-ec"}, []string{"Tür 2 offen", "a+b=100% & more", "Report"}},
		{"wget", "sh", "wget --version", []string{"sh", "-ec"}, []string{"Tür 2 offen"}},
		{"requests", "python", "python3 -c 'import requests'", []string{"python3", "-c"}, []string{"Tür 2 offen", "Report"}},
		{"fetch", "js", "node --version", []string{"node", "--input-type=module", "-e"}, []string{"Tür 2 offen"}},
		{"Apprise", "sh", "apprise --version", []string{"sh", "-ec"}, []string{"[FAILURE] Alarm\nTür 2 offen", "Report"}},
	} {
		t.Run(sender.heading, func(t *testing.T) {
			need(t, sender.heading, sender.probe)
			server := rig.StartServer(t).URL()
			bob := signUp(t, "bob", server)
			bridge := signUp(t, "bot", server).startBridge()
			args := append(slices.Clone(sender.runner[1:]), recipe(t, sender.heading, sender.language, bridge.url))
			command := exec.CommandContext(rig.Soon(t), sender.runner[0], args...)
			command.Dir, command.Env = t.TempDir(), rig.Env(t, "SHINEDM_BRIDGE_TOKEN="+bridge.token, "LC_ALL=C.UTF-8")
			rig.Must(t, os.WriteFile(filepath.Join(command.Dir, "report.pdf"), []byte("%PDF\xff"), 0o600))
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			bob.comesToHave("bot", sender.texts...)
			for _, m := range bob.history("bot") {
				if m.Text == "Report" {
					bob.downloads(m.ID, "%PDF\xff")
				}
			}
		})
	}
}

func TestTheSupportBot(t *testing.T) {
	rig.Slow(t)
	need(t, "Python", "python3 --version")
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		url := start(t).URL()
		support, bob := signUp(t, "helpdesk", url), signUp(t, "bob", url)
		bob.send("helpdesk", "Your HOURS?")
		bridge := support.startBridge()
		program := recipe(t, "A support bot", "python", bridge.url)
		if lines := strings.Count(program, "\n"); lines >= 30 {
			t.Errorf("the bot has %d lines", lines)
		}
		startBot := func() *rig.Process {
			return rig.StartProcess(t, rig.Env(t, "SHINEDM_BRIDGE_TOKEN="+bridge.token), "", "python3", "-c", program)
		}

		bot := startBot()
		chat := []string{"Your HOURS?", "We are open from 9 to 5."}
		bob.comesToHave("helpdesk", chat...)
		bob.comesToSee("(read): Your HOURS?", "history", "helpdesk")
		_ = bot.End(os.Kill)
		bob.send("helpdesk", "Tür kaputt")
		startBot()
		bob.comesToHave("helpdesk", append(chat, "Tür kaputt", "Thank you. A person will answer soon.")...)
	})
}
