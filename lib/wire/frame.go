// Package wire holds what both ends of a connection agree on: the JSON frames,
// each op's payload, the refusals, and the spelling of keys and server addresses.
package wire

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Size limits, in bytes.
const (
	// MaxRequestSize is the most that a server reads as one request.
	MaxRequestSize = 128 << 10
	// MaxFrameSize keeps a WebSocket frame under API Gateway's 32 KB.
	MaxFrameSize = 30_000
)

// Request is what a client sends.
type Request struct {
	Op        string `json:"op"`
	RequestID string `json:"requestId"`
	Payload   any    `json:"payload"`
}

// Frame is what a server sends: a reply, or an event.
type Frame struct {
	Op        string          `json:"op"`
	RequestID string          `json:"requestId"`
	Status    int             `json:"status"`
	OK        bool            `json:"ok"`
	Event     bool            `json:"event,omitempty"`
	Error     string          `json:"error,omitempty"`
	Message   string          `json:"message,omitempty"`
	Payload   json.RawMessage `json:"payload"`
}

// Err returns the frame's refusal as an *Error, or nil if it is a success.
func (f *Frame) Err() error {
	if f.Status == http.StatusOK {
		return nil
	}
	return &Error{Status: f.Status, Code: f.Error, Message: f.Message}
}

// Error is a refusal. Its Message is for people, and from a stranger's server it is a stranger's text.
type Error struct {
	Status  int
	Code    string
	Message string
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
)
