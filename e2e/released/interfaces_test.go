package released

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// interfaces.txt is what observe saw of the release. Today's product must show all of it, and may show more.
func TestTheInterfacesHaveOnlyGrown(t *testing.T) {
	t.Parallel()
	today := observe(t, rig.Binary(t), rig.Root())
	for line := range strings.Lines(string(read(t, "interfaces.txt"))) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("the release had: %s", line)
		}
	}
}

// observe uses every op, route and command of a binary as a program would, and reads its
// help and its template. It returns a sorted line for each name that it met.
func observe(t *testing.T, binary, source string) []string {
	o := observer{t: t, binary: binary, seen: map[string]bool{}}
	server := rig.NewServer(t, binary, rig.PrivatePeers, rig.NoLimits).Start()
	o.ops(server.URL())
	o.routes(probe.HTTPOf(server.URL()))
	o.clientCommands(server.URL())
	o.serverCommands(server)
	o.help()
	for _, flag := range []string{"--help", "-h", "--version"} {
		rig.CLIOf(t, binary).Says("shinedm", flag)
		o.note("command %s", flag)
	}
	o.template(source)
	return slices.Sorted(maps.Keys(o.seen))
}

type observer struct {
	t      *testing.T
	binary string
	seen   map[string]bool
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

func (o observer) ops(url string) {
	t := o.t
	call := func(c rig.Client, r probe.Request) probe.Object {
		reply, err := c.Call(rig.Soon(t), r)
		rig.Must(t, err)
		o.fields(strings.TrimSpace(fmt.Sprintf("op %s %d %s", r.Op, reply.Status, reply.Code))+" reply", reply.Whole)
		return reply.Payload
	}
	op := func(name string, payload probe.Object) probe.Request {
		return probe.Request{Op: name, Payload: payload}
	}
	event := func(c rig.Client, name string) probe.Frame {
		event, err := c.Next(rig.Soon(t), func(f probe.Frame) bool { return f.Op == name })
		rig.Must(t, err)
		o.fields("event "+name+" frame", event.Whole)
		return event
	}

	c, again, session := rig.Dial(t, url), rig.Dial(t, url), probe.NewSession(bob)
	for _, r := range []probe.Request{
		op("Ping", nil), op("GetServerInfo", nil), op("NoSuchOp", nil), op("ListSessions", nil), alice.Add(), alice.Add(),
		bob.Add(url).With(probe.Object{"blockchainName": "bob-001", "solanaKey": bob.Key.Text(), "blockchainKey": bob.Key.Text()}),
		op("GetUser", probe.Object{"login": bob.Login}), op("SearchUsers", probe.Object{"prefix": "b"}),
	} {
		call(c, r)
	}
	session.ID = call(c, session.Create(call(c, op("AuthChallenge", probe.Object{"login": bob.Login})).Text("authNonce"), nil)).Text("sessionId")
	event(c, "BacklogDrained")
	for _, r := range []probe.Request{
		acknowledged.Pair(), {Op: "ReceiveOutcomingMessage", Payload: original.Pair().Payload}, alone.Alone(), withFile.Pair(),
		deleted.Delete(envelope.MessageDeletedBySender), boundary.Delete(envelope.ConversationDeletedByTo), cleared.Pair(),
	} {
		call(c, r)
	}
	call(c, probe.Ack(event(c, "SignedMessageArrived")))
	call(c, op("AckSessionDelivery", probe.Object{"messageKey": alone.Key(envelope.MessageIncoming)}))
	token := pushtest.Start(t).Subscribe().Token()
	call(c, op("UpsertPushToken", probe.Object{"endpoint": token.Endpoint, "p256dhKey": token.P256dhKey, "authKey": token.AuthKey}))
	call(again, session.Login(call(again, op("SessionChallenge", probe.Object{"sessionId": session.ID})).Text("nonce"), nil))
	other := rig.LogIn(t, url, bob)
	call(other, op("ListSessions", nil))
	call(other, op("CloseActiveSession", probe.Object{"sessionId": session.ID}))
	event(again, "SessionRevoked")
}

func (o observer) routes(web probe.HTTP) {
	for _, r := range []struct{ method, name, rest, body string }{
		{"GET", "/", "", ""},
		{"GET", "/healthz", "", ""},
		{"POST", "/rpc", "", `{"op":"Ping","requestId":"1","payload":{}}`},
		{"GET", "/f/", attachment.Hash.String(), ""},
		{"POST", "/upload-url", attachment.Query(), ""},
		{"POST", "/upload", attachment.Query(), "other bytes"},
		{"POST", "/upload", attachment.Query(), string(attachment.Bytes)},
		{"HEAD", "/f/", attachment.Hash.String(), ""},
		{"GET", "/f/", attachment.Hash.String(), ""},
	} {
		answer, err := probe.Fetch(rig.Soon(o.t), r.method, string(web)+r.name+r.rest, nil, []byte(r.body))
		rig.Must(o.t, err)
		name := fmt.Sprintf("route %s %s %d", r.method, r.name, answer.Status)
		if o.note("%s", name); answer.JSON() != nil {
			o.fields(name+" body", answer.JSON())
		}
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

func (o observer) clientCommands(url string) {
	t := o.t
	dora, erik, laptop := rig.CLIOf(t, o.binary), rig.CLIOf(t, o.binary), rig.CLIOf(t, o.binary)
	file := filepath.Join(t.TempDir(), "menu.txt")
	rig.Must(t, os.WriteFile(file, []byte(menu), 0o600))
	o.exits("no account", dora, "chats")
	o.exits("the server is unreachable", rig.CLIOf(t, o.binary), "register", "dora", "--server", rig.StartRelay(t).URL(), "--retry-for", "0s")
	o.run(dora, "register", "dora", "--server", url)
	o.run(erik, "register", "erik", "--server", url)
	o.exits("a wrong command line", dora, "send", "--no-such-flag")
	o.exits("no such user", dora, "send", "nobody", "hello")
	o.exits("no such message", dora, "delete", "00000000")
	o.exits("the login is taken", rig.CLIOf(t, o.binary), "register", "dora", "--server", url)
	o.run(dora, "whoami", "--recovery")
	laptop.Stdin = []byte(dora.Says("", "whoami", "--recovery"))
	o.run(laptop, "login")
	o.run(dora, "devices")
	o.run(dora, "contact", "erik")

	o.run(erik, "send", "dora", "hello")
	id := o.run(dora, "send", "erik", "the menu", "--file", file).Text("id")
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
}

func (o observer) serverCommands(server *rig.Server) {
	operator, c, peer := rig.CLIOf(o.t, o.binary), rig.Dial(o.t, server.URL()), rig.StartRelay(o.t)
	c.Apply(probe.NewMessage(alice, c.Register("carol", peer.URL()), "for a peer that is down").Pair())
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
	name, text := strings.Join(command, " "), rig.CLIOf(o.t, o.binary).Says("", append(command, "--help")...)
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

func (o observer) template(source string) {
	text, err := os.ReadFile(filepath.Join(source, "template.yaml"))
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
