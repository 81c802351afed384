package wire

import (
	"cmp"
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
	// RetryAfterMs, on a 429 or a block's TIME_IN_FUTURE, is how long to wait before the next try.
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

// Refuse returns the refusal that has one of this package's codes, with a formatted message.
// A code that is not in the table is the server's own fault, and so gets status 500.
func Refuse(code, format string, args ...any) *Error {
	status := cmp.Or(statuses[code], http.StatusInternalServerError)
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// RateLimited returns a refusal with status 429, which asks the caller to try again after wait.
func RateLimited(wait time.Duration, format string, args ...any) *Error {
	refusal := Refuse(CodeRateLimited, format, args...)
	refusal.RetryAfterMs = max(wait.Milliseconds(), 0) + 1 // Rounding up keeps the next try from coming too early.
	return refusal
}

// Missing returns the refusal of a payload that lacks a field.
func Missing(field string) *Error { return Refuse(CodeBadFields, "%s is missing", field) }

func (e *Error) Error() string { return fmt.Sprintf("%s (%d %s)", e.Message, e.Status, e.Code) }

// Retryable reports whether the same request may succeed later.
func (e *Error) Retryable() bool {
	return e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests || e.Status >= 500 || e.Code == CodeTimeInFuture
}
