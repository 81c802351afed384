package check

import (
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

func closeSession(id string) probe.Request { return op("CloseActiveSession", object{"sessionId": id}) }

// subscribe returns a well-formed UpsertPushToken. Only a user who is never sent
// a message may have it accepted, so the server has no cause to dial its endpoint.
func subscribe() probe.Request {
	key, _ := ecdh.P256().GenerateKey(rand.Reader) // the system's source of randomness cannot fail
	return op("UpsertPushToken", object{
		"endpoint":  "https://push.invalid/" + rand.Text(),
		"p256dhKey": base64.RawURLEncoding.EncodeToString(key.PublicKey().Bytes()),
		"authKey":   base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16])),
	})
}

// needLogin returns a request for each op that needs a login.
func needLogin(sessionID string) []probe.Request {
	return []probe.Request{op("ListSessions", nil), closeSession(sessionID), subscribe(), ack("alice|bob|1|1|1")}
}

// sessions returns ListSessions by sessionId.
func (t *trial) sessions(d *device) map[string]object {
	byID := map[string]object{}
	for _, s := range t.ok(d, op("ListSessions", nil)).Objects("sessions") {
		byID[s.Text("sessionId")] = s
	}
	return byID
}

// revoked requires a device to be told that its session is over, to be disconnected, and to stay out.
func (t *trial) revoked(d *device) {
	event := t.event(d.Conn, "SessionRevoked").Payload
	t.expect(event, object{"sessionId": d.session.ID})
	expectFields[string](t, event, "reason")
	t.expectRecent(event, "timeMs")
	_ = t.ended(d.Conn)
	t.refused(t.anonymous(), sessionChallenge(d.session.ID), 422, "SESSION_NOT_FOUND")
}

var sessionCases = []Case{
	{Name: "ListSessions shows one's own devices, and no one else's", run: func(t *trial) {
		a, b := t.couple()
		first, second, foreign := t.logIn(a), t.logIn(a), t.logIn(b)
		listed := t.sessions(first)
		for _, d := range []*device{first, second} {
			s := listed[d.session.ID]
			t.expect(s, object{"sessionId": d.session.ID, "clientInfoFromClient": "probe"})
			expectFields[string](t, s, "clientInfoFromRequest", "geo")
			t.expectRecent(s, "lastAuthenticatedAtMs")
		}
		t.require(listed[foreign.session.ID] == nil, "another user's session is listed")
	}},
	{Name: "closing another device revokes and disconnects it", run: func(t *trial) {
		a, _ := t.couple()
		kept, lost := t.logIn(a), t.logIn(a)
		t.ok(kept, closeSession(lost.session.ID))
		t.revoked(lost)
		t.require(t.sessions(kept)[lost.session.ID] == nil, "the closed session is still listed")
		t.refused(kept, closeSession(lost.session.ID), 422, "SESSION_NOT_FOUND")
	}},
	{Name: "closing with no sessionId ends this session, on all its connections", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		d := t.logIn(a)
		twin := t.resume(d.session)
		t.ok(d, op("CloseActiveSession", nil))
		t.revoked(d)
		t.revoked(twin)
	}},
	{Name: "session ops and acks need a login", run: func(t *trial) {
		a, _ := t.couple()
		d := t.logIn(a)
		for _, r := range needLogin(d.session.ID) {
			t.refused(t.anonymous(), r, 422, "NOT_AUTHENTICATED")
		}
		t.require(t.sessions(d)[d.session.ID] != nil, "a stranger closed the session")
	}},
	{Name: "another user's session, or an unknown one, can be neither closed nor subscribed", run: func(t *trial) {
		a, b := t.couple()
		alice, bob := t.logIn(a), t.logIn(b)
		for _, r := range []probe.Request{closeSession(""), subscribe()} {
			t.refused(alice, r.With(object{"sessionId": bob.session.ID}), 422, "SESSION_OF_ANOTHER_USER")
			t.refused(alice, r.With(object{"sessionId": "no-such-session"}), 422, "SESSION_NOT_FOUND")
		}
		t.require(t.sessions(bob)[bob.session.ID] != nil, "another user closed the session")
	}},
	{Name: "UpsertPushToken subscribes this device or another of one's own", run: func(t *trial) {
		u := t.newUser()
		d, other := t.logIn(u), t.resume(t.logIn(u).session)
		for _, r := range []probe.Request{subscribe(), subscribe(), subscribe().With(object{"sessionId": other.session.ID})} {
			saved := t.ok(d, r)
			expectFields[string](t, saved, "tokenId")
			expectFields[json.Number](t, saved, "updatedAtMs")
		}
		for _, field := range []string{"endpoint", "p256dhKey", "authKey"} {
			t.refused(d, subscribe().With(object{field: nil}), 400, "BAD_FIELDS")
		}
	}},
	{Name: "a 33rd session revokes the one unused for longest", Ours: true, run: func(t *trial) {
		u := t.newUser()
		oldest := t.listen(u)
		t.sleep(2 * time.Millisecond) // times of use are in milliseconds
		unused := t.listen(u)
		t.sleep(2 * time.Millisecond)
		for range 30 {
			t.logIn(u).Close()
		}
		t.require(len(t.sessions(t.reconnect(oldest))) == 32, "32 sessions are not all listed")
		listed := t.sessions(t.logIn(u))
		t.require(len(listed) == 32, "the user has %d sessions", len(listed))
		t.require(listed[oldest.session.ID] != nil, "the oldest session was revoked, though it had just logged in")
		t.revoked(unused)
	}},
}
