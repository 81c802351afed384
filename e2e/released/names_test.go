package released

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// names.txt is what observe saw of the release, without the names that its manual does not show.
func TestTheManualsCommandsAndFieldsAreStillThere(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	released, err := os.ReadFile(second.path("names.txt"))
	rig.Must(t, err)
	today := observe(t)
	for line := range strings.Lines(string(released)) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("the release had: %s", line)
		}
	}
}

// observe uses the commands and the bridge as a script would, and reads the help and the
// template. It returns a sorted line for each name that it met.
func observe(t *testing.T) []string {
	o := observer{t: t, seen: map[string]bool{}}
	server := rig.StartServer(t, rig.PrivatePeers, rig.NoLimits)
	dora, erik := o.clientCommands(server.URL())
	o.bridge(dora, erik)
	o.serverCommands(server)
	o.help()
	o.template()
	return slices.Sorted(maps.Keys(o.seen))
}

type observer struct {
	t    *testing.T
	seen map[string]bool
}

func (o observer) note(format string, args ...any) {
	o.seen[strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")] = true
}

// fields notes the path and type of everything in a JSON value.
func (o observer) fields(path string, value any) {
	switch value := value.(type) {
	case probe.Object:
		o.fields(path, map[string]any(value))
	case map[string]any:
		o.note("%s object", path)
		for name, field := range value {
			o.fields(path+"."+name, field)
		}
	case []any:
		o.note("%s list", path)
		for _, item := range value {
			o.fields(path+"[]", item)
		}
	case json.Number, float64:
		o.note("%s number", path)
	default:
		o.note("%s %T", path, value)
	}
}

// run notes the fields that a command prints with --json, and returns its first object.
func (o observer) run(cli rig.Command, args ...string) (first probe.Object) {
	name := args[0]
	if name == "admin" {
		name += " " + args[1]
	}
	for line := range strings.Lines(cli.Says("", append(args, "--json")...)) {
		var value any
		rig.Must(o.t, json.Unmarshal([]byte(line), &value))
		object, _ := value.(map[string]any)
		if first == nil {
			first = object
		}
		o.fields(strings.TrimSpace("command "+name+" "+probe.Object(object).Text("event"))+" json", value)
	}
	return first
}

func (o observer) exits(why string, cli rig.Command, args ...string) {
	_, _, code := cli.Try(args...)
	o.note("exit code %d: %s", code, why)
}

func (o observer) clientCommands(url string) (dora, erik rig.Command) {
	t := o.t
	dora, erik, laptop := rig.CLI(t), rig.CLI(t), rig.CLI(t)
	file := filepath.Join(t.TempDir(), "menu.txt")
	rig.Must(t, os.WriteFile(file, []byte(menu), 0o600))
	o.exits("no account", dora, "chats")
	o.exits("the server is unreachable", rig.CLI(t), "register", "dora", "--server", rig.StartRelay(t).URL(), "--retry-for", "0s")
	o.run(dora, "register", "dora", "--server", url)
	o.run(erik, "register", "erik", "--server", url)
	o.exits("a wrong command line", dora, "send", "--no-such-flag")
	o.exits("no such user", dora, "send", "nobody", "hello")
	o.exits("no such message", dora, "delete", "00000000")
	o.exits("the login is taken", rig.CLI(t), "register", "dora", "--server", url)
	o.run(dora, "whoami", "--recovery")
	laptop.Stdin = []byte(dora.Says("", "whoami", "--recovery"))
	o.run(laptop, "login")
	o.run(dora, "devices")
	o.run(dora, "contact", "erik")

	hello := o.run(erik, "send", "dora", "hello").Text("id")
	o.run(dora, "history", "erik")
	id := o.run(dora, "send", "erik", "the menu", "--file", file, "--reply", hello).Text("id")
	o.run(dora, "react", hello, "👍")
	o.run(dora, "search", "menu")
	for _, step := range [][]string{{"listen", "--once"}, {"edit", id, "the new menu"}, {"reencrypt", "erik"}} {
		o.run(dora, step...)
		o.run(erik, "listen", "--once")
	}
	o.run(erik, "chats")
	o.run(erik, "history", "dora")
	o.run(erik, "download", id, "--dir", t.TempDir())
	for _, step := range [][]string{{"listen", "--once"}, {"delete", id}, {"clear", "erik", "--yes"}} {
		o.run(dora, step...)
		o.run(erik, "listen", "--once")
	}
	o.run(erik, "chats")
	return dora, erik
}

// bridge makes the requests of the bridge's page, and notes their statuses and fields.
func (o observer) bridge(dora, erik rig.Command) {
	dora.Env = append(dora.Env, "SHINEDM_BRIDGE_TOKEN=a-token-of-some-length")
	url := rig.StartProcess(o.t, dora.Env, `ready at (\S+)\n`, dora.Binary, "bridge", "--listen=127.0.0.1:0").Ready[0]
	call := func(name, method, path, contentType, body string) probe.Object {
		header := probe.Object{"Authorization": "Bearer a-token-of-some-length", "Content-Type": contentType}
		answer, err := probe.Fetch(rig.Soon(o.t), method, url+path, header, []byte(body))
		rig.Must(o.t, err)
		// On a busy machine a message can still be in the outbox.
		if answer.Status == http.StatusAccepted {
			answer.Status = http.StatusOK
		}
		o.note("bridge %s answers %d", name, answer.Status)
		o.fields("bridge "+name+" json", answer.JSON())
		return answer.JSON()
	}
	const form, asJSON = "application/x-www-form-urlencoded", "application/json"
	call("text", "POST", "/send/erik", form, "disk is full")
	call("stranger", "POST", "/send/nobody", form, "disk is full")
	call("nonsense", "POST", "/send/erik", asJSON, "{")
	call("alert", "POST", "/alertmanager/erik", asJSON, `{"status":"firing","alerts":[{"status":"firing","labels":{"alertname":"DiskFull"}}]}`)
	sent := call("file", "POST", "/send/erik", asJSON, `{"text":"Report","files":[{"name":"a.txt","data":"QQ=="}]}`).Objects("results")[0]
	rig.Eventually(o.t, "the ticket says sent", func() bool {
		return call("ticket", "GET", "/tickets/"+sent.Text("ticket"), "", "").Text("status") == "sent"
	})
	call("withdrawal", "DELETE", "/tickets/"+sent.Text("ticket"), "", "")
	call("download", "GET", "/files/"+sent.Text("id")+"/0", "", "")
	call("status", "GET", "/status", "", "")
	erik.Exits(0, `(?s)disk is full.*\[FIRING\] DiskFull.*Report`, "history", "dora")
}

func (o observer) serverCommands(server *rig.Server) {
	operator, c, peer := rig.CLI(o.t), rig.Dial(o.t, server.URL()), rig.StartRelay(o.t)
	c.Apply(probe.NewMessage(c.Register("alice"), c.Register("carol", peer.URL()), "for a peer that is down").Pair())
	rig.Eventually(o.t, "the forward has failed", func() bool {
		return regexp.MustCompile(`"lastError":"[^"]`).MatchString(operator.Says("", "admin", "peers", "--json", "--data", server.Data))
	})
	o.run(operator, "admin", "stats", "--data", server.Data)
	o.run(operator, "admin", "peers", "--data", server.Data)
	o.run(operator, "check", server.URL(), "--only", "Ping tells")
	o.run(operator, "bench", server.URL(), "-c", "2", "-n", "4", "--rate", "100")
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z -]*?)(?: [<\[].*?)?  +[A-Z]`)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)`)
	helpEnv     = regexp.MustCompile(`\$(SHINEDM_\w+)`)
)

