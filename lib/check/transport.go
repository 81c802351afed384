package check

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

const maxRequest = 128 << 10

var ping = op("Ping", nil)

// badRequest is a text that is refused before any op runs, and the requestId that a server can find in it.
type badRequest struct{ code, id, text string }

// An empty message is not among these, since API Gateway may not pass one on.
var badRequests = []badRequest{
	{"EMPTY_JSON", "", " \r\n"},
	{"NO_OP", "r", `{"requestId":"r","payload":{}}`},
	{"UNKNOWN_OP", "r", `{"op":"NoSuchOp","requestId":"r","payload":{}}`},
	{"NO_PAYLOAD", "r", `{"op":"Ping","requestId":"r"}`},
	{"BAD_PAYLOAD", "r", `{"op":"Ping","requestId":"r","payload":[]}`},
	{"BAD_PAYLOAD", "r", `{"op":"Ping","requestId":"r","payload":"text"}`},
	{"BAD_REQUEST_FORMAT", "r", `{"op":"GetUser","requestId":"r","payload":{"login":["a"]}}`},
	{"BAD_FIELDS", "r", `{"op":"GetUser","requestId":"r","payload":{}}`},
}

var notJSON = []badRequest{{"BAD_JSON", "", `hello`}, {"BAD_JSON", "", `{"op":`}, {"BAD_JSON", "", strings.Repeat("[", 20_000)}}

