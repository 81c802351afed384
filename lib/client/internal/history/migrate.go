package history

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// migrations[n-1] turns a store of format n into one of format n+1. The steps that a store
// needs run in one transaction, so a process that is killed leaves it as it was.
var migrations = [...]func(*Tx){
	indexUnreadAndFetchAgain,
	deriveWorkFromTheStore,
}

// Format is the version of the layout that this package writes.
const Format = len(migrations) + 1

func (tx *Tx) claim() {
	var format int
	if !tx.get(keyFormat, &format) {
		tx.put(keyFormat, Format)
		tx.setOwner()
		return
	}
	if format > Format {
		tx.fail(fmt.Errorf("the history has format %d and this version knows only %d; upgrade shinedm", format, Format))
		return
	}
	if format < 1 {
		tx.fail(fmt.Errorf("the stored history is damaged: there is no format %d", format))
		return
	}
	login, key := tx.owner()
	if !strings.EqualFold(login, tx.me.Login) || tx.me.SecretOf(key) == nil {
		tx.fail(tx.strangerError())
		return
	}
	for ; format < Format; format++ {
		migrations[format-1](tx)
		tx.put(keyFormat, format+1)
	}
}

func (tx *Tx) strangerError() error {
	if tx.Pin(tx.me.Login).PreviousAt(tx.me.PublicKey()) >= 0 {
		return link.ErrKeyReplaced
	}
	return errors.New("the stored history belongs to another account")
}

// These keys belong to earlier formats.
const (
	oldSessions    = "session/"
	oldResend      = "resend/"
	oldSkipped     = "skipped/"
	oldCheckpoints = "checkpoint/"
	oldFormer      = "former/"
	oldRestores    = "restore/"
	oldBlocked     = "blocked/"
)

// indexUnreadAndFetchAgain makes format 2. Format 1 worked out what is unread by reading
// whole conversations. It also kept no blocks but messages, so each server is asked for the rest.
func indexUnreadAndFetchAgain(tx *Tx) {
	for _, peer := range tx.Peers() {
		chat := tx.Chat(peer)
		for _, place := range tx.under(inMessages, placesOf(peer)) {
			if strings.HasSuffix(place, incomingSuffix) && !tx.has(inRead+place) && visible(tx.signed(inMessages+place)) {
				tx.put(inUnread+place, true)
				chat.Unread++
			}
		}
		tx.put(inChats+peer, chat)
	}
	for _, server := range tx.under(oldSessions, "") {
		tx.put(oldResend+server, true)
		tx.put(keyFetched, true)
	}
}

// deriveWorkFromTheStore makes format 3, in which moves, restores and blocks are work for the reconcile loop.
func deriveWorkFromTheStore(tx *Tx) {
	tx.SetAccount(Account{
		Servers: value[[]string](tx, "servers"),
		Version: value[int64](tx, "serversVersion"),
		Holder:  value[string](tx, "directory"),
	})
	_, key := tx.owner()
	if tx.has(keyRevoked) {
		tx.put(keyRevoked, key)
	}
	// Format 2 did not record a change of key that was under way. Such a one is finished, but nothing is signed again for it.
	if own := tx.me.PublicKey(); !own.Equal(key) {
		tx.put(inNewKeys+wire.EncodeBase64(own), own)
	}
	if tx.has(keyFetched) {
		tx.put(keySettled, true)
	}
	for _, login := range tx.under(inContacts, "") {
		tx.put(inUnshared+login, false)
	}
	gatherServers(tx)
	for _, login := range tx.under(oldBlocked, "") {
		tx.SawBlocked(login)
	}
	for _, hash := range tx.under(inOutboxFiles, "") {
		if !strings.Contains(hash, "/") {
			ciphertext := tx.raw(inOutboxFiles + hash)
			tx.putPieces(hash, bytes.NewReader(ciphertext), int64(len(ciphertext)))
			tx.delete(inOutboxFiles + hash)
		}
	}
	for _, key := range []string{"servers", "serversVersion", "directory"} {
		tx.delete(key)
	}
	for _, section := range []string{
		oldSessions, oldResend, oldSkipped, oldCheckpoints, oldFormer, oldRestores, oldBlocked, "blockList/", "notes/",
	} {
		tx.deleteUnder(section)
	}
	readTimerNotes(tx)
}

// gatherServers puts all that format 2 kept about each server into one value.
func gatherServers(tx *Tx) {
	_, key := tx.owner()
	for _, url := range tx.under(oldSessions, "") {
		tx.ChangeServer(url, func(s *Server) {
			s.Session, s.SessionOwner = value[link.Session](tx, oldSessions+url), key
			s.Session.Checkpoint = value[uint64](tx, oldCheckpoints+url)
			s.Session.Offered = s.Session.Checkpoint
			s.Resend, s.Skipped = tx.has(oldResend+url), tx.has(oldSkipped+url)
			s.FactsTurn = tx.FactsTurn() // It has the block list that this device copied from it.
		})
	}
	for _, url := range tx.under(oldFormer, "") {
		tx.Leave(url)
	}
	for _, url := range tx.under(oldRestores, "") {
		tx.OweAll(url, Debt{Reason: Move})
	}
}
