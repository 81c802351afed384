package history

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// A timer that is not off lies between these.
const (
	MinTimer = 5 * time.Second
	MaxTimer = 365 * 24 * time.Hour
)

// Timer is one setting of a conversation's timer, as a note carries it.
type Timer struct {
	// Ms is how long messages last, or 0 for off.
	Ms     uint64 `json:"ms"`
	TimeMs uint64 `json:"timeMs"`
	By     string `json:"by"`
}

// compare orders two settings. The greater wins.
func (t Timer) compare(other Timer) int {
	return cmp.Or(cmp.Compare(t.TimeMs, other.TimeMs), cmp.Compare(t.Ms, other.Ms))
}

func (t Timer) isValid() bool {
	inRange := t.Ms >= uint64(MinTimer.Milliseconds()) && t.Ms <= uint64(MaxTimer.Milliseconds())
	return t.TimeMs > 0 && (t.Ms == 0 || inRange) && envelope.ValidUser(t.By)
}

func (t Timer) fact(kind, peer string) Fact {
	return Fact{kind, strings.ToLower(peer), fmt.Sprint(t.Ms, " ", strings.ToLower(t.By)), t.TimeMs}
}

// timer returns the zero Timer unless the fact holds a valid one.
func (f Fact) timer() Timer {
	spelt, by, _ := strings.Cut(f.Value, " ")
	ms, err := strconv.ParseUint(spelt, 10, 64)
	if t := (Timer{ms, f.TimeMs, by}); err == nil && t.isValid() {
		return t
	}
	return Timer{}
}

// compareTimers is [Fact.compare] for timers. Only the user's own devices can say that the user set one, so that wins a tie.
func (tx *Tx) compareTimers(a, b Fact) int {
	byUser := func(f Fact) int {
		if tx.me.Is(f.timer().By) {
			return 1
		}
		return 0
	}
	return cmp.Or(a.timer().compare(b.timer()), byUser(a)-byUser(b), strings.Compare(a.Value, b.Value))
}

// timerNotes has the winning timer note that each of a conversation's users has signed.
type timerNotes struct {
	Own  timerNote `json:"own,omitzero"`
	Peer timerNote `json:"peer,omitzero"`
	// Open says that the conversation is known to be no request.
	Open bool `json:"open,omitempty"`
}

type timerNote struct {
	Timer
	// NoteMs is the time of the latest note with this Timer.
	NoteMs uint64 `json:"noteMs"`
}

func (n *timerNote) raise(t Timer, noteMs uint64) {
	if cmp.Or(t.compare(n.Timer), cmp.Compare(noteMs, n.NoteMs)) > 0 {
		*n = timerNote{t, noteMs}
	}
}

func (tx *Tx) changeTimerNotes(peer string, change func(*timerNotes)) {
	key := inTimerNotes + strings.ToLower(peer)
	notes := value[timerNotes](tx, key)
	change(&notes)
	if tx.set(key, notes) {
		tx.RaiseWork()
	}
}

// Timer returns the timer of the conversation with peer, which has no time if none was ever set.
// It is waiting until the peer has signed a timer note, and so has shown that they can read messages which expire.
func (tx *Tx) Timer(peer string) (timer Timer, waiting bool) {
	peer = strings.ToLower(peer)
	timer = tx.Fact(FactTimer, peer).timer()
	return timer, timer.Ms > 0 && !tx.me.Is(peer) && tx.Fact(FactTimerAnswered, peer).TimeMs == 0
}

// Expiry returns when a block expires that is written to peer at timeMs, or 0 if no timer is in force.
func (tx *Tx) Expiry(peer string, timeMs uint64) uint64 {
	timer, waiting := tx.Timer(peer)
	if timer.Ms == 0 || waiting {
		return 0
	}
	return timeMs + timer.Ms
}

// applyTimer takes the timer of a note. What it learns stays on this device until [Tx.ShareTimers].
func (c *conversation) applyTimer(t Timer, note *envelope.Signed) {
	if !t.isValid() || t.TimeMs > note.TimeMs || !strings.EqualFold(t.By, note.From) && !strings.EqualFold(t.By, note.To) {
		return
	}
	peer := c.chat.Peer
	if c.me.Is(note.From) {
		c.changeTimerNotes(peer, func(notes *timerNotes) {
			notes.Own.raise(t, note.TimeMs)
			notes.Open = true
		})
		c.learnTimer(t.fact(FactTimer, peer))
		return
	}
	c.changeTimerNotes(peer, func(notes *timerNotes) { notes.Peer.raise(t, note.TimeMs) })
	c.learnTimer(t.fact(FactTimerAnswered, peer))
	t.By = peer // If the user did set it, the user's own note says so.
	c.learnTimer(t.fact(FactTimer, peer))
}

