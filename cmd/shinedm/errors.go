package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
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

// unknownAccount is a client.ErrUnknownAccount with what its advice needs.
type unknownAccount struct {
	error
	account client.Account
}

func (u unknownAccount) Unwrap() error { return u.error }

func (u unknownAccount) advice() string {
	command := fmt.Sprintf("shinedm register %s --server %s", u.account.Login, u.account.Server)
	if recoveryIsSet() {
		command += " --file RECOVERY_FILE"
	}
	return "If the server is being restored, wait for that. If its backup is older than your account, " +
		"register again with the same key, and your devices bring the history back: " + command
}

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
	case errors.Is(err, client.ErrUnfinished), errors.Is(err, client.ErrForwardsWaiting), errors.Is(err, client.ErrKeyNotEverywhere):
		return exitTryLater
	case errors.Is(err, client.ErrBadFingerprint):
		return exitUsage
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
	wire.CodePayerEmpty:     "Whoever owns that wallet must fill it. To pay from another, see --wallet in this command's --help.",
	wire.CodeQuotaExceeded:  `"shinedm usage" shows your room. Deleting messages that you sent, above all those with files, gives it back.`,
	wire.CodeUserSuspended:  "Only the server's operator can lift a suspension.",
	wire.CodeHostNotAllowed: "The server's operator chooses its partners, with --federate-with.",
}

// errorAdvice says what to do about the SDK's errors. The first that matches counts.
var errorAdvice = []struct {
	err  error
	next string
}{
	{context.Canceled, ""},
	{client.ErrCleared, "It may have been read before that. If it still matters, send it again."},
	{client.ErrRevoked, "To sign it in again, run: shinedm login"},
	{client.ErrKeyReplaced, `If you replaced it, give the new recovery text to "shinedm login". ` +
		"If you did not, get the account back at once with the operator's help: shinedm account new-key"},
	{client.ErrKeyNotTaken, "Use the recovery text from before it. " +
		"If the server has been restored from a backup, first run any command on a device that has used the new key. " +
		"If that does not help, run: shinedm account replace-key"},
	{client.ErrWrongKey, "Check the login, the server and the recovery key. " +
		`If the key is lost, "shinedm account new-key" makes one for the operator to set.`},
	{client.ErrOldKeysMissing, `Older messages need the whole recovery text, with its "retired:" lines. Give that to "shinedm login".`},
	{client.ErrKeyNotEverywhere, "The old key works there until that server hears of the change. To tell it again, run: shinedm account restore"},
	{client.ErrForwardsWaiting, "Try again later, or give those up with --force."},
	{client.ErrWithheld, "To send or drop it, run: shinedm unsent"},
	{client.ErrUnfinished, "Nothing is lost, and any command that catches up goes on with it. To go on now and see what is left, run: shinedm account servers"},
	{client.ErrOnChain, "To pay for it yourself, add: --wallet KEYPAIR.json --solana-rpc URL --solana-program ID"},
	{client.ErrTooOld, "Ask the server's operator to upgrade it."},
	{client.ErrUnreachable, "Check that the server is running and that its address is right. One without TLS needs ws:// in front."},
}

func advice(err error) string {
	if change, ok := errors.AsType[*client.KeyChange](err); ok {
		return keyChangeAdvice(change)
	}
	if unknown, ok := errors.AsType[unknownAccount](err); ok {
		return unknown.advice()
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "The server answers, but this computer does not know the authority that signed its certificate. " +
			"If that is your own, add it to the system's certificates, or on Linux name its PEM file in SSL_CERT_FILE."
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "The server answers, but its certificate does not hold. Check the address and this computer's clock, or tell the operator."
	}
	if refusal, ok := errors.AsType[*client.ServerError](err); ok && refusalAdvice[refusal.Code] != "" {
		return refusalAdvice[refusal.Code]
	}
	for _, row := range errorAdvice {
		if errors.Is(err, row.err) {
			return row.next
		}
	}
	return ""
}
