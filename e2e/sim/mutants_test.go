//go:build mutants

package sim_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each mutant is a bug that the checker must catch. The tree itself is never changed.
var mutants = []struct{ name, file, from, to string }{
	{"a tombstone lets a message back in", "rules/rules.go", "b.Type.IsMessage() && s.Deleted", "false"},
	{"a boundary deletes its own millisecond", "rules/rules.go", "b.TimeMs < *s.BoundaryMs", "b.TimeMs <= *s.BoundaryMs"},
	{"an old version replaces an edit", "rules/rules.go", "b.Compare(*s.Stored) < 0", "false"},
	{"a failed forward leaves the outbox", "service/jobs/runner.go", "if result == nil {", "if !errors.Is(result, ErrAgain) {"},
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
	{"an erasure stops early", "service/jobs/eraser.go", "err != nil || !done", "err != nil && !done"},
	{"an erasure keeps a reference", "store/plan.go", "c.release(old.Outgoing)", ""},
	{"a file is adopted while it is removed", "service/files/catalog.go", "row.Live || c.beingRemoved(row)", "row.Live"},
	{"the outgoing copy goes to every peer", "service/federation/forwarder.go", "!job.Pair || ", ""},
	{"a resend keeps the session's acks", "core/backlog.go", "s.Resends+1, nil", "s.Resends, nil"},
	{"a replaced key may still sign", "core/admit.go", "users.signer(b).ClientKey", "users.signer(b).KeysAt(&b.Block)..."},
	{"a session outlives its key", "store/account.go", "kept...)\n\tu.Epoch++", "kept...)"},
	{"nobody is told of a refused forward", "service/federation/failures.go", "!wanted || cleared[0]", "wanted || cleared[0]"},
	{"a deletion under the new key is only a duplicate", "store/plan.go", "c.Outcome == rules.Duplicate && ", "false && "},
	{"waiting forwards do not follow a move", "service/upkeep/replan.go", "p.Now(), added)", "p.Now(), added[:0])"},
	{"a restore drops deletions", "core/restore.go", "sub.Jobs = r.route(users, \"\").Forwards(sub.Key(), blocks, sub.Now)", "_ = users\nreturn rules.Applied, nil"},
	{"a deleted user's copies stay", "core/accounts.go", "from.EraseCopies(ctx, keys, login, store.EndOfMailbox)", "error(nil)"},
	{"a deleted user takes the other side's copies along", "core/accounts.go", "keys, login,", `keys, "",`},
	{"a deletion that was undone is carried out", "core/accounts.go", "!user.Deleted || nowMs < user.EraseAtMs", "user.Epoch == 0"},
}

func TestTheCheckerCatchesMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("../../lib", m.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if n := strings.Count(string(source), m.from); n != 1 {
				t.Fatalf("%s has %q %d times; bring the mutant up to date", m.file, m.from, n)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), m.from, m.to, 1)), 0o600))
			replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: mutant}})
			must(t, err)
			must(t, os.WriteFile(overlay, replace, 0o600))

			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestSeeds", "./faults", "-seeds", "5000").CombinedOutput()
			caught := regexp.MustCompile(`seed \d+: .*`).Find(output)
			if caught == nil {
				t.Fatalf("not caught:\n%s", output)
			}
			t.Logf("%s", caught)
		})
	}
}
