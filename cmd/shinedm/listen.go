package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

type listenCmd struct {
	Once     bool   `help:"Show what is waiting, then exit."`
	MarkRead bool   `help:"Mark what is shown as read, and tell its senders."`
	FromNow  bool   `help:"Pass over all that happened before this command started."`
	Exec     string `placeholder:"COMMAND" help:"Run this shell command for each event, with the event's JSON on its standard input."`
	home

	caughtUp bool
	// shown are the messages that are still to be marked as read, without their content.
	shown []client.Message
}

func (*listenCmd) Help() string {
	return `It starts with whatever no earlier "listen" has shown, and reconnects by itself. Ctrl-C ends it.

With --exec it moves on only when the command succeeds. A command that fails is run again after a pause; with --once, listen fails instead, and the next one starts with that event.

Examples:

	shinedm listen
	shinedm listen --once --json
	shinedm listen --from-now --exec ./on-event.sh`
}

var errCaughtUp = errors.New("caught up")

func (l *listenCmd) Run(ctx context.Context) error {
	l.fromNow, l.unattended = l.FromNow, !l.Once // A bar or a question would cut into the events.
	err := l.use(ctx, func(c *client.Client) error {
		// Listen waits for a server for ever, which a single pass should not.
		if l.Once {
			if err := l.sync(ctx, c); err != nil {
				return err
			}
		}
		return c.Listen(ctx, func(event client.Event) error { return l.handle(ctx, c, event) })
	})
	if errors.Is(err, errCaughtUp) || ctx.Err() != nil {
		return nil
	}
	return err
}

func (l *listenCmd) handle(ctx context.Context, c *client.Client, event client.Event) (err error) {
	switch {
	case event.Kind == client.EventCaughtUp && l.Once:
		err = errCaughtUp
	case event.Kind == client.EventCaughtUp && (l.Exec != "" || !l.JSON):
		l.note("Listening. Ctrl-C ends it.")
	case l.Exec != "":
		err = l.run(ctx, event)
	default:
		err = l.print(form.OfEvent(event), eventLines(event))
	}
	if m := event.Message; err == nil && l.MarkRead && event.Kind == client.EventMessage && !m.Outgoing {
		l.shown = append(l.shown, client.Message{ID: m.ID, Time: m.Time})
	}
	// A backlog is marked at its end, with one note for each 500 messages.
	if l.caughtUp = l.caughtUp || event.Kind == client.EventCaughtUp; l.caughtUp {
		l.markShown(ctx, c)
	}
	return err
}

// markShown starts with the newest, which covers all before it in its conversation and leaves the rest nothing to send.
func (l *listenCmd) markShown(ctx context.Context, c *client.Client) {
	slices.SortFunc(l.shown, func(a, b client.Message) int { return b.Time.Compare(a.Time) })
	for _, m := range l.shown {
		if now, err := c.Message(ctx, m.ID); err == nil && !now.Read && !markRead(ctx, c, now) {
			break
		}
	}
	l.shown = nil
}

// run gives the event to the command on standard input alone, so that no user's text can reach the shell.
func (l *listenCmd) run(ctx context.Context, event client.Event) error {
	line, err := form.Line(form.OfEvent(event))
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "sh", "-c", l.Exec)
	if runtime.GOOS == "windows" {
		command = exec.CommandContext(ctx, "cmd", "/C", l.Exec)
	}
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(line), os.Stdout, os.Stderr
	switch err := command.Run(); {
	case err == nil:
		return nil
	case l.Once:
		return fmt.Errorf("the command failed on %s %s, which the next listen starts with: %w", event.Kind, form.Subject(event), err)
	default:
		return fmt.Errorf("%w: the command failed: %w", client.ErrLater, err)
	}
}
