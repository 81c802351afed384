//go:build mutants

package sim_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A mutant is a bug that a checker must catch. The tree itself is never changed.
type mutant struct{ name, file, from, to string }

// Package faults must catch these.
var inServers = []mutant{
	{"a tombstone lets a message back in", "rules/rules.go", "b.Type.IsMessage() && s.Deleted", "false"},
	{"a boundary deletes its own millisecond", "rules/rules.go", "b.TimeMs < *s.BoundaryMs", "b.TimeMs <= *s.BoundaryMs"},
	{"an old version replaces an edit", "rules/rules.go", "b.Compare(*s.Stored) < 0", "false"},
	{"a failed forward leaves the outbox", "service/jobs/runner.go", "case result == nil:", "case !continues && !errors.Is(result, ErrAgain):"},
	{"the outbox is written after the commit", "core/submit.go", "change, err := c.commitIfPermitted(ctx, sub, restriction, forwarded)",
		`jobs := sub.Jobs
		sub.Jobs = nil
		change, err := c.commitIfPermitted(ctx, sub, restriction, forwarded)
		if err == nil && change.Outcome == rules.Applied {
			_, err = c.deps.Store.Enqueue(ctx, "", sub.Now, jobs)
		}`},
	{"an ack ignores its version", "core/ack.go", "return b.Version == *a.version", "return true"},
	{"an ack with no version covers a fresh edit", "core/ack.go", "now.Sub(d.Stamp.Time()) > inFlightFor", "true"},
	{"an ack of a message covers its tombstone", "core/ack.go", "b.Type != a.typ || ", ""},
	{"a session moves past a commit under way", "core/spans.go", "lag > 0", "lag < 0"},
	{"a Ping skips a commit under way at login", "core/backlog.go", "c.deps.Now().Add(-inFlightFor)", "c.deps.Now()"},
	{"what waits to be erased is still sent", "store/record.go", "records[i], cleared[i] = Record{}, true", "_ = i"},
	{"an expired block is still forwarded", "store/record.go", "records[i] = records[i].Unexpired(now)", "_ = now"},
	{"an expired block is still delivered", "core/drain.go", "!store.HasExpired(b, now)", "!now.IsZero()"},
	{"an expired block is taken", "core/permit.go", "case store.HasExpired(b, c.deps.Now()):", "case false:"},
	{"an expired block is never erased", "store/plan.go", "c.addExpiryJobs(stamp, sub.Now)", ""},
	{"a block expires a second early", "store/expiry.go", "min(b.ExpiresAtMs, ", "min(max(b.ExpiresAtMs, 1000)-1000, "},
	{"an erasure stops early", "service/jobs/eraser.go", "err != nil || !done", "err != nil && !done"},
	{"an erasure keeps a reference", "store/plan.go", "c.release(old.Outgoing)", ""},
	{"a file is adopted while it is removed", "service/files/catalog.go", "row.Live || c.beingRemoved(row)", "row.Live"},
	{"the outgoing copy goes to every peer", "service/federation/forwarder.go", "!job.Pair || ", ""},
	{"a resend keeps the session's acks", "core/backlog.go", "s.Resends+1, nil", "s.Resends, nil"},
}

const client = "client/internal/"

