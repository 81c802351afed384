package history

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// These are all the keys of a Store. Logins in keys are in lower case. A place is
// "PEER/TIME/NONCE/in" or ".../out", with numbers padded so that places sort by time.
// A change that an older version would misread needs a step in [migrations].
const (
	keyFormat = "format" // the version of this layout
	keyOwner  = "owner"  // the login and public key that the store belongs to

	// These say where the account stands with its servers.
	keyAccount   = "account"   // an Account
	keyOwnHost   = "ownHost"   // a self.Host
	keyRevoked   = "revoked"   // the key under which a server has signed this device out
	keyReplaced  = "replaced"  // a key of the user's that has been seen to sign for another
	inNewKeys    = "newKey/"   // + a key that this device has put in place: the key that it replaced
	inServers    = "server/"   // + server URL: a Server
	inJournals   = "journal/"  // + server URL + " " + checkpoint: the Refs that were stored under that checkpoint
	inCarry      = "carry/"    // + server URL + " " + Ref: a Debt
	keyWork      = "work"      // a number that rises when the reconcile loop may have something new to do
	inFacts      = "fact/"     // + kind + "/" + name: a storedFact
	inUnwritten  = "factDue/"  // + kind + "/" + name: true, while no note carries the fact
	keyFactsTurn = "factsTurn" // a number that rises with each change to the facts that servers enforce

	// These say whose key is whose.
	inContacts   = "contact/"   // + login: the pinned public key
	inPins       = "keys/"      // + login: the rest of the Pin
	inUnshared   = "unshared/"  // + login: a pin that the user's other devices have not been told; true if it changed
	inRejected   = "rejected/"  // + login: a Rejection
	inKeyChanges = "keyChange/" // + login + "/" + time: a KeyChange
	keyStrict    = "strictKeys" // true if even a signed change of key needs a person

	// These say how far the device has come with fetching.
	keyFetched    = "fetched"    // true once the device has begun to receive
	keySettled    = "settled"    // true once a backlog has come to its end
	keyFirstFetch = "firstFetch" // the next event's number, while a new device takes its history newest first
	inUnechoed    = "unechoed/"  // + server URL + " " + a random name: when a pair was sent there without an echo

	// These are for Listen.
	keyHead        = "head"        // the number of the last event
	keyHandled     = "handled"     // the number of the last event that Listen has passed on
	keyQuietBefore = "quietBefore" // the time before which a backlog's blocks make no event
	inEvents       = "event/"      // + number: an Event

	// These hold signed blocks, as they came. Such a key is a Ref.
	inBoundaries = "boundary/" // + login: the conversation's boundary
	inDeleted    = "deleted/"  // + place: a tombstone, or true for one that format 1 did not keep
	inMessages   = "message/"  // + place: the current version of a message
	inReceipts   = "receipt/"  // + place: a receipt or a note, readable or not

	// These are worked out from the blocks, or told about them.
	inChats       = "chat/"        // + login: a Chat
	inRead        = "read/"        // + place: true, once its recipient has read it
	inUnread      = "unread/"      // + place: true, for a stored message that this user has not read
	inReactions   = "reactions/"   // + place: for each login, the place of the note with their last reaction
	inShortIDs    = "short/"       // + short id + "/" + place: true
	inUndelivered = "undelivered/" // + place: an Undelivered
	inWritten     = "wrote/"       // + Ref: a writing, for a block that this device made

	// These are for messages that disappear.
	inTimerNotes  = "timerNotes/" // + login: a timerNotes
	inExpiries    = "expiry/"     // + time + "/" + the key of a message, a note or a Queued: true
	keyNextExpiry = "nextExpiry"  // a time that none of those is before
	keySkew       = "skew"        // how far the server's clock was last ahead of this device's

	// These are the outbox.
	keyLastQueued   = "lastQueued"    // the number of the last message that was queued
	inOutbox        = "outbox/"       // + login + "/" + number: a Queued
	inWithheld      = "withheld/"     // + ticket: a Queued that waits for the user to send or drop it
	inOutboxFiles   = "outboxFile/"   // + hash + "/" + ticket: true, for each message that lists the file
	inFilePieces    = "outboxPiece/"  // + hash + "/" + number: a piece of the file's ciphertext
	inDeferred      = "deferred/"     // + time + "/" + nonce: the Events of a queued message that has come from a server
	inTickets       = "ticket/"       // + ticket: a Ticket
	inTicketTimes   = "ticketTime/"   // + time + "/" + ticket: true, from when its message left the outbox
	inFailedTickets = "failedTicket/" // as inTicketTimes, for those that were given up
)

// Tx is one transaction. After its first error it reads nothing and writes nothing, and the transaction fails.
type Tx struct {
	kv  KV
	me  *self.User
	err error
	// These say which of the DB's signals the commit fires.
	announced, worked bool
}

func (tx *Tx) fail(err error) { tx.err = cmp.Or(tx.err, err) }

func (tx *Tx) failIfDamaged(where string, err error) {
	if err != nil {
		tx.fail(fmt.Errorf("the stored history is damaged at %s: %w", where, err))
	}
}

func (tx *Tx) raw(key string) (value []byte) {
	if tx.err == nil {
		value, tx.err = tx.kv.Get(key)
	}
	return value
}

