package history

// Rejection says that a block was dropped because no key of its signer's fitted it. It may have been a true one:
// a directory that was put back from a backup lacks the signer's new key until one of their devices connects.
type Rejection struct {
	SinceMs uint64 `json:"sinceMs"`
	// AskedMs is when the signer was last looked up because of it.
	AskedMs uint64 `json:"askedMs"`
}

// Reject records that a block of login's has been dropped just now.
func (tx *Tx) Reject(login string) {
	nowMs := tx.me.Clock.NowMs()
	tx.SetRejection(login, Rejection{SinceMs: nowMs, AskedMs: nowMs})
}

// SetRejection stores a Rejection under a canonical login.
func (tx *Tx) SetRejection(login string, r Rejection) { tx.put(inRejected+login, r) }

// Rejections returns them by canonical login.
func (tx *Tx) Rejections() map[string]Rejection {
	all := map[string]Rejection{}
	for _, login := range tx.under(inRejected, "") {
		all[login] = value[Rejection](tx, inRejected+login)
	}
	return all
}

// refetchRejected is for a user whose keys have changed, so that what was dropped may fit now.
func (tx *Tx) refetchRejected(login string) {
	if value[Rejection](tx, inRejected+login) != (Rejection{}) {
		tx.delete(inRejected + login)
		tx.oweResendEverywhere()
	}
}
