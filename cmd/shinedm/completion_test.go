package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// TestMain has put shinedm in PATH.
func TestEachShellCompletes(t *testing.T) {
	rig.Slow(t)
	for shell, script := range map[string]string{
		"bash": `source <(shinedm completion bash); complete -p shinedm | grep -q -- "-C 'shinedm'" && COMP_LINE='shinedm account rep' COMP_POINT=19 shinedm shinedm rep account`,
		"zsh":  `source <(shinedm completion zsh); compadd() { print -l ${(P)2} }; words=(shinedm account rep) CURRENT=3; $_comps[shinedm]`,
		"fish": `shinedm completion fish | source; complete -C 'shinedm account rep'`,
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skipf("NOT RUN: this needs %s in PATH", shell)
			}
			cmd := exec.Command(shell, "-c", script)
			cmd.Env = rig.Env(t)
			if output, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(output)) != "replace-key" {
				t.Errorf("got %q, %v", output, err)
			}
		})
	}
}
