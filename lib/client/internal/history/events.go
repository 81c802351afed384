package history

import (
	"crypto/rand"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// The kinds of Event. Package client documents them.
const (
	EventMessage        = "message"
	EventEdited         = "edited"
	EventDeleted        = "deleted"
	EventExpired        = "expired"
	EventTimer          = "timer"
	EventRead           = "read"
	EventReaction       = "reaction"
	EventUndelivered    = "undelivered"
	EventCleared        = "cleared"
	EventKeyChanged     = "key-changed"
	EventAccountChanged = "account-changed"
)

const (
	// keptEvents is how far a second Listen on the same store may lag without missing any.
	keptEvents = 1000
	// firstFetchRoom is how many event numbers are set aside for a history that comes newest first.
	// Its events are numbered from the top of that room down, so Listen still reports them in order of arrival.
	firstFetchRoom = 1 << 40
	// unechoedPatience is the age from which a pair that is still marked is taken to have lost its sender.
	unechoedPatience = 2 * time.Minute
)

// Event points at a message and holds none of it, so that nothing outlives a deletion.
type Event struct {
	Kind string `json:"kind"`
	// ID is the message's baseKey or, for an event that is about no message, the other user's name.
	ID             string `json:"id"`
	RevisionTimeMs uint64 `json:"revisionTimeMs,omitempty"`
	ExpiresAtMs    uint64 `json:"expiresAtMs,omitempty"`
	// Note is the place of a reaction's note.
	Note      string     `json:"note,omitempty"`
	KeyChange *KeyChange `json:"keyChange,omitempty"`
}

// Announce records events in the commit that causes them, whichever process makes that commit.
func (tx *Tx) Announce(events ...Event) {
	if len(events) == 0 {
		return
	}
	head := value[uint64](tx, keyHead)
	for _, event := range events {
		head++
		tx.put(inEvents+padded(head), event)
	}
	tx.put(keyHead, head)
	tx.announced = true
}

// AnnounceEarlier records events, oldest first, that come before all others of the first fetch.
func (tx *Tx) AnnounceEarlier(events []Event) {
	var next uint64
	if len(events) == 0 || !tx.get(keyFirstFetch, &next) { // Another process may have finished the fetch.
		tx.Announce(events...)
		return
	}
	for _, event := range slices.Backward(events) {
		tx.put(inEvents+padded(next), event)
		next--
	}
	tx.put(keyFirstFetch, next)
}

// EventAfter returns the next event to report and its number, which is 0 if there is none.
// There is none while the start of the history is still to come.
func (tx *Tx) EventAfter(handled uint64) (event Event, number uint64) {
	if tx.InFirstFetch() {
		return event, 0
	}
	if tx.get(inEvents+padded(handled+1), &event) {
		return event, handled + 1
	}
	for _, name := range tx.first(inEvents, padded(handled+1), afterAll, 1) {
		number, err := strconv.ParseUint(name, 10, 64)
		tx.failIfDamaged(inEvents+name, err)
		return value[Event](tx, inEvents+name), number
	}
	return event, 0
}

// ReactionOf returns the note that caused an EventReaction on m, or nil if a later one has replaced it.
func (tx *Tx) ReactionOf(event Event, m Message) *envelope.Signed {
	for _, note := range m.Reactions {
		if tx.place(note.ID) == event.Note {
			return note
		}
	}
	return nil
}

// Handled returns the number of the last event that any Listen has got through.
func (tx *Tx) Handled() uint64 { return value[uint64](tx, keyHandled) }

// SetHandled raises Handled, though never past the last event, and drops the events that are long past.
func (tx *Tx) SetHandled(number uint64) {
	number = min(number, value[uint64](tx, keyHead))
	tx.set(keyHandled, max(tx.Handled(), number))
	tx.deleteBetween(inEvents, "", padded(max(number, keptEvents)-keptEvents))
}

// QuietBefore returns the time before which a backlog's blocks make no event.
func (tx *Tx) QuietBefore() uint64 { return value[uint64](tx, keyQuietBefore) }

// SetQuietBefore raises QuietBefore.
func (tx *Tx) SetQuietBefore(timeMs uint64) { tx.set(keyQuietBefore, max(tx.QuietBefore(), timeMs)) }

// HasFetched reports whether the device has ever begun to receive.
func (tx *Tx) HasFetched() bool { return tx.has(keyFetched) }

// BeginFetching records that it has. With newestFirst, Listen waits until [Tx.EndBacklog].
func (tx *Tx) BeginFetching(newestFirst bool) {
	tx.set(keyFetched, true)
	if newestFirst {
		top := value[uint64](tx, keyHead) + firstFetchRoom
		tx.put(keyHead, top)
		tx.put(keyFirstFetch, top)
	}
}

// InFirstFetch reports whether a history that comes newest first has yet to reach its start.
func (tx *Tx) InFirstFetch() bool { return tx.has(keyFirstFetch) }

// Settled reports whether the device has ever had a whole backlog, and so has heard from the user's other devices.
func (tx *Tx) Settled() bool { return tx.has(keySettled) }

// EndBacklog records that a backlog has come to its end.
func (tx *Tx) EndBacklog() {
	tx.set(keyFetched, true)
	tx.set(keySettled, true)
	if tx.InFirstFetch() {
		tx.delete(keyFirstFetch)
		tx.announced = true
	}
}

// Unechoed marks a pair that is on its way to a server which will not send this device its copy.
type Unechoed string

// MarkUnechoed makes sure that the copy is fetched after all, if the process dies before it is stored.
func (tx *Tx) MarkUnechoed(server string) Unechoed {
	key := inUnechoed + server + " " + rand.Text()
	tx.put(key, tx.me.Clock.NowMs())
	return Unechoed(key)
}

// Unmark removes a mark, unless it is empty.
func (tx *Tx) Unmark(mark Unechoed) {
	if mark != "" {
		tx.delete(string(mark))
	}
}

// TakeAbandonedMarks removes the marks for server that a dead process has left, and reports whether there were any.
func (tx *Tx) TakeAbandonedMarks(server string) (found bool) {
	for _, name := range tx.under(inUnechoed, server+" ") {
		ageMs := int64(tx.me.Clock.NowMs()) - value[int64](tx, inUnechoed+name)
		if max(ageMs, -ageMs) > unechoedPatience.Milliseconds() {
			tx.delete(inUnechoed + name)
			found = true
		}
	}
	return found
}
