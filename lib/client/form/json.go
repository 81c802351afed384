// Package form holds what the command line and the bridge have in common: how they
// read a person's text, and the JSON in which they give out messages and events.
package form

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

// Message is a client.Message.
type Message struct {
	ID        string    `json:"id"`
	BaseKey   string    `json:"baseKey"`
	From      string    `json:"from"`
	To        string    `json:"to"`
	Outgoing  bool      `json:"outgoing"`
	Time      time.Time `json:"time"`
	EditedAt  time.Time `json:"editedAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Read      bool      `json:"read"`
	Text      string    `json:"text"`
	Files     []File    `json:"files,omitempty"`
	// ReplyTo is the ID, not the BaseKey, of the message that this one answers.
	ReplyTo     string       `json:"replyTo,omitempty"`
	Reactions   []Reaction   `json:"reactions,omitempty"`
	Undelivered *Undelivered `json:"undelivered,omitempty"`
	Error       string       `json:"error,omitempty"`
}

// File describes an attachment, without its key.
type File struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Size uint64 `json:"size"`
	// These are the sender's word, and are there only if their client has given them.
	Width      int `json:"width,omitempty"`
	Height     int `json:"height,omitempty"`
	DurationMs int `json:"durationMs,omitempty"`
	// Path is where a download was saved.
	Path string `json:"path,omitempty"`
}

// Reaction is a client.Reaction.
type Reaction struct {
	From  string `json:"from"`
	Emoji string `json:"emoji"`
}

// Undelivered is a client.Undelivered, with its cause in words.
type Undelivered struct {
	client.Undelivered
	Cause string `json:"cause"`
}

// Chat is a client.Chat.
type Chat struct {
	Peer      string    `json:"peer"`
	Unread    int       `json:"unread"`
	Last      *Message  `json:"last,omitempty"`
	ClearedAt time.Time `json:"clearedAt,omitzero"`
	Timer     Timer     `json:"timer,omitzero"`
	Nickname  string    `json:"nickname,omitempty"`
}

// Timer is a client.Timer.
type Timer struct {
	// Seconds is 0 if the timer is off.
	Seconds float64   `json:"seconds"`
	By      string    `json:"by,omitempty"`
	SetAt   time.Time `json:"setAt,omitzero"`
	Waiting bool      `json:"waiting"`
}

// Event is a client.Event. Its message's fields stand beside its own.
type Event struct {
	Event     client.EventKind `json:"event"`
	Peer      string           `json:"peer,omitempty"`
	Reaction  *Reaction        `json:"reaction,omitempty"`
	KeyChange *KeyChange       `json:"keyChange,omitempty"`
	Timer     *Timer           `json:"timer,omitempty"`
	*Message
}

// OfMessage returns m's form.
func OfMessage(m client.Message) *Message {
	out := &Message{
		ID: m.ShortID(), BaseKey: m.ID, From: m.From, To: m.To, Outgoing: m.Outgoing,
		Time: m.Time.UTC(), EditedAt: m.EditedAt.UTC(), ExpiresAt: m.ExpiresAt.UTC(), Read: m.Read, Text: m.Text,
	}
	for _, f := range m.Files {
		out.Files = append(out.Files, File{
			Name: f.Name, Kind: f.Kind, Size: f.Size, Width: f.Width, Height: f.Height, DurationMs: f.DurationMs,
		})
	}
	if m.ReplyTo != "" {
		out.ReplyTo = client.Message{ID: m.ReplyTo}.ShortID()
	}
	for _, r := range m.Reactions {
		out.Reactions = append(out.Reactions, Reaction(r))
	}
	out.Undelivered = OfUndelivered(m.Undelivered)
	if m.Err != nil {
		out.Error = m.Err.Error()
	}
	return out
}

// OfUndelivered returns u's form, or nil for nil.
func OfUndelivered(u *client.Undelivered) *Undelivered {
	if u == nil {
		return nil
	}
	return &Undelivered{*u, u.Cause()}
}

// OfChat returns c's form.
func OfChat(c client.Chat) Chat {
	out := Chat{Peer: c.Peer, Unread: c.Unread, ClearedAt: c.ClearedAt.UTC(), Timer: OfTimer(c.Timer), Nickname: c.Nickname}
	if c.Last != nil {
		out.Last = OfMessage(*c.Last)
	}
	return out
}

// OfTimer returns t's form.
func OfTimer(t client.Timer) Timer {
	return Timer{Seconds: t.Age.Seconds(), By: t.By, SetAt: t.SetAt.UTC(), Waiting: t.Waiting}
}

// OfEvent returns e's form.
func OfEvent(e client.Event) Event {
	out := Event{Event: e.Kind, Peer: e.Peer}
	if e.Message.ID != "" {
		out.Message = OfMessage(e.Message)
	}
	if e.KeyChange != nil {
		out.KeyChange = new(OfKeyChange(*e.KeyChange))
	}
	if e.Kind == client.EventTimer {
		out.Timer = new(OfTimer(e.Timer))
	}
	if e.Kind == client.EventReaction {
		out.Reaction = new(Reaction(e.Reaction))
	}
	return out
}

// Subject names what an event is about: its message, or else its peer.
func Subject(e client.Event) string {
	if e.Message.ID == "" {
		return e.Peer
	}
	return e.Message.ShortID()
}

// Line returns value as one line of JSON, with its line feed. It is safe to print on a terminal.
func Line(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return []byte(EscapeControls(line.String())), err
}
