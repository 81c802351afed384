package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/shine-dm/shinedm/lib/client/form"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// interruptible lets Ctrl-C end a wait for input. The read is abandoned, as the process is about to exit.
func interruptible(ctx context.Context, read func() ([]byte, error)) (string, error) {
	var raw []byte
	done := make(chan error, 1)
	go func() {
		var err error
		raw, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return string(raw), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readWith runs one of package form's readers on a file, which its errors call name.
func readWith(ctx context.Context, read func(string, io.Reader) (string, error), name string, file *os.File) (string, error) {
	return interruptible(ctx, func() ([]byte, error) {
		text, err := read(name, file)
		return []byte(text), err
	})
}

// messageText returns a command's TEXT argument, or standard input if that is missing or "-".
func messageText(ctx context.Context, argument *string) (string, error) {
	if argument != nil && *argument != "-" {
		return *argument, nil
	}
	if isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, "Type the message, then press Enter and Ctrl-D.")
	}
	return readWith(ctx, form.ReadText, "standard input", os.Stdin)
}

// watchInput returns a channel that says whether standard input holds anything. A pipe that stays open and empty
// never tells. It takes a byte from the input, so it is for a command that has no other use for that.
func watchInput() <-chan bool {
	holds := make(chan bool, 1)
	if isTerminal(os.Stdin) {
		holds <- false
		return holds
	}
	go func() {
		n, _ := os.Stdin.Read(make([]byte, 1))
		holds <- n > 0
	}()
	return holds
}

var errNoTerminal = errors.New("there is no terminal to ask on")

// openTerminal returns the terminal to ask on, even when standard input is a pipe.
func openTerminal() (terminal *os.File, done func(), err error) {
	if isTerminal(os.Stdin) {
		return os.Stdin, func() {}, nil
	}
	if isTerminal(os.Stderr) {
		if terminal, err = os.Open("/dev/tty"); err == nil {
			return terminal, func() { terminal.Close() }, nil
		}
	}
	return nil, nil, errNoTerminal
}

// askSecret reads a line from the terminal without showing it.
func askSecret(ctx context.Context, prompt string) (string, error) {
	terminal, done, err := openTerminal()
	if err != nil {
		return "", err
	}
	defer done()
	fd := int(terminal.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }() // An interrupted read would leave the echo off.
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)
	return interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

func askPassphrase(ctx context.Context, variable, prompt string) (string, error) {
	if passphrase := os.Getenv(variable); passphrase != "" {
		return passphrase, nil
	}
	passphrase, err := askSecret(ctx, prompt)
	if errors.Is(err, errNoTerminal) {
		return "", fmt.Errorf("%w; put the passphrase in %s", err, variable)
	}
	return passphrase, err
}

// askNewPassphrase asks twice, unless variable is set.
func askNewPassphrase(ctx context.Context, variable string) (string, error) {
	passphrase, err := askPassphrase(ctx, variable, "New passphrase: ")
	if err != nil {
		return "", err
	}
	if passphrase == "" {
		return "", errors.New("the passphrase is empty; nothing was changed")
	}
	again, err := askPassphrase(ctx, variable, "The same again: ")
	if err == nil && again != passphrase {
		err = errors.New("the two passphrases differ; nothing was changed")
	}
	return passphrase, err
}

var errDeclined = errors.New("nothing was changed")

// confirm asks a question on the terminal, and fails with errDeclined unless the answer is yes.
func confirm(ctx context.Context, question string) error {
	terminal, done, err := openTerminal()
	if err != nil {
		return err
	}
	defer done()
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answer, err := interruptible(ctx, func() ([]byte, error) {
		line, _ := bufio.NewReader(terminal).ReadBytes('\n') // No line is no.
		return bytes.ToLower(bytes.TrimSpace(line)), nil
	})
	if err == nil && answer != "y" && answer != "yes" {
		err = errDeclined
	}
	return err
}

// insist is confirm for what a script, too, must ask for by name.
func insist(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return failWith(exitUsage, "%s\nThere is no terminal to ask on, so nothing was changed. To go ahead, add --yes", question)
	}
	return confirm(ctx, question)
}
