package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Exit codes. Scripts depend on them.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitTryLater    = 4
	exitNotSignedIn = 5
	exitInterrupted = 130
)

// codedError is an error that decides its own exit code.
type codedError struct {
	error
	code int
}

func failWith(code int, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

func (c codedError) Unwrap() error { return c.error }

func exitCode(err error) int {
	coded, hasCode := errors.AsType[codedError](err)
	refusal, refused := errors.AsType[*client.ServerError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case hasCode:
		return coded.code
	case errors.Is(err, client.ErrRevoked), errors.Is(err, client.ErrWrongKey), errors.Is(err, client.ErrAccountDeleted):
		return exitNotSignedIn
	case errors.Is(err, client.ErrNotFound), refused && refusal.Code == wire.CodeUserNotFound:
		return exitNotFound
	case errors.Is(err, client.ErrUnreachable), refused && refusal.Retryable():
		return exitTryLater
	}
	return exitFailure
}

// complain prints an error or a warning, and what to do about it.
func complain(err error) {
	text := err.Error()
	if errors.Is(err, context.Canceled) {
		text = "interrupted"
	}
	fmt.Fprintf(os.Stderr, "shinedm: %s\n", clean(text))
	if next := advice(err); next != "" {
		fmt.Fprintln(os.Stderr, next)
	}
}

func warn(err error) { complain(fmt.Errorf("warning: %w", err)) }

// refusalAdvice says what to do about a server's refusal.
var refusalAdvice = map[string]string{
	wire.CodeTimeSkew:       "This computer's clock and the server's disagree. Set the clock and try again.",
	wire.CodeTimeInFuture:   "This computer's clock and the server's disagree. Set the clock and try again.",
	wire.CodeRateLimited:    "Wait a while, or give --retry-for a longer time.",
	wire.CodeBadInvite:      "Ask whoever invited you for a new link.",
	wire.CodeQuotaExceeded:  `"shinedm usage" shows your room. Deleting messages that you sent, above all those with files, gives it back.`,
	wire.CodeUserSuspended:  "Only the server's operator can lift a suspension.",
	wire.CodeHostNotAllowed: "The server's operator chooses its partners, with --federate-with.",
}

func advice(err error) string {
	if change, ok := errors.AsType[*client.KeyChange](err); ok && change.Earlier {
		return fmt.Sprintf("If %[1]s confirms that they had that key, run: shinedm contact %[1]s --trust FINGERPRINT", change.Login)
	} else if ok {
		return fmt.Sprintf("Someone else may be reading or writing as %[1]s. Ask them in another way what \"shinedm whoami\" shows, "+
			"and if it is the new key, run: shinedm contact %[1]s --trust FINGERPRINT", change.Login)
	}
	if refusal, ok := errors.AsType[*client.ServerError](err); ok && refusalAdvice[refusal.Code] != "" {
		return refusalAdvice[refusal.Code]
	}
	switch {
	case errors.Is(err, context.Canceled):
		return ""
	case errors.Is(err, client.ErrCleared):
		return "It may have been read before that. If it still matters, send it again."
	case errors.Is(err, client.ErrRevoked):
		return "To sign it in again, run: shinedm login"
	case errors.Is(err, client.ErrKeyReplaced):
		return `If you replaced it, give the new recovery text to "shinedm login". ` +
			"If you did not, get the account back at once with the operator's help: shinedm account new-key"
	case errors.Is(err, client.ErrOnChain):
		return "Change the record with the wallet that owns it. Servers follow within 5 minutes."
	case errors.Is(err, client.ErrTooOld):
		return "Ask the server's operator to upgrade it."
	case errors.Is(err, client.ErrWrongKey):
		return `Check the login, the server and the recovery key. If the key is lost, "shinedm account new-key" makes one for the operator to set.`
	case errors.Is(err, client.ErrUnreachable):
		return "Check that the server is running and that its address is right. One without TLS needs ws:// in front."
	}
	return ""
}
