package wire

import (
	"fmt"
	"net/http"
	"time"
)

// Error is a refusal. Its Message is meant for people. Another server may have written it, so show it only as plain text.
type Error struct {
	Status  int
	Code    string
	Message string
	Details
}

// Details is the payload of a refusal.
type Details struct {
	// RetryAfterMs, on a 429, is how long to wait before the next try.
	RetryAfterMs int64 `json:"retryAfterMs,omitempty"`
	// Revoked, on SESSION_NOT_FOUND, says that the user closed the session, and that the server did not just lose it.
	Revoked bool `json:"revoked,omitempty"`
	// Directory, on RECORD_ELSEWHERE, is where the record is changed, as in ServerInfo.
	Directory string `json:"directory,omitempty"`
}

// RetryAfter returns how long the server asked the caller to wait, or 0. It is at most a day.
func (d Details) RetryAfter() time.Duration {
	return time.Duration(min(max(d.RetryAfterMs, 0), (24*time.Hour).Milliseconds())) * time.Millisecond
}

// Refuse returns a refusal with a formatted message.
func Refuse(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// BadRequest returns a refusal with status 400.
func BadRequest(code, format string, args ...any) *Error {
	return Refuse(http.StatusBadRequest, code, format, args...)
}

// Forbidden returns a refusal with status 403.
func Forbidden(code, format string, args ...any) *Error {
	return Refuse(http.StatusForbidden, code, format, args...)
}

// Unprocessable returns a refusal with status 422.
func Unprocessable(code, format string, args ...any) *Error {
	return Refuse(http.StatusUnprocessableEntity, code, format, args...)
}

// RateLimited returns a refusal with status 429, which asks the caller to try again after wait.
func RateLimited(wait time.Duration, format string, args ...any) *Error {
	refusal := Refuse(http.StatusTooManyRequests, CodeRateLimited, format, args...)
	refusal.RetryAfterMs = max(wait.Milliseconds(), 0) + 1 // Rounding up keeps the next try from coming too early.
	return refusal
}

// Missing returns the refusal of a payload that lacks a field.
func Missing(field string) *Error { return BadRequest("BAD_FIELDS", "%s is missing", field) }

func (e *Error) Error() string { return fmt.Sprintf("%s (%d %s)", e.Message, e.Status, e.Code) }

// Retryable reports whether the same request may succeed later.
func (e *Error) Retryable() bool {
	return e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests || e.Status >= 500 || e.Code == CodeTimeInFuture
}

// The refusals that some program branches on. docs/protocol.md lists them all.
const (
	CodeRateLimited          = "RATE_LIMITED"
	CodeTimeInFuture         = "TIME_IN_FUTURE"
	CodeTooLarge             = "TOO_LARGE"
	CodeUserNotFound         = "USER_NOT_FOUND"
	CodeUserAlreadyExists    = "USER_ALREADY_EXISTS"
	CodeBadSignature         = "BAD_SIGNATURE"
	CodeNotOurUser           = "NOT_OUR_USER"
	CodeFileNotFound         = "FILE_NOT_FOUND"
	CodeSizeMismatch         = "SIZE_MISMATCH"
	CodeSessionNotFound      = "SESSION_NOT_FOUND"
	CodeDirectoryUnavailable = "DIRECTORY_UNAVAILABLE"
	CodeTimeSkew             = "TIME_SKEW"
	CodeRegistrationClosed   = "REGISTRATION_CLOSED"
	CodeBadInvite            = "BAD_INVITE"
	CodeNotAccepted          = "NOT_ACCEPTED"
	CodeUserSuspended        = "USER_SUSPENDED"
	CodeQuotaExceeded        = "QUOTA_EXCEEDED"
	CodeBadWarrant           = "BAD_WARRANT"
	CodeWarrantRequired      = "WARRANT_REQUIRED"
	CodeExpired              = "EXPIRED"
	CodeVersionConflict      = "VERSION_CONFLICT"
	CodeRecordElsewhere      = "RECORD_ELSEWHERE"
	CodeUserDeleted          = "USER_DELETED"
	CodeNotYours             = "NOT_YOURS"
	CodeStorageFull          = "STORAGE_FULL"
	CodeBadUploadURL         = "BAD_UPLOAD_URL"
	CodeHostNotAllowed       = "HOST_NOT_ALLOWED"
	CodeStillListed          = "STILL_LISTED"
	CodeMovedAway            = "MOVED_AWAY"
)

// MayPass reports whether a block that RestoreHistory refused with code may be taken later, with nobody's help.
func MayPass(code string) bool {
	switch code {
	case CodeRateLimited, CodeDirectoryUnavailable, CodeTimeInFuture, CodeStorageFull, "UNAVAILABLE", "INTERNAL_ERROR":
		return true
	}
	return false
}

// CodeWaiting is the Error of an Undelivered block whose forward is still being tried.
const CodeWaiting = "WAITING"

// CodeUnreachable is the Error of an Undelivered block whose server never answered.
const CodeUnreachable = "UNREACHABLE"

// CodeRefused is the Error of an Undelivered block whose server gave a code that cannot be shown.
const CodeRefused = "REFUSED"
