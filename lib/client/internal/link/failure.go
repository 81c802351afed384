package link

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/shine-dm/shinedm/lib/wire"
)

// The errors that [Classify] tells apart. Package client documents those that it exports.
var (
	ErrUnreachable    = errors.New("cannot reach the server")
	ErrNotFound       = errors.New("not found")
	ErrRevoked        = errors.New("this device was signed out")
	ErrWrongKey       = errors.New("the server has another key for this login")
	ErrKeyReplaced    = fmt.Errorf("%w: this device's key has been replaced", ErrWrongKey)
	ErrAccountDeleted = errors.New("the account has been deleted")
	ErrUnknownAccount = Errorf(ErrNotFound, "the server does not know this account")
	ErrKeyChanged     = errors.New("the key has changed")
	ErrTooOld         = errors.New("the server is too old")
	ErrClosed         = errors.New("the client is closed")

	// ErrNoUser says that a server has no record of a user.
	ErrNoUser = Errorf(ErrNotFound, "there is no such user")
	// ErrUserLost is ErrNoUser for a user whom this device has met. A restored server may know them again.
	ErrUserLost = Errorf(ErrNoUser, "the server no longer knows the user")
	// ErrExpired says that a message's time has come.
	ErrExpired = errors.New("the message's timer ran out before a server was known to have it")
	// ErrStore is a failure of the device's own store.
	ErrStore = errors.New("the device's store failed")
	// ErrStartOver says that what was stored has changed under an attempt, which should be made again at once.
	ErrStartOver = fmt.Errorf("%w: the device's state keeps changing", ErrUnreachable)
)

// Kind says what to do about a failure.
type Kind int

const (
	// None is the Kind of no error.
	None Kind = iota
	// Passing failures go away by themselves, so the work is tried again soon.
	Passing
	// Waiting failures need a person, such as the user or an operator. The work is kept, and other work goes on.
	Waiting
	// Stopping failures are Waiting ones that hold up all of the device's work, not just this piece.
	Stopping
	// Final failures are the only ones for which work is given up.
	Final
)

var (
	stopping = []error{
		ErrRevoked, ErrWrongKey, ErrAccountDeleted, ErrStore, ErrClosed, context.Canceled, context.DeadlineExceeded,
	}
	waiting      = []error{ErrKeyChanged, ErrUnknownAccount, ErrUserLost}
	waitingCodes = []string{wire.CodeUserSuspended, wire.CodeQuotaExceeded, wire.CodeUserNotFound}
)

// Classify is the one place that decides what a failure means.
func Classify(err error) Kind {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		return None
	case is(ErrUnreachable): // This comes first, since its cause may be a timeout.
		return Passing
	case slices.ContainsFunc(stopping, is):
		return Stopping
	case slices.ContainsFunc(waiting, is):
		return Waiting
	}
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return Final
	}
	if refusal.Retryable() {
		return Passing
	}
	return ClassifyCode(refusal.Code)
}

// ClassifyCode is Classify for the refusal of one block among several, which has only a code.
func ClassifyCode(code string) Kind {
	switch {
	case wire.MayPass(code):
		return Passing
	case slices.Contains(waitingCodes, code):
		return Waiting
	}
	return Final
}

// SignedOut reports whether err ends this device's use of every server.
func SignedOut(err error) bool {
	return errors.Is(err, ErrRevoked) || errors.Is(err, ErrKeyReplaced) || errors.Is(err, ErrAccountDeleted)
}

// Code returns the code of the refusal in err, or nothing.
func Code(err error) string { return refusalIn(err).Code }

// Status returns the status of the refusal in err, or 0.
func Status(err error) int { return refusalIn(err).Status }

// RateLimited reports whether a server has asked the caller to slow down.
func RateLimited(err error) bool { return Status(err) == http.StatusTooManyRequests }

func refusalIn(err error) *wire.Error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal
	}
	return &wire.Error{}
}

// Errorf returns an error that matches kind, but has only its own sentence.
func Errorf(kind error, format string, args ...any) error {
	return &sentence{fmt.Errorf(format, args...), kind}
}

type sentence struct{ text, kind error }

func (s *sentence) Error() string   { return s.text.Error() }
func (s *sentence) Unwrap() []error { return []error{s.text, s.kind} }

// Unreachable keeps only the innermost cause of a failed HTTP request, whose URL may be signed.
func Unreachable(server string, cause error) error {
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err
	}
	return fmt.Errorf("%w %s: %w", ErrUnreachable, server, cause)
}

// MostHopeful picks which of two servers' failures to report: the first, unless only the second may pass.
func MostHopeful(first, second error) error {
	if first == nil || Classify(first) != Passing && Classify(second) == Passing {
		return second
	}
	return first
}
