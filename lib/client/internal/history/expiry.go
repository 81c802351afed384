package history

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// This file erases what has expired. Every transaction begins with that, so no other code ever reads an expired block.

// journalLead is far more than a block can be dated ahead of the checkpoint under which it is journalled.
const journalLead = time.Hour

// RememberSkew stores how far the server's clock is ahead of this one, for a later process that cannot ask.
func (tx *Tx) RememberSkew() {
	if skew := tx.me.Clock.Skew(); skew != value[time.Duration](tx, keySkew) {
		tx.put(keySkew, skew)
	}
}

func (tx *Tx) skew() time.Duration {
	if tx.me.Clock.Known() {
		return tx.me.Clock.Skew()
	}
	return value[time.Duration](tx, keySkew)
}

func (tx *Tx) localMs(plus time.Duration) uint64 {
	return uint64(max(0, tx.me.Clock.Local().Add(plus).UnixMilli()))
}

// ServerMs returns the server's time as it was last measured, by this process or an earlier one.
func (tx *Tx) ServerMs() uint64 { return tx.localMs(tx.skew()) }

// ExpiredThrough returns the latest time that both this device's clock and its server's have reached.
func (tx *Tx) ExpiredThrough() uint64 { return tx.localMs(min(0, tx.skew())) }

func expiryKey(atMs uint64, key string) string { return inExpiries + padded(atMs) + "/" + key }

// expireAt has what is stored under key looked at when atMs has come, unless that is 0.
func (tx *Tx) expireAt(atMs uint64, key string) {
	if atMs == 0 {
		return
	}
	tx.put(expiryKey(atMs, key), true)
	if next := value[uint64](tx, keyNextExpiry); next == 0 || atMs < next {
		tx.put(keyNextExpiry, atMs)
	}
}

// eraseExpired costs one read when nothing is due.
func (tx *Tx) eraseExpired() {
	next := value[uint64](tx, keyNextExpiry)
	if next == 0 {
		return
	}
	nowMs := tx.ExpiredThrough()
	if nowMs < next {
		return
	}
	tx.delete(keyNextExpiry)
	var erased []*envelope.Signed
	for _, name := range tx.between(inExpiries, "", padded(nowMs+1)) {
		tx.delete(inExpiries + name)
		_, key, _ := strings.Cut(name, "/")
		if strings.HasPrefix(key, inOutbox) || strings.HasPrefix(key, inWithheld) {
			tx.expireQueued(key, nowMs)
		} else if b := tx.expireBlock(key, nowMs); b != nil {
			erased = append(erased, b)
		}
	}
	tx.forgetAtServers(erased)
	for _, name := range tx.first(inExpiries, "", afterAll, 1) {
		spelt, _, _ := strings.Cut(name, "/")
		atMs, err := strconv.ParseUint(spelt, 10, 64)
		tx.failIfDamaged(inExpiries+name, err)
		tx.put(keyNextExpiry, atMs)
	}
}

// expireBlock erases the message or the note under key, with all that is known about it, and returns it.
func (tx *Tx) expireBlock(key string, nowMs uint64) *envelope.Signed {
	b := tx.signed(key)
	if b != nil && !b.Expired(nowMs) { // A later version has another time.
		return nil
	}
	place, isMessage := strings.CutPrefix(key, inMessages)
	if !isMessage {
		tx.delete(key)
		tx.delete(inWritten + key)
		return b
	}
	tx.delete(inRead + place)
	tx.delete(inReactions + place)
	if b == nil {
		return nil
	}
	c := &conversation{Tx: tx, chat: tx.Chat(tx.me.Peer(b.ID))}
	c.erase(place)
	tx.set(inChats+strings.ToLower(c.chat.Peer), c.chat)
	tx.Announce(Event{Kind: EventExpired, ID: b.BaseKey(), ExpiresAtMs: b.ExpiresAtMs})
	return b
}

// expireMarks sees to it that what a note says about a message which is not here ends with that note.
func (tx *Tx) expireMarks(about envelope.ID, note *envelope.Signed) {
	if key := inMessages + tx.place(about); note.ExpiresAtMs != 0 && !tx.has(key) {
		tx.expireAt(note.ExpiresAtMs, key)
	}
}

func (tx *Tx) expireQueued(key string, nowMs uint64) {
	message := value[Queued](tx, key)
	if atMs := message.expiry(); atMs == 0 || nowMs < atMs {
		return
	}
	message.key = key
	if tx.Ticket(message.Ticket).To == "" { // It was withheld for longer than tickets are kept.
		tx.DropWithheld(message.Ticket)
		return
	}
	tx.Dequeue(message, "", &Failure{Text: link.ErrExpired.Error(), Kind: link.ErrExpired.Error()})
}

// forgetAtServers takes erased blocks out of every server's debts and journal.
func (tx *Tx) forgetAtServers(erased []*envelope.Signed) {
	if len(erased) == 0 {
		return
	}
	gone, earliestMs := map[Ref]bool{}, uint64(math.MaxUint64)
	for _, b := range erased {
		gone[tx.RefOf(b.ID, b.Type)], earliestMs = true, min(earliestMs, b.TimeMs)
	}
	sinceMs := earliestMs - min(earliestMs, uint64(journalLead.Milliseconds()))
	for _, url := range link.Distinct(tx.KnownServers(), tx.Listed()) {
		if tx.HasDebts(url) {
			for ref := range gone {
				tx.delete(debtKey(url, ref))
			}
		}
		section := inJournals + url + " "
		for _, name := range tx.between(section, padded(sinceMs), afterAll) {
			left := slices.DeleteFunc(value[[]Ref](tx, section+name), func(ref Ref) bool { return gone[ref] })
			if len(left) == 0 {
				tx.delete(section + name)
			} else {
				tx.set(section+name, left)
			}
		}
	}
}
