package client

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// These are all the keys of a Store. Logins in keys are in lower case. A place is
// "PEER/TIME/NONCE/in" or ".../out", with numbers padded so that places sort by time.
// A change that an older version would misread needs a step in migrations.
const (
	keyFormat = "format" // the version of this layout
	keyOwner  = "owner"  // the login and public key that the store belongs to

	// These say where the account stands with servers and with other users.
	keyServers        = "servers"        // the user's access servers, as last seen
	keyServersVersion = "serversVersion" // the version of the record that keyServers comes from
	keyDirectory      = "directory"      // the server that holds the user's record, if that is not an access server
	keyOwnHost        = "ownHost"        // an ownHost
	keyRevoked        = "revoked"        // true once a server has signed this device out
	inSessions        = "session/"       // + server URL: a session
	inBlockLists      = "blockList/"     // + server URL: a blockList
	inFormer          = "former/"        // + URL of an access server from before a move: when to look for what came there late
	inRestores        = "restore/"       // + server URL: true until that server has been given the history
	inContacts        = "contact/"       // + login: the public key that is trusted
	inKeyHistories    = "keys/"          // + login: a keyHistory
	inBlocked         = "blocked/"       // + login: true

	// These say how far the device has come with fetching.
	keyFetched    = "fetched"     // true once the device has begun to receive
	keyFirstFetch = "firstFetch"  // the next event's number, while a new device takes its history newest first
	inCheckpoints = "checkpoint/" // + server URL: the number that goes with the acks
	inResend      = "resend/"     // + server URL: true until that server has been asked for all of the history again
	inUnechoed    = "unechoed/"   // + server URL + " " + a random name: when a pair was sent there without an echo, until its copy is stored
	inSkipped     = "skipped/"    // + server URL: true if the session there began with no backlog

	// These are for Listen.
	keyHead        = "head"        // the number of the last event
	keyHandled     = "handled"     // the number of the last event that Listen has passed on
	keyQuietBefore = "quietBefore" // the time before which a backlog's blocks make no event
	inEvents       = "event/"      // + number: an eventRecord

	// These hold signed blocks, as they came.
	inMessages   = "message/"  // + place: the current version of a message
	inReceipts   = "receipt/"  // + place: a receipt or a note, readable or not
	inDeleted    = "deleted/"  // + place: a tombstone, or true for one that format 1 did not keep
	inBoundaries = "boundary/" // + login: the conversation's boundary

	// These are worked out from the blocks, or told about them.
	inChats       = "chat/"        // + login: a chatRecord
	inRead        = "read/"        // + place: true, once its recipient has read it
	inUnread      = "unread/"      // + place: true, for a stored message that this user has not read
	inReactions   = "reactions/"   // + place: for each login, the place of the note with their last reaction
	inSendsNote   = "notes/"       // + login: true, once that user has sent a note
	inShortIDs    = "short/"       // + short id + "/" + place: true
	inUndelivered = "undelivered/" // + place: an undeliveredRecord

	// These are the outbox.
	keyLastQueued = "lastQueued"  // the number of the last message that was queued
	inOutbox      = "outbox/"     // + login + "/" + number: a queuedMessage
	inOutboxFiles = "outboxFile/" // + hash: a file's ciphertext; + hash + "/" + ticket: true, for each message that lists it
	inTickets     = "ticket/"     // + ticket: a ticketRecord
	inTicketTimes = "ticketTime/" // + time + "/" + ticket: true, from when its message left the outbox
)

// ledger is the layout of a Store, within one transaction. After its first
// error it reads nothing and writes nothing, and the transaction fails.
type ledger struct {
	tx     PagedTx
	client *Client
	me     string // in lower case
	err    error
}

// claim marks an empty store as this account's, and refuses any other's. It brings an older store up to date.
func (l *ledger) claim(key ed25519.PublicKey) {
	mine := l.me + " " + wire.EncodeBase64(key)
	var format int
	var owner string
	switch {
	case !l.get(keyFormat, &format):
		l.put(keyFormat, storeFormat)
		l.put(keyOwner, mine)
	case format > storeFormat:
		l.fail(fmt.Errorf("the history has format %d and this version knows only %d; upgrade shinedm", format, storeFormat))
	case !l.get(keyOwner, &owner) || owner != mine:
		l.fail(errors.New("the stored history belongs to another account"))
	default:
		l.migrate(format)
	}
}

