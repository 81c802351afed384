package check

import (
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

func authChallenge(u probe.User) probe.Request { return op("AuthChallenge", object{"login": u.Login}) }

func sessionChallenge(id string) probe.Request {
	return op("SessionChallenge", object{"sessionId": id})
}

func (t *trial) authNonce(c *probe.Conn, u probe.User) string {
	return t.ok(c, authChallenge(u)).Text("authNonce")
}

func (t *trial) sessionNonce(c *probe.Conn, s probe.Session) string {
	return t.ok(c, sessionChallenge(s.ID)).Text("nonce")
}

func msFromNow(d time.Duration) uint64 { return uint64(time.Now().Add(d).UnixMilli()) }

// fault is a change to a good request, and the refusal that it earns.
type fault struct {
	status int
	code   string
	change object
}

// climb checks that faults are looked for in the order given: each must be reported
// when it is the only one, and when all the later ones are there too.
func (t *trial) climb(c *probe.Conn, faults []fault, request func(changes object) probe.Request) {
	together := object{}
	for _, f := range slices.Backward(faults) {
		maps.Copy(together, f.change)
		for _, changes := range []object{f.change, together} {
			t.step = "with " + spell(changes)
			t.refused(c, request(changes), f.status, f.code)
		}
	}
	t.step = ""
	t.refused(c, op("ListSessions", nil), 422, "NOT_AUTHENTICATED")
}

var wrongSignature = probe.Base64(probe.NewKey().Sign([]byte("something else")))

var loginCases = []Case{
	{Name: "a session is created, and logs in again with its own key", run: func(t *trial) {
		a, _ := t.couple()
		s := t.logIn(a).session
		t.require(s.ID != "", "CreateAuthSession gave no sessionId")
		conn := t.dial()
		t.expect(t.ok(conn, s.Login(t.sessionNonce(conn, s), nil)), object{"storagePwd": s.StoragePwd})
		t.ok(conn, op("ListSessions", nil))
	}},
	{Name: "what is signed is what the request spells: letter case, key prefix, clientKey", run: func(t *trial) {
		a, _ := t.couple()
		conn, s := t.dial(), probe.NewSession(a)
		s.ID = t.ok(conn, s.Create(t.authNonce(conn, a), object{
			"login": strings.ToUpper(a.Login), "sessionKey": "ed25519/" + s.Key.Text(),
			"deviceKey": nil, "clientKey": "ed25519/" + a.Key.Text(), "timeMs": msFromNow(20 * time.Second),
		})).Text("sessionId")
		for _, key := range []string{"ed25519/" + s.Key.Text(), s.Key.Text()} {
			conn = t.dial()
			t.ok(conn, s.Login(t.sessionNonce(conn, s), object{"sessionKey": key}))
		}
	}},
	{Name: "AuthChallenge's refusals, in order", run: func(t *trial) {
		a, _ := t.couple()
		d := t.logIn(a)
		t.refused(d, authChallenge(probe.User{}), 400, "EMPTY_LOGIN")
		t.refused(d, authChallenge(t.unknownUser()), 400, "ALREADY_AUTHED")
		t.refused(t.dial(), authChallenge(t.unknownUser()), 422, "UNKNOWN_USER")
	}},
	{Name: "CreateAuthSession's refusals, in order", run: func(t *trial) {
		a, b := t.couple()
		conn, s := t.dial(), probe.NewSession(a)
		t.refused(conn, s.Create("", object{"login": ""}), 400, "NO_STEP1_CONTEXT")
		create := func(changes object) probe.Request { return s.Create(t.authNonce(conn, a), changes) }
		t.climb(conn, []fault{
			{400, "EMPTY_LOGIN", object{"login": ""}},
			{400, "LOGIN_MISMATCH", object{"login": b.Login}},
			{400, "EMPTY_STORAGE_PWD", object{"storagePwd": ""}},
			{400, "EMPTY_SESSION_KEY", object{"sessionKey": ""}},
			{400, "EMPTY_SIGNATURE", object{"signatureB64": ""}},
			{400, "TIME_SKEW", object{"timeMs": msFromNow(-45 * time.Second)}},
			{400, "EMPTY_AUTH_NONCE", object{"authNonce": ""}},
			{400, "AUTH_NONCE_MISMATCH", object{"authNonce": "another"}},
			{400, "EMPTY_DEVICE_KEY", object{"deviceKey": ""}},
			{422, "DEVICE_KEY_NOT_ACTUAL", object{"deviceKey": b.Key.Text()}},
			{400, "BAD_BASE64", object{"signatureB64": "not base64!"}},
			{422, "BAD_SIGNATURE", object{"signatureB64": wrongSignature}},
		}, create)
		t.refused(conn, create(object{"timeMs": msFromNow(2 * time.Minute)}), 400, "TIME_SKEW")
		t.refused(conn, create(object{"deviceKey": "not a key!"}), 422, "DEVICE_KEY_NOT_ACTUAL")
		t.refused(conn, create(object{"sessionKey": "rsa/" + s.Key.Text()}), 422, "UNSUPPORTED_KEY_ALGORITHM")
		t.refused(conn, create(nil).With(object{"storagePwd": "not the one signed"}), 422, "BAD_SIGNATURE")
		t.ok(conn, create(nil))
	}},
	{Name: "SessionChallenge's refusals", run: func(t *trial) {
		t.refused(t.anonymous(), sessionChallenge(""), 400, "EMPTY_SESSION_ID")
		t.refused(t.anonymous(), sessionChallenge("no-such-session"), 422, "SESSION_NOT_FOUND")
	}},
	{Name: "SessionLogin's refusals, in order", run: func(t *trial) {
		a, _ := t.couple()
		d, conn := t.logIn(a), t.dial()
		s := d.session
		t.refused(conn, s.Login("", object{"sessionId": ""}), 400, "EMPTY_SESSION_ID")
		t.refused(conn, s.Login("", object{"timeMs": 1}), 400, "NO_CHALLENGE")
		login := func(changes object) probe.Request { return s.Login(t.sessionNonce(conn, s), changes) }
		t.climb(conn, []fault{
			{400, "SESSION_ID_MISMATCH", object{"sessionId": "another"}},
			{400, "TIME_SKEW", object{"timeMs": msFromNow(-45 * time.Second)}},
			{400, "EMPTY_SIGNATURE", object{"signatureB64": ""}},
			{400, "EMPTY_SESSION_KEY", object{"sessionKey": ""}},
			{422, "SESSION_KEY_NOT_ACTUAL", object{"sessionKey": a.Key.Text()}},
			{422, "BAD_SIGNATURE", object{"signatureB64": wrongSignature}},
		}, login)

		t.step = "after the session was closed"
		other := t.dial()
		first, second := t.sessionNonce(conn, s), t.sessionNonce(other, s)
		t.ok(d, closeSession(s.ID))
		t.refused(conn, s.Login(first, object{"sessionKey": ""}), 400, "EMPTY_SESSION_KEY")
		t.refused(other, s.Login(second, object{"sessionKey": a.Key.Text()}), 422, "SESSION_NOT_FOUND")
	}},
	{Name: "a challenge belongs to its connection and works once", run: func(t *trial) {
		a, _ := t.couple()
		own, other, s := t.dial(), t.dial(), probe.NewSession(a)
		create := s.Create(t.authNonce(own, a), nil)
		t.refused(other, create, 400, "NO_STEP1_CONTEXT")
		t.authNonce(other, a)
		t.refused(other, create, 400, "AUTH_NONCE_MISMATCH")
		s.ID = t.ok(own, create).Text("sessionId")
		t.refused(own, create, 400, "NO_STEP1_CONTEXT")

		own, other = t.dial(), t.dial()
		login := s.Login(t.sessionNonce(own, s), nil)
		t.refused(other, login, 400, "NO_CHALLENGE")
		t.sessionNonce(other, s)
		t.refused(other, login, 422, "BAD_SIGNATURE")
		t.ok(own, login)
		t.refused(own, login, 400, "NO_CHALLENGE")
	}},
	{Name: "one answer sent five times at once logs in once", run: func(t *trial) {
		a, _ := t.couple()
		conn := t.dial()
		create := probe.NewSession(a).Create(t.authNonce(conn, a), nil)
		accepted := 0
		for _, reply := range t.atOnce(conn, slices.Repeat([]probe.Request{create}, 5)) {
			t.require(reply.Status < 500, "%v", reply.Err())
			if reply.Status == 200 {
				accepted++
			}
		}
		t.require(accepted == 1, "the challenge worked %d times", accepted)
	}},
	{Name: "a challenge lasts 60 seconds", Slow: true, run: func(t *trial) {
		a, _ := t.couple()
		s, early, first, second := t.logIn(a).session, t.dial(), t.dial(), t.dial()
		authNonce, nonce, earlyNonce := t.authNonce(first, a), t.sessionNonce(second, s), t.sessionNonce(early, s)
		expired := time.Now().Add(61 * time.Second)
		t.sleep(32 * time.Second)
		t.ok(early, s.Login(earlyNonce, nil))
		t.sleep(time.Until(expired))
		t.refused(first, probe.NewSession(a).Create(authNonce, nil), 400, "NO_STEP1_CONTEXT")
		t.refused(second, s.Login(nonce, nil), 400, "NO_CHALLENGE")
	}},
	{Name: "both nonces name the server", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		public, err := url.Parse(t.info.Text("url"))
		t.must(err)
		host := public.Host
		if public.Port() == "" {
			host = net.JoinHostPort(public.Hostname(), map[string]string{"ws": "80", "wss": "443"}[public.Scheme])
		}
		for _, nonce := range []string{t.authNonce(t.dial(), a), t.sessionNonce(t.dial(), t.logIn(a).session)} {
			random, named := strings.CutPrefix(nonce, host+"|")
			t.require(named && random != "", "the nonce %.100q is not %.100q and a random part", nonce, host+"|")
		}
	}},
}