var transportCases = []Case{
	{Name: "Ping tells the time", run: func(t *trial) {
		t.expectRecent(t.ok(t.dial(), ping), "ts")
	}},
	{Name: "GetServerInfo has its six strings", run: func(t *trial) {
		info := t.ok(t.dial(), op("GetServerInfo", nil))
		expectFields[string](t, info, "url", "version", "physicalRegion", "description", "origin", "extraInfo")
	}},
	{Name: "GetServerInfo names the HTTP routes, the push key and the file limit", Ours: true, run: func(t *trial) {
		expectFields[string](t, t.info, "httpUrl", "vapidPublicKey")
		t.require(strings.HasPrefix(t.info.Text("httpUrl"), "http"), "httpUrl is %.100q", t.info.Text("httpUrl"))
		t.require(t.info.Number("maxFileSize") > 0, "maxFileSize is %.40s", spell(t.info["maxFileSize"]))
	}},
	{Name: "pipelined requests each get one reply", run: func(t *trial) {
		conn, ctx := t.dial(), t.patiently()
		var calls errgroup.Group
		for range 20 {
			calls.Go(func() error { _, err := conn.Do(ctx, ping); return err })
		}
		t.must(calls.Wait())
		t.ok(conn, ping) // a second reply to any of them would have ended the connection
	}},
	{Name: "unknown fields are ignored, and any requestId comes back", run: func(t *trial) {
		const id = `<ид "7">`
		text := spell(object{"op": "Ping", "requestId": id, "payload": object{"new": []int{1}}, "newer": object{}})
		reply, err := t.dial().Exchange(t.patiently(), id, []byte(text))
		t.must(err)
		t.expect(reply.Whole, object{"op": "Ping", "status": 200, "ok": true})
	}},
	{Name: "a malformed request is refused and the connection stays usable", run: func(t *trial) {
		t.refuseOnSocket(badRequests)
	}},
	{Name: "text that is not JSON is BAD_JSON", Ours: true, run: func(t *trial) {
		t.refuseOnSocket(notJSON)
	}},
	{Name: "SendDirectMessage is switched off", run: func(t *trial) {
		t.refused(t.dial(), op("SendDirectMessage", object{"toLogin": "bob", "text": "hello"}), 400, "UNKNOWN_OP")
	}},
	{Name: "a request may be 120 KB, and one over 128 KiB closes the socket with 1009", Ours: true, run: func(t *trial) {
		conn := t.dial()
		// API Gateway's own limit is "128 KB", so the last few bytes below ours cannot be relied on.
		reply, err := conn.Exchange(t.patiently(), "r", pingOfSize(120_000))
		t.must(err)
		t.must(reply.Err())
		_, err = conn.Exchange(t.patiently(), "r", pingOfSize(maxRequest+1))
		t.require(err != nil, "a request past the limit was answered")
		err = t.ended(conn)
		t.require(websocket.CloseStatus(err) == websocket.StatusMessageTooBig, "want close code 1009, got %.200q", err.Error())
	}},
	{Name: "/rpc serves the ops that need no login", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		t.expectRecent(t.ok(t.http, ping), "ts")
		t.expect(t.ok(t.http, op("GetServerInfo", nil)), t.info)
		t.expect(t.ok(t.http, op("GetUser", object{"login": a.Login})), object{"exists": true})
		if !t.isClosed() {
			t.expect(t.ok(t.http, op("SearchUsers", object{"prefix": a.Login})), object{"logins": []string{a.Login}})
		}
		bob, m := t.listen(b), t.message(a, b)
		for _, r := range []probe.Request{m.Alone(), m.Pair(), m.Delete(5)} {
			t.expect(t.ok(t.http, r), object{"outcome": "applied"})
		}
		t.arrives(bob, m.Block(5))
	}},
	{Name: "/rpc refuses as the socket does, under the same HTTP status", Ours: true, run: func(t *trial) {
		for _, bad := range append([]badRequest{notJSON[0], {"EMPTY_JSON", "", ``}}, badRequests...) {
			t.step = fmt.Sprintf("sending %.80q", bad.text)
			reply, err := t.http.Exchange(t.patiently(), []byte(bad.text))
			t.must(err)
			t.checkRefusalOf(bad, reply)
		}
		t.step = ""
		t.refused(t.http, t.message(t.unknownUser(), t.unknownUser()).Pair(), 404, "USER_NOT_FOUND")
	}},
	{Name: "/rpc serves no op that needs a login or a challenge", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		s := t.logIn(a).session
		for _, r := range append(needLogin(s.ID), authChallenge(a), sessionChallenge(s.ID), s.Create("n", nil), s.Login("n", nil)) {
			reply := t.call(t.http, r)
			t.require(reply.Status/100 == 4, "%s was answered %d, want a 4xx", r.Op, reply.Status)
		}
	}},
	{Name: "/rpc takes 128 KiB, and one byte more is TOO_LARGE", Ours: true, run: func(t *trial) {
		reply, err := t.http.Exchange(t.patiently(), pingOfSize(maxRequest))
		t.must(err)
		t.must(reply.Err())
		reply, err = t.http.Exchange(t.patiently(), pingOfSize(maxRequest+1))
		t.must(err)
		t.checkReply(reply)
		t.expectRefusal(reply, 413, "TOO_LARGE")
	}},
}

func (t *trial) refuseOnSocket(requests []badRequest) {
	conn := t.dial()
	for _, bad := range requests {
		t.step = fmt.Sprintf("sending %.80q", bad.text)
		reply, err := conn.Exchange(t.patiently(), bad.id, []byte(bad.text))
		t.must(err)
		t.checkRefusalOf(bad, reply)
		t.ok(conn, ping)
	}
}

func (t *trial) checkRefusalOf(bad badRequest, reply probe.Frame) {
	t.checkReply(reply)
	t.expectRefusal(reply, 400, bad.code)
	var sent object
	if json.Unmarshal([]byte(bad.text), &sent) == nil && sent["op"] != nil {
		t.expect(reply.Whole, object{"op": sent["op"], "requestId": bad.id})
	}
}

func pingOfSize(size int) []byte {
	const head, tail = `{"op":"Ping","requestId":"r","payload":{"padding":"`, `"}}`
	return []byte(head + strings.Repeat("x", size-len(head)-len(tail)) + tail)
}
