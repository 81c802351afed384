package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/wire"
)

// clean makes a stranger's text safe to print. Later lines are indented, so that none can pass for a line of ours.
func clean(text string) string {
	return strings.ReplaceAll(form.EscapeControls(strings.ReplaceAll(text, "\r\n", "\n")), "\n", "\n    ")
}

// oneLine is clean for a name or a table's cell.
func oneLine(text string) string { return form.EscapeControls(strings.Join(strings.Fields(text), " ")) }

// print writes one result: value as a line of JSON, or else text, which must be clean.
func (h *home) print(value any, text string) error {
	if h.JSON {
		line, err := form.Line(value)
		if err == nil {
			_, err = os.Stdout.Write(line)
		}
		return err
	}
	_, err := fmt.Println(text)
	return err
}

// note tells a person something that is no part of the result.
func (h *home) note(format string, args ...any) {
	if !h.JSON {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// heading is how each line about a message starts.
func heading(m client.Message) string {
	return fmt.Sprintf("%s  %s  %s -> %s", localTime(m.Time), m.ShortID(), m.From, m.To)
}

// messageLines shows a message. All that is the sender's own text follows the colon.
func messageLines(m client.Message) string {
	var marks []string
	if m.ReplyTo != "" {
		marks = append(marks, "reply to "+client.Message{ID: m.ReplyTo}.ShortID())
	}
	if !m.EditedAt.IsZero() {
		marks = append(marks, "edited")
	}
	if m.Outgoing && m.Read {
		marks = append(marks, "read")
	}
	if !m.ExpiresAt.IsZero() {
		marks = append(marks, "disappears "+m.ExpiresAt.Local().Format(time.DateTime))
	}
	if m.Undelivered != nil {
		marks = append(marks, "not delivered")
	}
	if m.Err != nil {
		marks = append(marks, m.Err.Error())
	}
	text := heading(m)
	if len(marks) > 0 {
		text += " (" + strings.Join(marks, ", ") + ")"
	}
	if m.Text != "" {
		text += ": " + clean(m.Text)
	}
	for _, f := range m.Files {
		text += fmt.Sprintf("\n  + %s (%s)", oneLine(f.Name), humanize.IBytes(f.Size))
	}
	for _, r := range m.Reactions {
		text += fmt.Sprintf("\n  * %s reacted %.16s", r.From, oneLine(r.Emoji))
	}
	if m.Undelivered != nil {
		text += "\n  ! " + m.Undelivered.Cause() + textAloneHint(m)
	}
	return text
}

// textAloneHint says what to do about a file that another server found too large.
func textAloneHint(m client.Message) string {
	if m.Undelivered.Code != wire.CodeTooLarge || m.Text == "" {
		return ""
	}
	return fmt.Sprintf("; to send the text alone, run: shinedm edit %s --drop-files", m.ShortID())
}

func eventLines(event client.Event) string {
	switch m := event.Message; event.Kind {
	case client.EventMessage, client.EventEdited, client.EventUndelivered:
		return messageLines(m)
	case client.EventReaction:
		if event.Reaction.Emoji == "" {
			return fmt.Sprintf("%s (%s took back a reaction)", heading(m), event.Reaction.From)
		}
		return fmt.Sprintf("%s (%s reacted): %.16s", heading(m), event.Reaction.From, oneLine(event.Reaction.Emoji))
	case client.EventCleared:
		return clearedLine(event.Peer, m.Time)
	case client.EventKeyChanged:
		return keyChangeLine(*event.KeyChange)
	case client.EventAccountChanged:
		return fmt.Sprintf("%s  (you have blocked, unblocked, accepted or nicknamed %s)", localTime(time.Now()), oneLine(event.Peer))
	case client.EventTimer:
		return timerLine(event.Peer, event.Timer)
	case client.EventDeleted, client.EventExpired, client.EventRead, client.EventCaughtUp:
	}
	return fmt.Sprintf("%s (%s)", heading(event.Message), event.Kind)
}

func clearedLine(peer string, at time.Time) string {
	return fmt.Sprintf("%s  (the conversation with %s was cleared up to here)", localTime(at), peer)
}

func keyChangeLine(change client.KeyChange) string {
	return fmt.Sprintf("%s  (%s)", localTime(change.Time), change.Error())
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
