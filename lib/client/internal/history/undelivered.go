package history

import (
	"github.com/shine-dm/shinedm/lib/envelope"
)

// CodeLost is the Code of a message that the user's own server has lost, and that this device may not send again.
const CodeLost = "LOST"

// Undelivered marks a message or a deletion of the user's that may not have reached the other user.
type Undelivered struct {
	// Server did not take the block, and Code says why.
	Server string `json:"server"`
	Code   string `json:"code"`
	// Source is the server that lists the failure. It is empty for one that this device has found itself.
	Source     string `json:"source"`
	MessageKey string `json:"messageKey"`
	// Dismissed says that the user has chosen not to send it again.
	Dismissed bool `json:"dismissed,omitempty"`
}

// Unsent is a mark with what it is on.
type Unsent struct {
	Undelivered
	ID envelope.ID
	// Block is nil if it is not stored. For a message it is the user's own copy.
	Block *envelope.Signed
}

// Unsent returns a mark with the block that its MessageKey names. It is false if that names none of this user's.
func (tx *Tx) Unsent(mark Undelivered) (Unsent, bool) {
	id, kind, err := envelope.ParseMessageKey(mark.MessageKey)
	if err != nil || id.CheckUsers() != nil || !tx.me.Is(id.From) && !tx.me.Is(id.To) {
		return Unsent{}, false
	}
	unsent := Unsent{mark, id, tx.Block(tx.RefOf(id, kind))}
	if unsent.Block != nil && unsent.Block.TimeMs != id.TimeMs { // A later boundary has taken its place.
		unsent.Block = nil
	}
	return unsent, true
}

// MarkUndelivered puts a mark on a message or a deletion, and reports whether that is news. One that was dismissed stays so.
func (tx *Tx) MarkUndelivered(id envelope.ID, mark Undelivered) (isNews bool) {
	key := inUndelivered + tx.place(id)
	known := value[Undelivered](tx, key)
	mark.Dismissed = mark.Dismissed || known.Dismissed && known.MessageKey == mark.MessageKey
	return tx.set(key, mark)
}

// UndeliveredAt returns the mark on the message id, or nil.
func (tx *Tx) UndeliveredAt(id envelope.ID) *Undelivered {
	mark := value[*Undelivered](tx, inUndelivered+tx.place(id))
	if mark == nil {
		return nil
	}
	if _, kind, _ := envelope.ParseMessageKey(mark.MessageKey); !kind.IsMessage() { // It is on the message's deletion.
		return nil
	}
	return mark
}

// UnmarkUndelivered takes the mark off.
func (tx *Tx) UnmarkUndelivered(id envelope.ID) { tx.unset(inUndelivered + tx.place(id)) }

// UnmarkForNewVersion takes the mark off a message whose new version, or deletion, is forwarded afresh. That may have been
// refused before it was stored here, and then the mark is about it. So the server that listed it has to be asked again.
func (tx *Tx) UnmarkForNewVersion(id envelope.ID) {
	if source := value[Undelivered](tx, inUndelivered+tx.place(id)).Source; source != "" {
		tx.ChangeServer(source, func(s *Server) { s.Unmarked = true })
		tx.RaiseWork()
	}
	tx.UnmarkUndelivered(id)
}

// unmarkIfFoundHere takes off a mark that no server lists, and so none would take back.
func (tx *Tx) unmarkIfFoundHere(id envelope.ID) {
	if mark := value[*Undelivered](tx, inUndelivered+tx.place(id)); mark != nil && mark.Source == "" {
		tx.UnmarkUndelivered(id)
	}
}

// AllUnsent returns every mark.
func (tx *Tx) AllUnsent() (all []Unsent) {
	for _, place := range tx.under(inUndelivered, "") {
		if unsent, ok := tx.Unsent(value[Undelivered](tx, inUndelivered+place)); ok {
			all = append(all, unsent)
		}
	}
	return all
}
