package form

import (
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// KeyChange is a client.KeyChange, with fingerprints for its keys.
type KeyChange struct {
	Login    string    `json:"login"`
	Old      string    `json:"old"`
	New      string    `json:"new"`
	Followed bool      `json:"followed"`
	Earlier  bool      `json:"earlier,omitempty"`
	Time     time.Time `json:"time,omitzero"`
}

// OfKeyChange returns k's form.
func OfKeyChange(k client.KeyChange) KeyChange {
	return KeyChange{k.Login, e2ee.Fingerprint(k.Old), e2ee.Fingerprint(k.New), k.Followed, k.Earlier, k.Time.UTC()}
}

// Unsent is a client.Unsent.
type Unsent struct {
	ID   string `json:"id"`
	Peer string `json:"peer"`
	// Kind is "message", "queued", "deletion" or "clear".
	Kind        string       `json:"kind"`
	Text        string       `json:"text,omitempty"`
	Undelivered *Undelivered `json:"undelivered,omitempty"`
}

// OfUnsent returns u's form.
func OfUnsent(u client.Unsent) Unsent {
	return Unsent{u.ShortID(), u.Peer, string(u.Kind), u.Text, OfUndelivered(u.Undelivered)}
}

// LeftBehind is a client.LeftBehind, with its cause in words.
type LeftBehind struct {
	ID       string `json:"id"`
	Server   string `json:"server"`
	Code     string `json:"code"`
	Cause    string `json:"cause"`
	Deletion bool   `json:"deletion"`
	TextKept bool   `json:"textKept,omitempty"`
}

// OfLeftBehind returns the forms of all, which are never nil.
func OfLeftBehind(all []client.LeftBehind) []LeftBehind {
	out := []LeftBehind{}
	for _, left := range all {
		out = append(out, LeftBehind{left.ShortID(), left.Server, left.Code, left.Cause(), left.Deletion, left.TextKept})
	}
	return out
}

// Unfinished is a client.Unfinished.
type Unfinished struct {
	Done    bool         `json:"done"`
	Blocks  int          `json:"blocks"`
	Facts   int          `json:"facts"`
	Held    int          `json:"held"`
	Waiting []LeftBehind `json:"waiting"`
	Left    []LeftBehind `json:"left"`
	Former  []string     `json:"former"`
}

// OfUnfinished returns u's form.
func OfUnfinished(u client.Unfinished) Unfinished {
	return Unfinished{
		Done: u.Done(), Blocks: u.Blocks, Facts: u.Facts, Held: u.Held,
		Waiting: OfLeftBehind(u.Waiting), Left: OfLeftBehind(u.Left), Former: append([]string{}, u.Former...),
	}
}
