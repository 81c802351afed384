package solana

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxServerBytes is the program's limit, which lets the list fit in any later update's transaction.
const maxServerBytes = 512

var (
	errServers = wire.Refuse(wire.CodeBadFields,
		"on Solana a user has at most %d access servers, of %d bytes in all; list fewer, or shorter ones",
		wire.MaxAccessServers, maxServerBytes)
	errTooLarge = wire.Refuse(wire.CodeBadFields,
		"the record does not fit in one Solana transaction; shorten blockchainName, solanaKey or blockchainKey")
	errUnproven = wire.Refuse(wire.CodeBadSignature,
		"on Solana a new key needs retired, with an untilMs of 0 or more, signatureB64 and nextSignatureB64")
	errSignature = wire.Refuse(wire.CodeBadSignature, "the change is not signed with the user's present key")
	errLogin     = wire.Refuse(wire.CodeBadLogin, envelope.LoginRule)
	errKey       = wire.Refuse(wire.CodeBadKeyFormat, "on Solana clientKey is a usable Ed25519 key in padded base64")
	errNoUser    = wire.Refuse(wire.CodeUserNotFound, "there is no such user on Solana")

	// errNoFunds says that the payer cannot pay.
	errNoFunds = errors.New("the payer lacks funds")
	// errExpired says that a transaction has not landed, and never will.
	errExpired = errors.New("the transaction's blockhash has expired")
)

// programErrors has the errors of infra/program/src/rules.rs that a user can cause.
// A bad draft (112) is not among them: another request has changed it, and the next try will pass.
var programErrors = map[int]*wire.Error{
	100: wire.Refuse(wire.CodeBadFields, "the Solana program cannot read the change, or the record is not in its format"),
	102: errLogin,
	103: errKey,
	104: errServers,
	105: wire.Refuse(wire.CodeUserAlreadyExists, "the login is taken"),
	106: errNoUser,
	107: wire.Refuse(wire.CodeVersionConflict, "the record on Solana has that version, or a higher one"),
	108: errSignature,
	109: wire.Refuse(wire.CodeUserDeleted, "the account has been deleted"),
	110: wire.Refuse(wire.CodeTimeInFuture, "the change is dated ahead of Solana's clock; check this device's"),
	111: wire.RateLimited(time.Hour, "a key can be replaced 3 times in a day, and each previous one stays listed for 7 days"),
}

// failure is a node's account of why a transaction failed, in JSON.
type failure string

func (f failure) Error() string { return fmt.Sprintf("the transaction failed with %.200s", string(f)) }

// explain turns a transaction's error into errNoFunds, a *wire.Error or a failure.
// The registry's instruction is the last, and one before it is the Ed25519 program's.
func explain(reported any, instructionCount int) error {
	text, _ := json.Marshal(reported) // It came from JSON.
	if reported == "AccountNotFound" || reported == "InsufficientFundsForFee" {
		return errNoFunds
	}
	var index int
	var cause struct{ Custom *int }
	parsed := struct {
		InstructionError         [2]any
		InsufficientFundsForRent any
	}{InstructionError: [2]any{&index, &cause}}
	_ = json.Unmarshal(text, &parsed) // An error of another shape leaves these empty.

	const systemProgramLacksFunds = 1
	switch {
	case parsed.InsufficientFundsForRent != nil:
		return errNoFunds
	case cause.Custom == nil:
		return failure(text)
	case index < instructionCount-1:
		return errSignature
	case *cause.Custom == systemProgramLacksFunds:
		return errNoFunds
	case programErrors[*cause.Custom] != nil:
		return programErrors[*cause.Custom]
	}
	return failure(text)
}
