package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/check"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

type checkCmd struct {
	URL    string `arg:"" help:"The server, such as ws://127.0.0.1:7070/ws."`
	Quick  bool   `help:"Leave out the cases that may wait for 30 seconds or more."`
	Common bool   `help:"Leave out the cases marked [D], to check another SHiNE server."`
	Only   string `placeholder:"TEXT" help:"Run only the cases whose topic or name has this text."`
	Invite string `placeholder:"CODE" help:"For a closed server: an invitation for 40 people, as a code or a link."`
	JSON   bool   `name:"json" help:"Print one JSON object for each case."`
}

func (*checkCmd) Help() string {
	return `Tries the protocol's ops, refusals and outcomes on a server, in about a minute. It registers
about thirty users, who stay there with their messages, so a closed server needs --invite. A case marked
[D] relies on a decision of this project; another SHiNE server may fail it and be right.

Examples:

	shinedm check ws://127.0.0.1:7070/ws
	shinedm check chat.example --quick --only files`
}

// checkLine is how one case went.
type checkLine struct {
	check.Case
	Result  string  `json:"result"` // "pass", "fail", "untried" or "skipped"
	Reason  string  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds"`
}

func (c *checkCmd) Run(ctx context.Context) error {
	url, err := wire.TypedServerURL(c.URL)
	if err != nil {
		return codedError{err, exitUsage}
	}
	invite, err := inviteCode(c.Invite)
	if err != nil {
		return err
	}
	cases := slices.DeleteFunc(slices.Clone(check.Cases), c.leavesOut)
	if len(cases) == 0 {
		return failWith(exitUsage, "no case that is left has %q in its topic or name", c.Only)
	}
	counts := map[string]int{}
	var untriedBecause error
	err = check.Run(ctx, url, invite, cases, func(r check.Result) {
		line := checkLine{Case: r.Case, Result: "pass", Seconds: r.Took.Seconds()}
		switch {
		case errors.Is(r.Err, check.ErrNotOffered):
			line.Result = "skipped"
		case errors.Is(r.Err, check.ErrNoUsers):
			line.Result, untriedBecause = "untried", r.Err
		case r.Err != nil:
			line.Result, line.Reason = "fail", r.Err.Error()
		}
		counts[line.Result]++
		c.print(line)
	})
	if err != nil {
		return withProbeCode(err)
	}
	if !c.JSON {
		if counts["skipped"] > 0 {
			fmt.Printf("\n%d skipped: they need additions that the server does not have.", counts["skipped"])
		}
		fmt.Printf("\n%d passed, %d failed, %d untried. [D] marks this project's own decisions.\n", counts["pass"], counts["fail"], counts["untried"])
	}
	if counts["fail"] > 0 {
		return fmt.Errorf("%d of %d cases failed", counts["fail"], len(cases))
	}
	return untriedBecause
}

// inviteCode returns the code in what was given as --invite, which may be nothing.
func inviteCode(typed string) (string, error) {
	if typed == "" {
		return "", nil
	}
	code, _, err := wire.TypedInvite(typed)
	if err != nil {
		return "", codedError{err, exitUsage}
	}
	return code, nil
}

// withProbeCode gives a failure to connect the exit code that it has in the other commands.
func withProbeCode(err error) error {
	if errors.Is(err, probe.ErrUnreachable) && !errors.Is(err, context.Canceled) {
		return codedError{err, exitTryLater}
	}
	return err
}

func (c *checkCmd) leavesOut(one check.Case) bool {
	named := strings.Contains(strings.ToLower(one.Topic+": "+one.Name), strings.ToLower(strings.TrimSpace(c.Only)))
	return c.Quick && one.Slow || c.Common && one.Ours || !named
}

func (c *checkCmd) print(line checkLine) {
	if c.JSON {
		_ = json.NewEncoder(os.Stdout).Encode(line) // as with Printf, a closed stdout has no reader to tell
		return
	}
	mark := ""
	if line.Ours {
		mark = "[D]"
	}
	fmt.Printf("%-7s %3s %s: %s\n", strings.Replace(line.Result, "fail", "FAIL", 1), mark, line.Topic, line.Name)
	if line.Reason != "" {
		fmt.Printf("%12s%s\n", "", oneLine(line.Reason))
	}
}
