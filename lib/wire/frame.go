// Package wire holds what both ends of a connection agree on: the JSON frames,
// each op's payload, the refusals, and the spelling of keys and server addresses.
package wire

import (
	"encoding/json"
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
	refusal := &Error{Status: f.Status, Code: f.Error, Message: f.Message}
	_ = json.Unmarshal(f.Payload, &refusal.Details) // The refusal stands even if its details cannot be read.
	return refusal
}
