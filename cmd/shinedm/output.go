package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/shine-dm/shinedm/lib/client"
)

// unsafeOnTerminal matches the controls, bar tab and line feed, and what reorders or breaks a line.
var unsafeOnTerminal = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]`)

// escapeControls spells them as JSON does, so it serves both kinds of output.
func escapeControls(text string) string {
	return unsafeOnTerminal.ReplaceAllStringFunc(strings.ToValidUTF8(text, "\ufffd"), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	})
}

// clean makes a stranger's text safe to print. Later lines are indented, so that none can pass for a line of ours.
func clean(text string) string {
	return strings.ReplaceAll(escapeControls(strings.ReplaceAll(text, "\r\n", "\n")), "\n", "\n    ")
}

// oneLine is clean for a name or a table's cell.
func oneLine(text string) string { return escapeControls(strings.Join(strings.Fields(text), " ")) }

// print writes one result: value as a line of JSON, or else text, which must be clean.
func (h *home) print(value any, text string) error {
	if h.JSON {
		var line strings.Builder
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		text = escapeControls(strings.TrimSuffix(line.String(), "\n"))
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

// messageJSON is a message as --json prints it.
type messageJSON struct {
	ID       string     `json:"id"`
	BaseKey  string     `json:"baseKey"`
	From     string     `json:"from"`
	To       string     `json:"to"`
	Outgoing bool       `json:"outgoing"`
	Time     time.Time  `json:"time"`
	EditedAt time.Time  `json:"editedAt,omitzero"`
	Read     bool       `json:"read"`
	Text     string     `json:"text"`
	Files    []fileJSON `json:"files,omitempty"`
	Error    string     `json:"error,omitempty"`
}

type fileJSON struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Size uint64 `json:"size"`
	Path string `json:"path,omitempty"`
}

func toJSON(m client.Message) *messageJSON {
	out := &messageJSON{
		ID: m.ShortID(), BaseKey: m.ID, From: m.From, To: m.To, Outgoing: m.Outgoing,
		Time: m.Time.UTC(), EditedAt: m.EditedAt.UTC(), Read: m.Read, Text: m.Text,
	}
	for _, f := range m.Files {
		out.Files = append(out.Files, fileJSON{Name: f.Name, Kind: f.Kind, Size: f.Size})
	}
	if m.Err != nil {
		out.Error = m.Err.Error()
	}
	return out
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// heading is how each line about a message starts.
func heading(m client.Message) string {
	return fmt.Sprintf("%s  %s  %s -> %s", localTime(m.Time), m.ShortID(), m.From, m.To)
}

// messageLines shows a message. All that is the sender's own text follows the colon.
func messageLines(m client.Message) string {
	var marks []string
	if !m.EditedAt.IsZero() {
		marks = append(marks, "edited")
	}
	if m.Outgoing && m.Read {
		marks = append(marks, "read")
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
	return text
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// progress draws one bar at a time, and only on a terminal.
type progress struct {
	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

func (p *progress) show(name string, done, total int64) {
	if !isTerminal(os.Stderr) || total <= 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || p.bar.IsFinished() {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(fmt.Sprintf("%.24s", oneLine(name))),
			progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
		)
	}
	_ = p.bar.Set64(min(done, total))
}

// finish wipes the bar of a task that failed half way.
func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil && !p.bar.IsFinished() {
		_ = p.bar.Clear()
	}
}
