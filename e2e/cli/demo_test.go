package cli

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	demo := exec.CommandContext(rig.Soon(t), "../demo.sh", rig.Binary(t))
	demo.Env = append(rig.Env(t), "TMPDIR="+scratch, "SHINEDM_REGISTRATION=closed")
	demo.Cancel = func() error { return demo.Process.Signal(os.Interrupt) }
	output, err := demo.CombinedOutput()
	sams := regexp.MustCompile(`They are (sam@\S+) and (sam@\S+)\.\n`).FindSubmatch(output)
	if err != nil || sams == nil || string(sams[1]) == string(sams[2]) {
		t.Fatalf("%v:\n%s", err, output)
	}
	crossing := string(sams[1]) + " -> " + string(sams[2])
	for _, pattern := range []string{
		crossing + `: Dinner at eight\?\n\n== An edit`,
		crossing + ` \(edited\): Dinner at nine\?\n\n== A file`,
		`Deleted \w+\.\nsam-on-B\$ shinedm history \S+\n.* ` + crossing + `: The menu\n  \+ menu.txt .*\n\n`,
		`Soup, then pie\.\n$`,
	} {
		if !regexp.MustCompile(pattern).Match(output) {
			t.Errorf("the demo does not show %s:\n%s", pattern, output)
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}
