package solana

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type vectors struct {
	Program  string
	Accounts []struct {
		Login, Address        string
		AccessServers         []string
		ClientKeyB64, DataB64 []byte
	}
}

func readVectors(t testing.TB) (v vectors) {
	text, err := os.ReadFile("../../../../testdata/vectors/solana.json")
	if err = errors.Join(err, json.Unmarshal(text, &v)); err != nil || len(v.Accounts) == 0 {
		t.Fatal("no vectors: ", err)
	}
	return v
}

func open(t *testing.T, url, program string) *Source {
	source, err := New(url, program)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestVectors(t *testing.T) {
	v, node := readVectors(t), solanatest.Start(t)
	for _, want := range v.Accounts {
		node.SetAccount(want.Address, v.Program, want.DataB64)
		got, err := open(t, node.URL, " "+v.Program+"\n").Fetch(t.Context(), strings.ToLower(want.Login))
		if err != nil || got.Login != want.Login || !bytes.Equal(got.ClientKey, want.ClientKeyB64) || !slices.Equal(got.AccessServers, want.AccessServers) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestWhatCountsAsAUsersRecord(t *testing.T) {
	const system = "11111111111111111111111111111111"
	node, key := solanatest.Start(t), probe.NewKey().Public()
	source, good := open(t, node.URL, node.Program), solanatest.Record("alice", key, "a.example")
	for name, c := range map[string]struct {
		owner string
		data  []byte
		want  error
	}{
		"zeros follow":      {node.Program, append(slices.Clone(good), 0, 0, 0), nil},
		"another owner":     {system, good, store.ErrNotFound},
		"another login":     {node.Program, solanatest.Record("bob", key), store.ErrNotFound},
		"other bytes":       {node.Program, append(slices.Clone(good), 0, 1), directory.ErrBadRecord},
		"cut short":         {node.Program, good[:len(good)-1], directory.ErrBadRecord},
		"empty":             {node.Program, []byte{}, directory.ErrBadRecord},
		"later format":      {node.Program, append([]byte{4}, good[1:]...), directory.ErrBadRecord},
		"small-order key":   {node.Program, solanatest.Record("alice", make([]byte, 32)), directory.ErrBadRecord},
		"bad access server": {node.Program, solanatest.Record("alice", key, "ftp://a.example"), directory.ErrBadRecord},
	} {
		node.SetAccount(node.Address("alice"), c.owner, c.data)
		if _, err := source.Fetch(t.Context(), "alice"); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
	node.Remove("alice")
	if _, err := source.Fetch(t.Context(), "alice"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("null account: %v", err)
	}
}

func TestABusyNodeSaysHowLongToWait(t *testing.T) {
	node := solanatest.Start(t)
	node.SetBusy(true)
	_, err := open(t, node.URL, node.Program).Fetch(t.Context(), "alice")
	if !errors.Is(err, directory.Busy{RetryAfter: 2 * time.Second}) {
		t.Error(err)
	}
}

func TestAFailingNodeIsNeverNoSuchUserAndItsKeyIsNeverShown(t *testing.T) {
	const secret = "s3cr3t"
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if user, _, _ := r.BasicAuth(); r.URL.RequestURI() != "/"+secret+"?key="+secret || user != secret {
				t.Errorf("the node was called at %s", r.URL)
			}
			fmt.Fprint(w, text)
		}
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	for _, c := range []struct {
		name   string
		handle http.HandlerFunc
	}{
		{"404", http.NotFound},
		{"a page", say("<html>")},
		{"null result", say(`{"jsonrpc":"2.0","id":1,"result":null}`)},
		{"empty result", say(`{"jsonrpc":"2.0","id":1,"result":{}}`)},
		{"error", say(`{"jsonrpc":"2.0","id":1,"error":{"code":-32005,"message":"bad key ` + secret + `"}}`)},
		{"too long", say(strings.Repeat(" ", maxReplySize) + `{"jsonrpc":"2.0","id":1,"result":{"context":{"slot":1},"value":null}}`)},
		{"cut off", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		{"silence", func(http.ResponseWriter, *http.Request) { giveUp() }},
	} {
		server := httptest.NewServer(c.handle)
		url := strings.Replace(server.URL, "//", "//"+secret+"@", 1) + "/" + secret + "?key=" + secret
		_, err := open(t, url, solanatest.Program).Fetch(ctx, "alice")
		if err == nil || errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", c.name, err)
		}
		server.Close()
	}
}

func TestBadSettingsAreRefusedWithoutQuotingThem(t *testing.T) {
	for _, c := range [][2]string{{"node.example/s3cr3t", solanatest.Program}, {"https://node.example/%s3cr3t", solanatest.Program}, {"https://node.example", "s3cr3t"}} {
		if _, err := New(c[0], c[1]); err == nil || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("New(%q): %v", c, err)
		}
	}
}

// What decodes is, but for its id, its status and its padding, what encoding it gives.
func FuzzDecode(f *testing.F) {
	for _, account := range readVectors(f).Accounts {
		f.Add(account.DataB64)
		f.Add(account.DataB64[:20])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		user, err := decode(data)
		if err != nil || data[0] == 3 { // TestTheProgramKeepsAServersRules holds format 3 to its writer.
			return
		}
		key, _ := wire.DecodeBase64(user.ClientKey)
		again, id := solanatest.Record(user.Login, key, user.AccessServers...), 5+len(user.Login)
		again[0] = data[0]
		copy(again[id:id+8], data[id:])
		copy(again[id+40:id+44], data[id+40:])
		if !bytes.Equal(bytes.TrimRight(again, "\x00"), bytes.TrimRight(data, "\x00")) {
			t.Errorf("%x decodes to %+v", data, user)
		}
	})
}