// The SDK's simulation must catch these, in schedules that have the named troubles.
var byTroubles = map[string][]mutant{
	"thieves": {
		{"a replaced key may still sign", "core/admit.go", "users.signer(b).ClientKey", "users.signer(b).KeysAt(&b.Block)..."},
		{"a session outlives its key", "store/account.go", "keptKeys)]\n\tu.Epoch++", "keptKeys)]"},
	},
	"outages,blocks": {
		{"nobody is told of a refused forward", "service/federation/failures.go", "!wanted || !u.Holds", "wanted || !u.Holds"},
	},
	"outages,keys": {
		{"a deletion under the new key is only a duplicate", "store/plan.go", "c.Outcome == rules.Duplicate && ", "false && "},
	},
	"outages,moves,keys": {
		{"what a former server holds is left there", client + "reconcile/former.go", "range due {", "range due[:0] {"},
	},
	"outages,moves": {
		{"waiting forwards do not follow a move", "service/upkeep/replan.go", "p.Now(), added)", "p.Now(), added[:0])"},
	},
	"moves": {
		{"a new server is given nothing", client + "reconcile/carry.go", "err != nil || c.total == 0", "true"},
	},
	"device-backups": {
		{"a store that was put back asks for nothing again", client + "reconcile/keeper.go", "checkpoint > s.Session.Offered", "false"},
	},
	"revocations,server-backups": {
		{"sign-outs are not put back", client + "reconcile/facts.go", "!slices.ContainsFunc(facts, isClosed)", "isClosed != nil"},
	},
	"server-backups": {
		{"a lower checkpoint goes unnoticed", client + "reconcile/keeper.go", "imported || checkpoint < cn.Session.Confirmed", "imported"},
		{"a restore drops deletions", "core/restore.go", "sub.Jobs = r.route(users, \"\").Forwards(sub.Key(), blocks, sub.Now)", "_ = users\nreturn store.Change{Outcome: rules.Applied}, nil"},
		{"a lost pair is not submitted again", client + "reconcile/outcome.go", "case wire.Unpaired, wire.Alone:", "case wire.Unpaired, wire.Alone:\ncase \"\":"},
		{"a message goes with its lost file", "core/restore.go", "r.withoutFiles && r.config", "false && r.config"},
		{"a server is not given the tombstones", client + "history/debts.go", "[]string{inDeleted, inMessages,", "[]string{inMessages,"},
	},
	"leaving": {
		{"a deleted user's copies stay", "core/accounts.go", "from.EraseCopies(ctx, keys, store.CopiesErasure(login, store.EndOfMailbox))", "error(nil)"},
		{"a deleted user takes the other side's copies along", "core/accounts.go", "CopiesErasure(login,", `CopiesErasure("",`},
		{"a deletion that was undone is carried out", "core/accounts.go", "!user.Deleted || nowMs < user.EraseAtMs", "user.Epoch == 0"},
	},
	"blocks,server-backups": {
		{"blocks are not put back", client + "reconcile/facts.go", "if blocked == slices.Contains(listed, fact.Name) {", "if true || slices.Contains(listed, fact.Name) {"},
	},
	"keys,server-backups": {
		{"the record is not put back", client + "reconcile/record.go", "record.Version < confirmed.Version && l.Me.SecretOf(confirmed.Key) != nil", "false"},
	},
	"timers": {
		{"a device keeps what has expired", client + "history/expiry.go", "if nowMs < next {", "if true {"},
		{"a device erases an hour early", client + "history/expiry.go", "tx.localMs(min(0, tx.skew()))", "tx.localMs(time.Hour)"},
	},
	"lies": {
		{"any new key is followed", client + "trust/chain.go", "!strict && signedFor(pin, record)", "!strict"},
		{"a held key's blocks are accepted", client + "trust/verify.go", "b.Verify)) {\n\t\treturn Undecided", "b.Verify)) {\n\t\treturn Accepted"},
	},
	"keys,thieves": {
		{"a device signs again whatever waited on it", client + "history/account.go", "step := tx.me.PublicKey()\n\tfor range tx.me.Keys", "step := key\n\tfor range tx.me.Keys"},
	},
}

func TestTheCheckerCatchesMutants(t *testing.T) {
	for _, troubles := range slices.Sorted(maps.Keys(byTroubles)) {
		for _, m := range byTroubles[troubles] {
			t.Run(m.name, func(t *testing.T) { m.hunt(t, ".", "-troubles", troubles, "-brief", "-seeds", "2000") })
		}
	}
	for _, m := range inServers {
		t.Run(m.name, func(t *testing.T) { m.hunt(t, "./faults", "-seeds", "10000") })
	}
}

// hunt runs a package's seeds with the mutant in place, until one fails.
func (m mutant) hunt(t *testing.T, arguments ...string) {
	path, err := filepath.Abs(filepath.Join("../../lib", m.file))
	must(t, err)
	source, err := os.ReadFile(path)
	must(t, err)
	if n := strings.Count(string(source), m.from); n != 1 {
		t.Fatalf("%s has %q %d times; bring the mutant up to date", m.file, m.from, n)
	}
	changed, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
	must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o600))
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: changed}})
	must(t, err)
	must(t, os.WriteFile(overlay, replace, 0o600))

	test := []string{"test", "-overlay", overlay, "-vet=off", "-ldflags=-s", "-timeout", "0", "-run", "TestSeeds"}
	output, _ := exec.CommandContext(t.Context(), "go", append(test, arguments...)...).CombinedOutput()
	caught := regexp.MustCompile(`seed \d+: .*`).Find(output)
	if caught == nil {
		t.Fatalf("not caught:\n%s", output)
	}
	t.Logf("%s", caught)
}
