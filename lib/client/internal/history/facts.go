package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// The kinds of Fact that this package acts on. It keeps the others, and writes them again, without knowing what they mean.
const (
	FactBlocked       = "blocked"        // The name is a user's.
	FactClosed        = "closed"         // The name is a session's id.
	FactKey           = "key"            // The name is a user's, and the value is their key in base64.
	FactNickname      = "nickname"       // The name is a user's, and the value is what this user calls them.
	FactTimer         = "timer"          // The name is a user's, and the value is "MS BY".
	FactTimerAnswered = "timer-answered" // It is FactTimer for the latest timer note that this other user has signed.
	factAccepted      = "accepted"       // The name is that of a user whose request was accepted.
)

// aboutUsers are the kinds whose names count in lower case.
var aboutUsers = []string{FactBlocked, FactKey, FactNickname, FactTimer, FactTimerAnswered, factAccepted}

// Yes is the value of a fact that holds. One that no longer holds has an empty value.
const Yes = "1"

const (
	// seenMs dates a fact that was only seen on a server's list, so that anything the user has said wins.
	seenMs = 1
	// maxFactName bounds a fact's kind and name together.
	maxFactName = 200
)

// Fact is one piece of the state that all of a user's devices agree on.
type Fact struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Value  string `json:"value"`
	TimeMs uint64 `json:"timeMs"`
}

// OnlySeen reports whether the fact comes from a server's list, and not from the user.
func (f Fact) OnlySeen() bool { return f.TimeMs == seenMs }

func (f Fact) key() string { return f.Kind + "/" + f.Name }

// compare orders two facts of one name. The greater wins.
func (f Fact) compare(other Fact) int {
	return cmp.Or(cmp.Compare(f.TimeMs, other.TimeMs), strings.Compare(f.Value, other.Value))
}

// canBeStored reports whether the fact's name fits in a store's key.
func (f Fact) canBeStored() bool {
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	return !strings.Contains(f.Kind, "/") && len(f.key()) <= maxFactName && !strings.ContainsFunc(f.key(), unprintable)
}

type storedFact struct {
	Fact
	// NoteMs is the time of the latest note that carries the fact, or 0.
	NoteMs uint64 `json:"noteMs,omitempty"`
}

// Fact returns one with no time if nothing is known.
func (tx *Tx) Fact(kind, name string) Fact { return value[Fact](tx, inFacts+kind+"/"+name) }

// Facts returns all of one kind, by name.
func (tx *Tx) Facts(kind string) (facts []Fact) {
	for _, name := range tx.under(inFacts+kind+"/", "") {
		facts = append(facts, tx.Fact(kind, name))
	}
	return facts
}

// SetFact records what the user has just decided, for the reconcile loop to tell the other devices.
func (tx *Tx) SetFact(kind, name, to string) {
	fact := Fact{kind, name, to, max(tx.me.Clock.NowMs(), tx.Fact(kind, name).TimeMs+1)}
	if fact.canBeStored() {
		tx.put(inUnwritten+fact.key(), true)
		tx.Announce(tx.changeFact(storedFact{Fact: fact})...)
	}
}

// SawBlocked records that a server blocks a user of whom no fact speaks.
func (tx *Tx) SawBlocked(login string) {
	if tx.Fact(FactBlocked, login).TimeMs == 0 {
		tx.changeFact(storedFact{Fact: Fact{FactBlocked, login, Yes, seenMs}})
	}
}

// ForgetFact removes a fact from this device alone.
func (tx *Tx) ForgetFact(f Fact) {
	tx.delete(inFacts + f.key())
	tx.delete(inUnwritten + f.key())
}

// FactsTurn rises with each change to the facts that servers enforce. It is never 0.
func (tx *Tx) FactsTurn() uint64 { return max(1, value[uint64](tx, keyFactsTurn)) }

// UnwrittenFacts returns the first limit facts that no note carries.
func (tx *Tx) UnwrittenFacts(limit int) (facts []Fact) {
	for _, key := range tx.first(inUnwritten, "", afterAll, limit) {
		facts = append(facts, value[Fact](tx, inFacts+key))
	}
	return facts
}

// NotesErasedBefore makes the facts whose notes are older than timeMs unwritten again.
func (tx *Tx) NotesErasedBefore(timeMs uint64) {
	for _, key := range tx.under(inFacts, "") {
		noteMs := value[storedFact](tx, inFacts+key).NoteMs
		if noteMs > 0 && noteMs < timeMs && tx.set(inUnwritten+key, true) {
			tx.RaiseWork()
		}
	}
}

// applyFacts takes the facts of a note from the user to the user.
func (c *conversation) applyFacts(facts []Fact, note *envelope.Signed) {
	// A replaced key may be stolen, so what it says about contacts' keys does not count.
	byPresentKey := len(facts) > 0 && note.Verify(c.me.PublicKey())
	for _, fact := range facts {
		if slices.Contains(aboutUsers, fact.Kind) {
			fact.Name = strings.ToLower(fact.Name)
		}
		// A fact from the future could never be overruled.
		if fact.TimeMs > note.TimeMs || !fact.canBeStored() || fact.Kind == FactKey && !byPresentKey {
			continue
		}
		known := value[storedFact](c.Tx, inFacts+fact.key())
		order := fact.compare(known.Fact)
		if fact.Kind == FactTimer || fact.Kind == FactTimerAnswered {
			if fact.timer().TimeMs == 0 || !envelope.ValidUser(fact.Name) {
				continue
			}
			order = c.compareTimers(fact, known.Fact)
			c.changeTimerNotes(fact.Name, func(notes *timerNotes) { notes.Open = true }) // No device tells of a request's.
		}
		if order < 0 {
			continue
		}
		c.delete(inUnwritten + fact.key())
		if order == 0 {
			c.put(inFacts+fact.key(), storedFact{fact, max(known.NoteMs, note.TimeMs)})
			continue
		}
		c.events = append(c.events, c.changeFact(storedFact{fact, note.TimeMs})...)
	}
}

// changeFact stores a fact that wins over the one before it, and does what follows from it.
func (tx *Tx) changeFact(fact storedFact) []Event {
	before := tx.Fact(fact.Kind, fact.Name)
	tx.put(inFacts+fact.key(), fact)
	tx.RaiseWork()
	switch fact.Kind {
	case FactKey:
		if key, err := wire.ParseKey(fact.Value); err == nil {
			tx.fillPin(fact.Name, key)
		}
		return nil
	case FactClosed:
		tx.put(keyFactsTurn, tx.FactsTurn()+1)
		if fact.Value == Yes {
			tx.signOutIfOwn(fact.Name)
		}
		return nil
	case FactTimer, FactTimerAnswered:
		return tx.timerEvents(before, fact.Fact)
	case FactBlocked:
		tx.put(keyFactsTurn, tx.FactsTurn()+1)
	}
	if before.Value == fact.Value || !envelope.ValidUser(fact.Name) {
		return nil
	}
	return []Event{{Kind: EventAccountChanged, ID: fact.Name}}
}
