package history

import (
	"crypto/ed25519"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Server is where this device stands with one server.
type Server struct {
	Session link.Session `json:"session"`
	// SessionOwner is the user's key that made the latest session. It is nil if there has never been one.
	SessionOwner ed25519.PublicKey `json:"sessionOwner,omitempty"`
	// LostSessions are the ids of this device's sessions that the server has lost. The user may have closed one.
	LostSessions []string `json:"lostSessions,omitempty"`
	// Identity and Generation are those that the server had at the last login.
	Identity   string `json:"identity,omitempty"`
	Generation string `json:"generation,omitempty"`
	// Resend says that the server has to be asked for all of the history again.
	Resend bool `json:"resend,omitempty"`
	// Unmarked says that a mark of the server's was taken off since it was last asked what it has not delivered.
	Unmarked bool `json:"unmarked,omitempty"`
	// Skipped says that the session began with no backlog.
	Skipped bool `json:"skipped,omitempty"`
	// FactsTurn is the [Tx.FactsTurn] with which the server was last made to agree, or 0 if it may have lost anything.
	FactsTurn uint64 `json:"factsTurn,omitempty"`
	// VisitedMs is when the reconcile loop last tried the server beside the one that it was using.
	VisitedMs uint64 `json:"visitedMs,omitempty"`
	// Missed says that it could not be reached when a file was looked for.
	Missed bool `json:"missed,omitempty"`
	// AddedHere says that this device put the server on the user's list.
	AddedHere bool `json:"addedHere,omitempty"`
	// Leaving is set from when this device takes the server off the user's list, or hears of that, until the move is complete.
	Leaving *Leaving `json:"leaving,omitempty"`
}

// Leaving is how far a move away from a server has come.
type Leaving struct {
	SinceMs uint64 `json:"sinceMs"`
	// NextMs is when the server is due to be asked again.
	NextMs uint64 `json:"nextMs,omitempty"`
	// Held counts the blocks there that this device could not take, because their signer's key is in doubt.
	Held int `json:"held,omitempty"`
}

// EndSession forgets the session. The checkpoint goes on, since the journal is ordered by it.
func (s *Server) EndSession() { s.Session = link.Session{Checkpoint: s.Session.Checkpoint} }

// Server returns the zero Server for one that this device has never used.
func (tx *Tx) Server(url string) Server { return value[Server](tx, inServers+url) }

// ChangeServer stores what change makes of a Server.
func (tx *Tx) ChangeServer(url string, change func(*Server)) {
	s := tx.Server(url)
	change(&s)
	tx.set(inServers+url, s)
}

// KnownServers returns the URLs under which a Server is stored.
func (tx *Tx) KnownServers() []string { return tx.under(inServers, "") }

// Leave records that the user takes a server off the list.
func (tx *Tx) Leave(url string) {
	tx.ChangeServer(url, func(s *Server) { s.Leaving, s.AddedHere = &Leaving{SinceMs: tx.me.Clock.NowMs()}, false })
}

// Reached gives what was left behind another try, if that may have been for want of this server's files.
func (tx *Tx) Reached(url string) {
	if !tx.Server(url).Missed {
		return
	}
	tx.ChangeServer(url, func(s *Server) { s.Missed = false })
	for _, other := range link.Without(tx.Listed(), url) {
		tx.ReopenDebts(other)
		tx.ChangeServer(other, func(s *Server) { s.VisitedMs = 0 })
		tx.RaiseWork()
	}
}

// Former returns the servers that the user has left, and that may still hold something.
func (tx *Tx) Former() (former []string) {
	for _, url := range link.Without(tx.KnownServers(), tx.Listed()...) {
		if tx.Server(url).Leaving != nil {
			former = append(former, url)
		}
	}
	return former
}

// ForgetDebts drops what was to be given to a server. If it is new on the list again, it gets everything.
func (tx *Tx) ForgetDebts(url string) {
	tx.deleteUnder(inCarry + url + " ")
	tx.deleteUnder(inJournals + url + " ")
}

func (tx *Tx) oweResendEverywhere() {
	for _, url := range tx.Listed() {
		tx.ChangeServer(url, func(s *Server) { s.Resend = true })
	}
}

// Journal records, under a new checkpoint, that a server has these blocks. If the
// server later has a lower one, it may have been put back to before it had them.
//
// A checkpoint follows the clock and is no mere count, so that two copies of one store do not arrive at the same one.
func (tx *Tx) Journal(url string, refs []Ref) {
	var checkpoint uint64
	tx.ChangeServer(url, func(s *Server) {
		checkpoint = max(s.Session.Checkpoint+1, tx.me.Clock.NowMs())
		s.Session.Checkpoint = checkpoint
	})
	if len(refs) > 0 && wire.Lists(tx.Listed(), url) {
		tx.put(inJournals+url+" "+padded(checkpoint), refs)
	}
}

// Offer returns the checkpoint to send with cn's next ack. It also stores what cn has had confirmed so far.
func (tx *Tx) Offer(cn *link.Conn) (checkpoint uint64) {
	tx.Confirm(cn.Server, cn.Session.ID, cn.Acks.Confirmed())
	tx.ChangeServer(cn.Server, func(s *Server) { s.Session.Offered, checkpoint = s.Session.Checkpoint, s.Session.Checkpoint })
	return checkpoint
}

// Confirm records that a server has taken a checkpoint of the session, and drops the journal up to it.
func (tx *Tx) Confirm(url, sessionID string, checkpoint uint64) {
	tx.ChangeServer(url, func(s *Server) {
		if s.Session.ID == sessionID && checkpoint > s.Session.Confirmed {
			s.Session.Confirmed = checkpoint
			tx.deleteBetween(inJournals+url+" ", "", padded(checkpoint+1))
		}
	})
}

// HandOver ends the debts of a server that is no longer listed. The messages that this device wrote there, and has not
// seen it keep, are owed to the listed ones as whole pairs: it may have lost them before it could pass them on.
func (tx *Tx) HandOver(url string) {
	tx.OweJournal(url, tx.Server(url).Session.Checkpoint)
	var refs []Ref
	for _, name := range tx.under(debtKey(url, ""), "") {
		ref := Ref(name)
		if value[Debt](tx, debtKey(url, ref)).Reason == Move {
			continue
		}
		if b := tx.Block(ref); b != nil && b.Type.IsMessage() && tx.WroteAt(url, b) {
			tx.countAsWrittenAt(tx.Listed(), b)
			refs = append(refs, ref)
		}
	}
	tx.OweOthers(url, refs, Debt{Reason: Rollback})
	tx.ForgetDebts(url)
}

// OweJournal turns the journal, up to a checkpoint, into debts that the server is checked for.
// It may have gone back in time since, and another device may have restored just the user's own copy.
func (tx *Tx) OweJournal(url string, through uint64) {
	section := inJournals + url + " "
	for _, name := range tx.between(section, "", padded(through+1)) {
		for _, ref := range value[[]Ref](tx, section+name) {
			tx.Owe(url, ref, Debt{Reason: Rollback, Quiet: !value[Debt](tx, debtKey(url, ref)).TextKept})
		}
		tx.delete(section + name)
	}
}