// help notes the flags and variables of a command, and of the commands that its help lists.
func (o observer) help(command ...string) {
	name, text := strings.Join(command, " "), rig.CLI(o.t).Says("", append(command, "--help")...)
	o.note("command %s", name)
	for _, match := range slices.Concat(helpFlag.FindAllStringSubmatch(text, -1), helpEnv.FindAllStringSubmatch(text, -1)) {
		for _, word := range match[1:] {
			o.note("command %s %s", name, word)
		}
	}
	for _, match := range helpCommand.FindAllStringSubmatch(text, -1) {
		if child := strings.Fields(match[1]); len(child) > len(command) && slices.Equal(child[:len(command)], command) {
			o.help(child...)
		}
	}
}

func (o observer) template() {
	text, err := os.ReadFile(filepath.Join(rig.Root(), "template.yaml"))
	rig.Must(o.t, err)
	var template struct {
		Parameters map[string]struct {
			Default *string  `yaml:"Default"`
			Allowed []string `yaml:"AllowedValues"`
		} `yaml:"Parameters"`
		Outputs   map[string]any `yaml:"Outputs"`
		Resources map[string]struct {
			Kept string `yaml:"UpdateReplacePolicy"`
		} `yaml:"Resources"`
	}
	rig.Must(o.t, yaml.Unmarshal(text, &template))
	for name, p := range template.Parameters {
		if p.Default == nil {
			o.t.Fatalf("the parameter %s has no default, so the release's way to deploy would fail", name)
		}
		o.note("template parameter %s, by default %q", name, *p.Default)
		for _, value := range p.Allowed {
			o.note("template parameter %s takes %s", name, value)
		}
	}
	for name := range template.Outputs {
		o.note("template output %s", name)
	}
	// Under another id, CloudFormation would make a new and empty one.
	for id, r := range template.Resources {
		if r.Kept == "Retain" {
			o.note("template keeps its data in %s", id)
		}
	}
}
