package rig

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// Process is a program that runs beside a test. It is killed when the test ends, if it still runs.
type Process struct {
	*os.Process
	// Log has all that it has printed.
	Log *Log
	// Ready holds the groups of the pattern that its output was awaited for.
	Ready []string

	t      testing.TB
	name   string
	exited chan struct{}
	err    error
}

// StartProcess starts a program, and waits until its output matches the pattern ready.
func StartProcess(t testing.TB, env []string, ready string, command ...string) *Process {
	t.Helper()
	p := &Process{Log: &Log{}, t: t, name: command[0], exited: make(chan struct{})}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, p.Log, p.Log
	Must(t, cmd.Start())
	p.Process = cmd.Process
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.End(syscall.SIGKILL)
		p.Log.showIfFailed(t, p.name)
	})

	pattern := regexp.MustCompile(ready)
	Eventually(t, p.name+" is ready", func() bool { return p.hasExited() || pattern.MatchString(p.Log.String()) })
	match := pattern.FindStringSubmatch(p.Log.String())
	if match == nil {
		t.Fatalf("%s did not start: %v\n%s", p.name, p.err, p.Log)
	}
	p.Ready = match[1:]
	return p
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// End sends a signal, and returns how the program ended. It may be called again.
func (p *Process) End(signal os.Signal) error {
	_ = p.Signal(signal) // If it has ended already, p.err says how.
	hung := time.AfterFunc(Patience, func() { _ = p.Kill() })
	defer hung.Stop()
	<-p.exited
	p.Log.failOnRace(p.t, p.name)
	return p.err
}
