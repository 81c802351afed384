package stories

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// node is web/test/stories.js, which answers each line of JSON with one.
type node struct {
	process  *os.Process
	requests io.Writer
	answers  *json.Decoder
	log      *rig.Log
}

func startNode(s *story) *node {
	if _, err := exec.LookPath("npm"); err != nil {
		s.t.Skip("NOT RUN: the JavaScript SDK needs Node.js and npm")
	}
	cmd, log := exec.Command("node", filepath.Join(rig.Root(), "web", "test", "stories.js")), &rig.Log{}
	cmd.Env, cmd.Stderr = rig.Env(s.t), log
	requests, err := cmd.StdinPipe()
	rig.Must(s.t, err)
	answers, err := cmd.StdoutPipe()
	rig.Must(s.t, err)
	rig.Must(s.t, cmd.Start())
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &node{cmd.Process, requests, json.NewDecoder(answers), log}
}

// jsDevice is known to Node by the path of its store.
type jsDevice struct {
	*node
	path string
}

func jsSDK(s *story) device {
	if s.node == nil {
		// The folder is made first, so that it is removed only after Node has ended.
		s.t.TempDir()
		s.node = startNode(s)
	}
	return jsDevice{s.node, filepath.Join(s.t.TempDir(), "store.db")}
}

func (d jsDevice) call(result any, command string, args ...string) error {
	hung := time.AfterFunc(longestCommand(), func() { _ = d.process.Kill() })
	defer hung.Stop()
	if err := json.NewEncoder(d.requests).Encode(append([]string{d.path, command}, args...)); err != nil {
		return fmt.Errorf("%w\n%s", err, d.log)
	}
	answer := struct {
		Result  any
		Failure *failure
	}{Result: result}
	if err := d.answers.Decode(&answer); err != nil {
		return fmt.Errorf("no answer from Node (has make test-js installed its packages?): %w\n%s", err, d.log)
	}
	if answer.Failure != nil {
		return answer.Failure
	}
	return nil
}
