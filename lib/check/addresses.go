package check

import (
	"bytes"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// These name no host but the server's own, so it has no cause to dial. Package e2e has two servers.
var addressCases = []Case{
	{Name: "an address at the server's own host is the plain user", run: func(t *trial) {
		host := t.ownHost()
		alice, _ := t.couple()
		found := t.ok(t.anonymous(), op("GetUser", object{"login": strings.ToUpper(alice.Login + "@" + host)}))
		t.expect(found, object{"exists": true, "clientKey": alice.Key.Text()})
		t.expect(t.ok(t.anonymous(), op("GetUser", object{"login": t.unknownUser().Login + "@" + host})), object{"exists": false})
	}},
	{Name: "a block has two plain logins, or two addresses with different hosts", run: func(t *trial) {
		at := "@" + t.ownHost()
		standIn := strings.Repeat("_", len(at))
		for _, users := range [][2]string{{"a" + standIn, "b"}, {"a", "b" + standIn}, {"a" + standIn, "b" + standIn}} {
			// No signer would make such a block, so the hosts are put in afterwards.
			m := t.message(probe.User{Login: users[0], Key: probe.NewKey()}, probe.User{Login: users[1]})
			block := bytes.ReplaceAll(m.Incoming(), []byte(standIn), []byte(at))
			t.refused(t.anonymous(), op("ReceiveIncomingMessage", object{"incomingBlobB64": block}), 400, "BAD_BLOCK")
		}
	}},
}

// ownHost skips the case on a server that has no address host, or one too long for the suite's logins.
func (t *trial) ownHost() string {
	host := t.info.Text("addressHost")
	if host == "" || len(t.unknownUser().Login+"@"+host) > 60 {
		panic(failure{ErrNotOffered})
	}
	return host
}

var undeliveredCases = []Case{
	{Name: "ListUndelivered needs a login, and lists nothing that stayed on this server", run: func(t *trial) {
		t.refused(t.anonymous(), op("ListUndelivered", nil), 422, "NOT_AUTHENTICATED")
		m := t.message(t.couple())
		t.apply(m.Pair())
		t.expect(t.ok(t.logIn(m.From), op("ListUndelivered", nil)), object{"messages": []object{}, "pending": 0})
	}},
}
