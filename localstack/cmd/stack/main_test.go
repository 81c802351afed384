package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

func TestMain(m *testing.M) {
	if os.Getenv("STACK_TEST_MAIN") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestItServesUntilASignalAndLeavesNothingBehind(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			var log rig.Log
			cmd := exec.Command(os.Args[0], "--listen=localhost:0", "--parameter", "MaxFileSize=77")
			cmd.Env = append(os.Environ(), "STACK_TEST_MAIN=1")
			// The emulator and the functions inherit this pipe, so it ends when the last of them has.
			stderr, stderrEnd, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer stderr.Close()
			cmd.Stderr = stderrEnd
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = cmd.Process.Kill() }()
			stderrEnd.Close()
			allEnded := make(chan bool)
			go func() {
				_, _ = io.Copy(&log, stderr)
				close(allEnded)
			}()

			line, _ := bufio.NewReader(stdout).ReadString('\n')
			urls := regexp.MustCompile(`(ws://\S+) .*(http://\S+)`).FindStringSubmatch(line)
			if urls == nil {
				t.Fatalf("it printed %q and logged %s", line, &log)
			}
			conn, err := probe.Dial(t.Context(), urls[1])
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if info, err := conn.Do(t.Context(), probe.Request{Op: "GetServerInfo"}); info.Number("maxFileSize") != 77 {
				t.Errorf("the server describes itself as %v, %v", info, err)
			}
			for _, path := range []string{"/healthz", "/"} {
				if answer, err := probe.Fetch(t.Context(), http.MethodGet, urls[2]+path, nil, nil); answer.Status != http.StatusOK {
					t.Errorf("%s gave %d, %v", path, answer.Status, err)
				}
			}

			_ = cmd.Process.Signal(signal)
			if err := cmd.Wait(); err != nil && signal != syscall.SIGKILL {
				t.Errorf("it ended with %v", err)
			}
			select {
			case <-allEnded:
			case <-time.After(time.Minute):
				t.Error("a process outlived the stack")
			}
			if !strings.Contains(log.String(), "SHINEDM_TABLE=shinedm-") {
				t.Errorf("it logged %s", &log)
			}
		})
	}
}
