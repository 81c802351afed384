package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// recordCases cover what lets a device put a restored server right.
var recordCases = []Case{
	{Name: "GetServerInfo has an identity and a generation, which stay the same", run: func(t *trial) {
		for _, name := range []string{"identity", "generation"} {
			t.require(t.info.Text(name) != "", "%s is %.40s", name, spell(t.info[name]))
			t.expect(t.ok(t.dial(), op("GetServerInfo", nil)), object{name: t.info[name]})
		}
		if t.info["formerUrls"] != nil {
			urls, isList := t.info["formerUrls"].([]any)
			t.require(isList && len(urls) <= 8, "formerUrls is %.400s", spell(t.info["formerUrls"]))
		}
		if t.info["retentionMs"] != nil {
			t.require(t.info.Number("retentionMs") > 0, "retentionMs is %.40s", spell(t.info["retentionMs"]))
		}
	}},
	{Name: "GetPayer names the wallet that GetServerInfo does, or none", run: func(t *trial) {
		payer := t.ok(t.anonymous(), op("GetPayer", nil))
		t.expect(payer, object{"address": t.info.Text("solanaPayer")})
		hasPayer := t.info.Text("solanaPayer") != ""
		t.require(hasPayer == (payer.Number("budget") > 0), "the reply is %.200s", spell(payer))
	}},
	{Name: "a version is any higher number, up to 5 minutes ahead of the clock", run: func(t *trial) {
		u, now := t.newUser(), probe.NowMs()
		update := func(version uint64) probe.Request {
			return probe.Update{User: u, Version: version, AccessServers: t.ownServers()}.Request()
		}
		t.refused(t.anonymous(), update(msFromNow(7*time.Minute)), 422, "TIME_IN_FUTURE")
		t.ok(t.anonymous(), update(now))
		t.record(u, now)
		t.refused(t.anonymous(), update(now-1), 409, "VERSION_CONFLICT")
		t.ok(t.anonymous(), update(msFromNow(4*time.Minute)))
	}},
	{Name: "one update carries a chain of keys, and every step needs both signatures", run: func(t *trial) {
		u, untilMs := t.newUser(), probe.NowMs()
		second, third, last := probe.NewKey(), probe.NewKey(), probe.NewKey()
		chain := []object{
			probe.Link(u.Login, third, last, untilMs),
			probe.Link(u.Login, second, third, untilMs-1),
			probe.Link(u.Login, u.Key, second, untilMs-2),
		}
		update := probe.Update{User: u, Version: untilMs, NewKey: last, AccessServers: t.ownServers()}
		request := func(chain []object) probe.Request {
			return update.Request().With(object{"passedKeys": chain[:len(chain)-1], "retired": chain[len(chain)-1]})
		}
		for what, broken := range brokenChains(chain) {
			t.step = what
			t.refused(t.anonymous(), request(broken), 422, "BAD_SIGNATURE")
		}
		t.step = ""
		t.ok(t.anonymous(), request(chain))
		t.expect(t.record(u, untilMs), object{"clientKey": last.Text(), "previousKeys": chain})
	}},
	{Name: "AddUser takes previous keys that lead to the new one", run: func(t *trial) {
		u, first, second := t.unknownUser(), probe.NewKey(), probe.NewKey()
		untilMs := msFromNow(time.Minute)
		chain := []object{probe.Link(u.Login, second, u.Key, untilMs), probe.Link(u.Login, first, second, untilMs)}
		for what, broken := range brokenChains(chain) {
			t.step = what
			reply := t.tryToRegister(u.Add().With(object{"previousKeys": broken}))
			t.expect(reply, object{"status": 422, "error": "BAD_SIGNATURE"})
		}
		t.step = ""
		t.register(u.Add(t.ownServers()...).With(object{"previousKeys": chain, "version": 7}))
		t.expect(t.record(u, 0), object{"previousKeys": chain})
		early := t.message(probe.User{Login: u.Login, Key: first}, u)
		t.expect(t.ok(t.logIn(u), probe.Restore(early.Outgoing())), object{"outcomes": []string{"applied"}})
	}},
	{Name: "wholePairs leaves out an outgoing copy whose incoming copy is missing or older", run: func(t *trial) {
		alice, bob := t.couple()
		lost, paired, edited := t.message(alice, bob), t.message(alice, bob), t.message(alice, bob)
		deleted, received := t.message(alice, bob), t.message(bob, alice)
		t.apply(paired.Alone(), edited.Pair(), deleted.Delete(5))
		request := probe.Restore(
			lost.Outgoing(), paired.Outgoing(), edited.Edit("a lost edit").Outgoing(), deleted.Outgoing(), received.Incoming(),
		)
		d := t.logIn(alice)
		t.expect(t.ok(d, request.With(object{"wholePairs": true})), object{
			"outcomes": []string{"unpaired", "applied", "unpaired", "deleted", "applied"}, "retryAfterMs": nil,
		})
		t.stored(alice, paired.Outgoing(), edited.Outgoing(), deleted.Block(5), received.Incoming())

		t.step = "after the outgoing copy was restored by itself"
		t.expect(t.ok(d, probe.Restore(lost.Outgoing())), object{"outcomes": []string{"applied"}})
		again := probe.Restore(lost.Outgoing(), paired.Outgoing()).With(object{"wholePairs": true})
		t.expect(t.ok(d, again), object{"outcomes": []string{"alone", "duplicate"}})
	}},
	{Name: "an outgoing copy arrives as paired only if its incoming copy is there", run: func(t *trial) {
		alice, bob := t.couple()
		whole, alone := t.message(alice, bob), t.message(alice, bob)
		d := t.listen(alice)
		t.apply(whole.Pair())
		t.expect(t.ok(t.logIn(alice), probe.Restore(alone.Outgoing())), object{"outcomes": []string{"applied"}})
		expectPaired := func(d *device) {
			t.expect(t.arrives(d, whole.Outgoing()).Payload, object{"paired": true})
			t.expect(t.arrives(d, alone.Outgoing()).Payload, object{"paired": nil})
		}
		expectPaired(d)
		t.step = "in the backlog"
		expectPaired(t.reconnect(d))
	}},
	{Name: "RestoreHistory says how long to wait for a block that may pass, and takes the rest", run: func(t *trial) {
		alice, bob := t.couple()
		early, now := at(t.message(bob, alice), msFromNow(10*time.Minute)), t.message(bob, alice)
		reply := t.ok(t.logIn(alice), probe.Restore(early.Incoming(), now.Incoming()))
		t.expect(reply, object{"outcomes": []string{"TIME_IN_FUTURE", "applied"}})
		t.require(reply.Number("retryAfterMs") > 0, "retryAfterMs is %.40s", spell(reply["retryAfterMs"]))
	}},
}

// brokenChains returns copies of a chain of previous keys that each have one fault, by what that is.
func brokenChains(chain []object) map[string][]object {
	broken := map[string][]object{"the latest step is left out": chain[1:]}
	for i, link := range chain {
		for what, change := range map[string]object{
			"no signatureB64":          {"signatureB64": nil},
			"no nextSignatureB64":      {"nextSignatureB64": nil},
			"a wrong nextSignatureB64": {"nextSignatureB64": link["signatureB64"]},
			"another untilMs":          {"untilMs": 1},
		} {
			changed := probe.Request{Payload: link}.With(change).Payload
			broken[fmt.Sprintf("previous key %d has %s", i+1, what)] = slices.Concat(chain[:i], []object{changed}, chain[i+1:])
		}
	}
	return broken
}