func (l *ledger) fail(err error) { l.err = cmp.Or(l.err, err) }

func (l *ledger) raw(key string) (value []byte) {
	if l.err == nil {
		value, l.err = l.tx.Get(key)
	}
	return value
}

func (l *ledger) putRaw(key string, value []byte) {
	if l.err == nil {
		l.err = l.tx.Put(key, value)
	}
}

func (l *ledger) has(key string) bool { return l.raw(key) != nil }

func (l *ledger) get(key string, into any) bool {
	value := l.raw(key)
	if value == nil {
		return false
	}
	if err := json.Unmarshal(value, into); err != nil {
		l.fail(fmt.Errorf("the stored history is damaged at %s: %w", key, err))
	}
	return l.err == nil
}

func (l *ledger) put(key string, value any) {
	encoded, err := json.Marshal(value)
	l.fail(err)
	l.putRaw(key, encoded)
}

func (l *ledger) delete(key string) {
	if l.err == nil {
		l.err = l.tx.Delete(key)
	}
}

// between returns the names in a section with from <= name < to.
func (l *ledger) between(section, from, to string) []string {
	return l.names(section, func() ([]string, error) { return l.tx.Keys(section+from, section+to) })
}

// first returns the first limit names that between would.
func (l *ledger) first(section, from, to string, limit int) []string {
	return l.names(section, func() ([]string, error) { return l.tx.FirstKeys(section+from, section+to, limit) })
}

// last returns the last limit names that between would, in the same order.
func (l *ledger) last(section, from, to string, limit int) []string {
	return l.names(section, func() ([]string, error) { return l.tx.LastKeys(section+from, section+to, limit) })
}

func (l *ledger) names(section string, keys func() ([]string, error)) (names []string) {
	if l.err == nil {
		names, l.err = keys()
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

// under returns the names in a section that start with prefix.
func (l *ledger) under(section, prefix string) []string {
	return l.between(section, prefix, prefix+afterAll)
}

// block returns the message stored at place, or nil.
func (l *ledger) block(place string) *envelope.Signed { return l.signed(inMessages + place) }

// signed returns the block stored under key, or nil.
func (l *ledger) signed(key string) *envelope.Signed {
	raw := l.raw(key)
	if raw == nil {
		return nil
	}
	block, err := envelope.Parse(raw)
	if err != nil {
		l.fail(fmt.Errorf("the stored history is damaged at %s: %w", key, err))
	}
	return block
}

// peer returns the other user of id, as id spells it.
func (l *ledger) peer(id envelope.ID) string {
	if l.client.isMe(id.From) {
		return id.To
	}
	return id.From
}

const incomingSuffix = "/in"

func (l *ledger) place(id envelope.ID) string {
	direction := incomingSuffix
	if l.client.isMe(id.From) {
		direction = "/out"
	}
	return fmt.Sprintf("%s/%010d%s", placeAt(l.peer(id), id.TimeMs), id.Nonce, direction)
}

// idAt is the inverse of place, with both logins in lower case.
func (l *ledger) idAt(place string) envelope.ID {
	var id envelope.ID
	if _, err := fmt.Sscanf(strings.ReplaceAll(place, "/", " "), "%s %d %d", &id.From, &id.TimeMs, &id.Nonce); err != nil {
		l.fail(fmt.Errorf("the stored history is damaged at %s: %w", place, err))
	}
	id.To = strings.ToLower(l.client.nameFor(id.From))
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
func placeAt(peer string, timeMs uint64) string {
	return fmt.Sprintf("%s%020d", placesOf(peer), timeMs)
}

// shortID abbreviates a baseKey to something that a person can type.
func shortID(baseKey string) string {
	digest := sha256.Sum256([]byte(strings.ToLower(baseKey)))
	return fmt.Sprintf("%x", digest[:4])
}
