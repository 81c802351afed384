package check

import (
	"bytes"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

func getUser(login string) probe.Request { return op("GetUser", object{"login": login}) }

var userCases = []Case{
	{Name: "GetUser finds a login in any letter case, and spells it as registered", run: func(t *trial) {
		a, _ := t.couple()
		for _, login := range []string{a.Login, strings.ToUpper(a.Login), strings.ToLower(a.Login)} {
			t.expect(t.ok(t.anonymous(), getUser(login)), object{"exists": true, "login": a.Login, "deviceKey": a.Key.Text()})
		}
	}},
	{Name: "GetUser says that an unknown user does not exist", run: func(t *trial) {
		t.expect(t.ok(t.dial(), getUser(t.unknownUser().Login)), object{"exists": false, "clientKey": nil, "deviceKey": nil})
	}},
	{Name: "AddUser takes deviceKey, the optional fields, access servers and a login of 60", Ours: true, run: func(t *trial) {
		// No message is ever sent to this user, so the server has no cause to dial these.
		u := t.unknownUser()
		u.Login += strings.Repeat("_", 60-len(u.Login))
		optional := object{"blockchainName": "chain-001", "solanaKey": probe.NewKey().Text(), "blockchainKey": probe.NewKey().Text()}
		t.register(u.Add("one.invalid", "wss://two.invalid:8443/ws").With(optional).
			With(object{"clientKey": nil, "deviceKey": strings.TrimRight(u.Key.Text(), "=")}))
		found := t.ok(t.anonymous(), getUser(u.Login))
		t.expect(found, optional)
		t.expect(found, object{
			"login": u.Login, "clientKey": u.Key.Text(), "deviceKey": u.Key.Text(),
			"accessServers": []string{"wss://one.invalid/ws", "wss://two.invalid:8443/ws"},
		})
	}},
	{Name: "a taken login is refused in any letter case, and keeps its key", run: func(t *trial) {
		a, _ := t.couple()
		thief := probe.User{Login: strings.ToUpper(a.Login), Key: probe.NewKey()}
		t.expect(t.tryToRegister(thief.Add()), object{"status": 409, "error": "USER_ALREADY_EXISTS"})
		t.expect(t.ok(t.anonymous(), getUser(a.Login)), object{"login": a.Login, "deviceKey": a.Key.Text()})
	}},
	{Name: "AddUser refuses a missing field and a malformed key", run: func(t *trial) {
		t.refuseUser("BAD_FIELDS", object{"login": nil}, object{"clientKey": nil})
		t.refuseUser("BAD_KEY_FORMAT", object{"clientKey": "not base64!"}, object{"clientKey": probe.Base64(make([]byte, 31))})
	}},
	{Name: "AddUser refuses a malformed login", Ours: true, run: func(t *trial) {
		for _, login := range []string{"two words", "a|b", "алиса", strings.Repeat("a", 61)} {
			t.refuseUser("BAD_LOGIN", object{"login": login})
		}
	}},
	{Name: "AddUser refuses a key of small order", Ours: true, run: func(t *trial) {
		neutral := append([]byte{1}, make([]byte, 31)...)
		orderTwo := slices.Concat([]byte{0xec}, bytes.Repeat([]byte{0xff}, 30), []byte{0x7f})
		orderFour := make([]byte, 32)
		for _, key := range [][]byte{neutral, orderTwo, orderFour} {
			t.refuseUser("BAD_KEY_FORMAT", object{"clientKey": probe.Base64(key)})
		}
	}},
	{Name: "AddUser refuses nine access servers, or one that is no WebSocket URL", Ours: true, run: func(t *trial) {
		nine := strings.Fields("a.invalid b.invalid c.invalid d.invalid e.invalid f.invalid g.invalid h.invalid i.invalid")
		for _, servers := range [][]string{nine, {"ftp://a.invalid/"}} {
			u := t.unknownUser()
			t.expect(t.tryToRegister(u.Add(servers...)), object{"status": 400})
			t.expect(t.ok(t.anonymous(), getUser(u.Login)), object{"exists": false})
		}
	}},
	{Name: "SearchUsers gives at most five logins, by a prefix in any letter case", run: func(t *trial) {
		a := t.everyone()[0]
		var searcher caller = t.anonymous()
		if t.isClosed() {
			t.refused(searcher, op("SearchUsers", object{"prefix": a.Login}), 422, "NOT_AUTHENTICATED")
			searcher = t.logIn(a)
		}
		search := func(prefix string) object { return t.ok(searcher, op("SearchUsers", object{"prefix": prefix})) }
		logins, _ := search(strings.ToLower(t.cast.prefix))["logins"].([]any)
		t.require(len(logins) == 5, "got %d of more than five logins, want 5", len(logins))
		for _, login := range logins {
			text, _ := login.(string)
			t.require(strings.HasPrefix(text, t.cast.prefix), "%.80q does not begin with %q", text, t.cast.prefix)
		}
		t.expect(search(strings.ToUpper(a.Login)), object{"logins": []string{a.Login}})
		for _, prefix := range []string{t.unknownUser().Login, a.Login[1:], "_" + a.Login[1:]} {
			t.expect(search(prefix), object{"logins": []string{}})
		}
		t.refused(searcher, op("SearchUsers", nil), 400, "BAD_FIELDS")
	}},
}

func (t *trial) isClosed() bool { return t.info.Text("registration") == "closed" }

// refuseUser requires a 400 for AddUser with each of the changes.
func (t *trial) refuseUser(code string, changes ...object) {
	for _, change := range changes {
		t.step = "AddUser with " + spell(change)
		t.expect(t.tryToRegister(t.unknownUser().Add().With(change)), object{"status": 400, "error": code})
	}
}