func (tx *Tx) putRaw(key string, value []byte) {
	if tx.err == nil {
		tx.err = tx.kv.Put(key, value)
	}
}

func (tx *Tx) delete(key string) {
	if tx.err == nil {
		tx.err = tx.kv.Delete(key)
	}
}

func (tx *Tx) has(key string) bool { return tx.raw(key) != nil }

func (tx *Tx) get(key string, into any) bool {
	value := tx.raw(key)
	if value == nil {
		return false
	}
	tx.failIfDamaged(key, json.Unmarshal(value, into))
	return tx.err == nil
}

// value returns the zero value if there is no such key.
func value[T any](tx *Tx, key string) (v T) {
	tx.get(key, &v)
	return v
}

func (tx *Tx) encode(value any) []byte {
	encoded, err := json.Marshal(value)
	tx.fail(err)
	return encoded
}

func (tx *Tx) put(key string, value any) { tx.putRaw(key, tx.encode(value)) }

// set is put, but writes only what is news, as [DB.UpdateIfNeeded] needs.
func (tx *Tx) set(key string, value any) (changed bool) {
	encoded := tx.encode(value)
	changed = !bytes.Equal(encoded, tx.raw(key))
	if changed {
		tx.putRaw(key, encoded)
	}
	return changed
}

// unset is to delete what set is to put.
func (tx *Tx) unset(key string) {
	if tx.has(key) {
		tx.delete(key)
	}
}

func (tx *Tx) deleteBetween(section, from, to string) {
	for _, name := range tx.between(section, from, to) {
		tx.delete(section + name)
	}
}

func (tx *Tx) deleteUnder(prefix string) { tx.deleteBetween(prefix, "", afterAll) }

// between returns the names in a section with from <= name < to.
func (tx *Tx) between(section, from, to string) []string {
	return tx.names(section, func() ([]string, error) { return tx.kv.Keys(section+from, section+to) })
}

// under returns the names in a section that start with prefix.
func (tx *Tx) under(section, prefix string) []string {
	return tx.between(section, prefix, prefix+afterAll)
}

// first returns the first limit names that between would.
func (tx *Tx) first(section, from, to string, limit int) []string {
	return tx.names(section, func() ([]string, error) { return tx.kv.FirstKeys(section+from, section+to, limit) })
}

// last returns the last limit names that between would, in the same order.
func (tx *Tx) last(section, from, to string, limit int) []string {
	return tx.names(section, func() ([]string, error) { return tx.kv.LastKeys(section+from, section+to, limit) })
}

func (tx *Tx) hasUnder(prefix string) bool { return len(tx.first(prefix, "", afterAll, 1)) > 0 }

func (tx *Tx) names(section string, keys func() ([]string, error)) (names []string) {
	if tx.err == nil {
		names, tx.err = keys()
	}
	for i := range names {
		names[i] = names[i][len(section):]
	}
	return names
}

// justAfter sorts after name, and before every later name.
func justAfter(name string) string { return name + " " }

// afterAll sorts after any ASCII text.
const afterAll = "\x7f"

// padded spells a number so that names sort by it.
func padded(number uint64) string { return fmt.Sprintf("%020d", number) }

// signed returns the block stored under key, or nil.
func (tx *Tx) signed(key string) *envelope.Signed {
	raw := tx.raw(key)
	if raw == nil {
		return nil
	}
	block, err := envelope.Parse(raw)
	tx.failIfDamaged(key, err)
	return block
}

const incomingSuffix = "/in"

func (tx *Tx) place(id envelope.ID) string {
	direction := incomingSuffix
	if tx.me.Is(id.From) {
		direction = "/out"
	}
	return fmt.Sprintf("%s/%010d%s", placeAt(tx.me.Peer(id), id.TimeMs), id.Nonce, direction)
}

// idAt is the inverse of place, with both logins in lower case.
func (tx *Tx) idAt(place string) envelope.ID {
	var id envelope.ID
	_, err := fmt.Sscanf(strings.ReplaceAll(place, "/", " "), "%s %d %d", &id.From, &id.TimeMs, &id.Nonce)
	tx.failIfDamaged(place, err)
	id.To = strings.ToLower(tx.me.NameFor(id.From))
	if !strings.HasSuffix(place, incomingSuffix) {
		id.From, id.To = id.To, id.From
	}
	return id
}

// placesOf is the prefix of every place in the conversation with peer.
func placesOf(peer string) string { return strings.ToLower(peer) + "/" }

// placesEnd sorts after every place in the conversation with peer.
func placesEnd(peer string) string { return placesOf(peer) + afterAll }

// placeAt sorts after the conversation's places before timeMs, and before the rest.
func placeAt(peer string, timeMs uint64) string { return placesOf(peer) + padded(timeMs) }

// ShortID abbreviates a baseKey to something that a person can type.
func ShortID(baseKey string) string {
	digest := sha256.Sum256([]byte(strings.ToLower(baseKey)))
	return fmt.Sprintf("%x", digest[:4])
}

// ParseID reads a baseKey.
func ParseID(baseKey string) (envelope.ID, error) {
	id, _, err := envelope.ParseMessageKey(baseKey + "|1")
	return id, err
}