func (c *conversation) learnTimer(fact Fact) {
	if c.compareTimers(fact, c.Fact(fact.Kind, fact.Name)) <= 0 {
		return
	}
	for _, event := range c.changeFact(storedFact{Fact: fact}) {
		c.report(event)
	}
}

// timerEvents returns the event for a fact about a timer that has just been stored, if it changes what the user sees.
func (tx *Tx) timerEvents(before, fact Fact) []Event {
	changed := fact.timer().compare(before.timer()) != 0
	if fact.Kind == FactTimerAnswered {
		timer, _ := tx.Timer(fact.Name)
		changed = before.TimeMs == 0 && timer.Ms > 0 && fact.timer().compare(timer) <= 0
	}
	if !changed {
		return nil
	}
	return []Event{{Kind: EventTimer, ID: fact.Name}}
}

// wakeTimer has the loop look at a conversation again, if it has a timer whose note may now be due.
func (tx *Tx) wakeTimer(peer string) {
	if tx.has(inTimerNotes + strings.ToLower(peer)) {
		tx.RaiseWork()
	}
}

// OpenTimer records that the user has written to peer, and reports whether that has let a timer out of a request.
func (tx *Tx) OpenTimer(peer string) (opened bool) {
	var notes timerNotes
	if !tx.get(inTimerNotes+strings.ToLower(peer), &notes) || notes.Open {
		return false
	}
	tx.changeTimerNotes(peer, func(notes *timerNotes) { notes.Open = true })
	return true
}

// isRequest reports whether the user has neither accepted the conversation with peer nor written in it.
func (tx *Tx) isRequest(peer string) bool {
	if value[timerNotes](tx, inTimerNotes+peer).Open || tx.Fact(factAccepted, peer).Value == Yes {
		return false
	}
	isOwn := func(place string) bool { return !strings.HasSuffix(place, incomingSuffix) }
	return !slices.ContainsFunc(tx.under(inMessages, placesOf(peer)), isOwn) &&
		!slices.ContainsFunc(tx.under(inReceipts, placesOf(peer)), isOwn)
}

// ShareTimers makes unwritten the facts about timers that no note carries, except those of requests.
// It returns the other users of those conversations.
func (tx *Tx) ShareTimers() (peers []string) {
	for _, peer := range tx.under(inTimerNotes, "") {
		if tx.isRequest(peer) {
			continue
		}
		peers = append(peers, peer)
		tx.OpenTimer(peer)
		for _, kind := range []string{FactTimer, FactTimerAnswered} {
			if fact := value[storedFact](tx, inFacts+kind+"/"+peer); fact.TimeMs > 0 && fact.NoteMs == 0 {
				tx.set(inUnwritten+fact.key(), true)
			}
		}
	}
	return peers
}

// TimerDue returns the timer for which the user owes peer a note: as an answer, or because a
// boundary has erased the user's note before peer answered. A stranger or a blocked user is owed none.
func (tx *Tx) TimerDue(peer string) (timer Timer, due bool) {
	peer = strings.ToLower(peer)
	timer, _ = tx.Timer(peer)
	notes, boundaryMs := value[timerNotes](tx, inTimerNotes+peer), tx.Chat(peer).BoundaryMs
	stands := func(n timerNote) bool { return n.compare(timer) == 0 && (boundaryMs == nil || n.NoteMs >= *boundaryMs) }
	if timer.TimeMs == 0 || !notes.Open || stands(notes.Own) || tx.me.Is(peer) || tx.Fact(FactBlocked, peer).Value == Yes {
		return timer, false
	}
	return timer, stands(notes.Peer) || tx.Fact(FactTimerAnswered, peer).timer().compare(timer) != 0
}

// GiveUpTimer records that peer will never take the user's note with this timer.
func (tx *Tx) GiveUpTimer(peer string, timer Timer) {
	tx.changeTimerNotes(peer, func(notes *timerNotes) { notes.Own.raise(timer, tx.me.Clock.NowMs()) })
}

// readTimerNotes applies the timers of the notes that a version which knew none has stored.
func readTimerNotes(tx *Tx) {
	for _, place := range tx.under(inReceipts, "") {
		b := tx.signed(inReceipts + place)
		if b == nil {
			continue
		}
		if timer := OpenNote(tx.me, b).Timer; timer != nil {
			c := &conversation{Tx: tx, chat: tx.Chat(tx.me.Peer(b.ID))}
			c.applyTimer(*timer, b)
			tx.Announce(c.events...)
		}
	}
}
