package client

import (
	"fmt"
	"strings"
)

// migrations[n-1] turns a store of format n into one of format n+1. The steps that a store
// needs run in one transaction, so a process that is killed leaves it as it was.
var migrations = [...]func(*ledger){
	indexUnreadAndFetchAgain,
}

// storeFormat is the version of the layout that this package writes.
const storeFormat = len(migrations) + 1

func (l *ledger) migrate(format int) {
	if format < 1 {
		l.fail(fmt.Errorf("the stored history is damaged: there is no format %d", format))
		return
	}
	for ; format < storeFormat; format++ {
		migrations[format-1](l)
		l.put(keyFormat, format+1)
	}
}

// indexUnreadAndFetchAgain makes format 2. Format 1 worked out what is unread by reading
// whole conversations. It also kept no blocks but messages, so each server is asked for the rest.
func indexUnreadAndFetchAgain(l *ledger) {
	for _, peer := range l.under(inChats, "") {
		chat := l.chat(peer)
		for _, place := range l.under(inMessages, placesOf(peer)) {
			if strings.HasSuffix(place, incomingSuffix) && !l.has(inRead+place) && visible(l.block(place)) {
				l.put(inUnread+place, true)
				chat.Unread++
			}
		}
		l.put(inChats+peer, chat)
	}
	for _, server := range l.under(inSessions, "") {
		l.put(inResend+server, true)
		l.put(keyFetched, true)
	}
}
