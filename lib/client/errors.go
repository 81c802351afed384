package client

import (
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/outbox"
	"github.com/shine-dm/shinedm/lib/client/internal/reconcile"
	"github.com/shine-dm/shinedm/lib/wire"
)

// ServerError is a server's refusal: its Status, its Code, and a Message that is the server's own text.
type ServerError = wire.Error

// Errors of any call that connects. Test for them, and for those below, with errors.Is.
var (
	// ErrUnreachable says that no server answered. What was being sent may have arrived all the same.
	ErrUnreachable = link.ErrUnreachable
	// ErrNotFound says that there is no such user, message, file or device.
	ErrNotFound = link.ErrNotFound
	// ErrTooOld says that a plain SHiNE server lacks a part of the protocol which the call needs.
	ErrTooOld = link.ErrTooOld
	// ErrRevoked says that this device's session was closed. Login starts a new one.
	ErrRevoked = link.ErrRevoked
	// ErrUnknownAccount is the ErrNotFound of a server that does not know this user. If it has lost its data, wait
	// for its operator to restore a backup. If the account is newer than that backup, call Register again.
	ErrUnknownAccount = link.ErrUnknownAccount
	// ErrWrongKey says that the server knows the account's login under another key.
	ErrWrongKey = link.ErrWrongKey
	// ErrKeyReplaced is the ErrWrongKey of a device whose key was the account's, until it was replaced.
	ErrKeyReplaced = link.ErrKeyReplaced
	// ErrKeyNotTaken is the ErrWrongKey of an account whose newest key the server does not have, on a device
	// that neither made that change nor saw it confirmed. Signing in never changes a key: ReplaceKey does.
	ErrKeyNotTaken = reconcile.ErrKeyNotTaken
	// ErrAccountDeleted says that this user's account has been deleted.
	ErrAccountDeleted = link.ErrAccountDeleted
)

// Errors of sending.
var (
	// ErrKeyChanged says that nothing was encrypted to a user, because their key is held. The error is a *KeyChange.
	ErrKeyChanged = link.ErrKeyChanged
	// ErrCleared says that a message may have been delivered and then cleared, so Send did not repeat it.
	ErrCleared = outbox.ErrCleared
	// ErrExpired says that a message's timer ran out while it was being sent, or in the outbox. It is gone.
	ErrExpired = link.ErrExpired
	// ErrBadDraft says that a draft, an edit, a reaction, a timer, a nickname or a recipient's name can never be sent as it is.
	ErrBadDraft = outbox.ErrBadDraft
	// ErrBadPhoto is the ErrBadDraft of a picture whose place cannot be removed: a damaged one, HEIC or a raw photo. See Draft.Originals.
	ErrBadPhoto = outbox.ErrBadPhoto
	// ErrKeyReused says that an idempotency key was used before, for another message.
	ErrKeyReused = outbox.ErrKeyReused
	// ErrWithheld is the Err of a Ticket whose message a thief may have written. See [Client.Unsent].
	ErrWithheld = outbox.ErrWithheld
	// ErrWaitsHere is a warning: the recipient lists no server, and has no device on the one that took the message.
	ErrWaitsHere = outbox.ErrWaitsHere
)

// Errors of TrustFingerprint.
var (
	// ErrBadFingerprint says that the text is no fingerprint at all.
	ErrBadFingerprint = wire.ErrBadFingerprint
	// ErrOtherFingerprint says that the server gives no key with that fingerprint for the user.
	ErrOtherFingerprint = errors.New("no key of the user's has that fingerprint")
)

// Errors about the account.
var (
	// ErrUnfinished says that a server still lacks something. Nothing is lost: see [Client.Unfinished].
	ErrUnfinished = reconcile.ErrUnfinished
	// ErrOnChain says that the user's record is on Solana, and that neither a server nor [Options.Wallet] pays for it.
	ErrOnChain = reconcile.ErrOnChain
	// ErrKeyNotEverywhere says that ReplaceKey has worked, but that an access server may still take the old key.
	ErrKeyNotEverywhere = reconcile.ErrKeyNotEverywhere
	// ErrForwardsWaiting says that DeleteAccount did nothing, because something that the user sent would be lost.
	ErrForwardsWaiting = reconcile.ErrForwardsWaiting
	// ErrOldKeysMissing is Login's warning to a device that has the account's key, but not those before it.
	ErrOldKeysMissing = reconcile.ErrOldKeysMissing
)

// ErrSkip, returned by Listen's handler or wrapped in its error, gives up on that one event.
// Listen passes the error to Options.Warn, and goes on with the next.
var ErrSkip = errors.New("skipped the event")

// ErrLater, returned in the same way, makes Listen warn, pause, and report the event again as it then stands.
// Later events wait, but receiving goes on, so a message that is deleted meanwhile is not reported.
var ErrLater = errors.New("will try the event again")

// SkipIfFinal wraps ErrSkip around an error of the Client's that is about one message or its recipient, and that trying
// again would not mend, such as a user who blocks this one or a key that is held. It returns any other error as it is.
func SkipIfFinal(err error) error {
	aboutRecipient := errors.Is(err, ErrKeyChanged) || errors.Is(err, link.ErrUserLost) || link.Code(err) == wire.CodeUserNotFound
	if link.Classify(err) != link.Final && !aboutRecipient {
		return err
	}
	return fmt.Errorf("%w: %w", ErrSkip, err)
}
