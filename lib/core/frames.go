package core

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"unicode/utf8"

	quickjson "github.com/go-json-experiment/json/v1" // reads as encoding/json does, four times as fast

	"github.com/shine-dm/shinedm/lib/wire"
)

// maxNesting is how deep a request's JSON may be. The protocol itself needs 4.
const maxNesting = 32

type request struct {
	Op string `json:"op"`
	// RequestID is echoed as it came.
	RequestID json.RawMessage `json:"requestId"`
	Payload   json.RawMessage `json:"payload"`
}

// knownOp is the op as logs and metrics may name it, never a stranger's text.
func (r request) knownOp() string {
	if ops[r.Op] == nil {
		return "unknown"
	}
	return r.Op
}

// parseRequest returns as much of the request as it could read even with a
// refusal, so that the reply can name it.
func parseRequest(raw []byte) (req request, err error) {
	raw = bytes.TrimSpace(raw)
	if len(raw) == 0 {
		return req, wire.Refuse(wire.CodeEmptyJSON, "the request is empty")
	}
	if raw[0] != '{' || !utf8.Valid(raw) {
		return req, wire.Refuse(wire.CodeBadJSON, "a request is one JSON object, in UTF-8")
	}
	err = decodePayload(raw, &req)
	if tooDeep(raw) {
		err = wire.Refuse(wire.CodeBadJSON, "the request is nested more than %d deep", maxNesting)
	}
	switch {
	case err != nil:
		return req, err
	case req.Op == "":
		return req, wire.Refuse(wire.CodeNoOp, "op is missing")
	case ops[req.Op] == nil:
		return req, wire.Refuse(wire.CodeUnknownOp, "this server has no such op")
	case len(req.Payload) == 0 || string(req.Payload) == "null":
		return req, wire.Refuse(wire.CodeNoPayload, "payload is missing; send {} if the op takes nothing")
	case req.Payload[0] != '{':
		return req, wire.Refuse(wire.CodeBadPayload, "payload must be an object")
	}
	return req, nil
}

// decodePayload's refusals never quote the input, which may hold a secret.
func decodePayload(raw []byte, into any) error {
	err := quickjson.Unmarshal(raw, into)
	if wrongType, ok := errors.AsType[*quickjson.UnmarshalTypeError](err); ok {
		return wire.Refuse(wire.CodeBadRequestFormat, "%s has the wrong type, or is out of range", wrongType.Field)
	}
	if err != nil {
		return wire.Refuse(wire.CodeBadJSON, "the request is not valid JSON")
	}
	return nil
}

func tooDeep(raw []byte) bool {
	if bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) <= maxNesting {
		return false
	}
	depth := 0
	for tokens := json.NewDecoder(bytes.NewReader(raw)); depth <= maxNesting; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return true
}

// frame is wire.Frame with a payload that is encoded in the same pass.
type frame struct {
	Op        string `json:"op"`
	RequestID any    `json:"requestId"`
	Status    int    `json:"status"`
	OK        bool   `json:"ok"`
	Event     bool   `json:"event,omitempty"`
	Error     string `json:"error,omitempty"`
	Message   string `json:"message,omitempty"`
	Payload   any    `json:"payload"`
}

func (f *frame) encode() []byte {
	encoded, _ := json.Marshal(f) // plain structs and JSON that was just parsed cannot fail
	return encoded
}

func encodeReply(req request, payload any, refusal *wire.Error) (status int, encoded []byte) {
	f := frame{Op: req.Op, RequestID: "", Status: http.StatusOK, OK: true, Payload: payload}
	if req.RequestID != nil {
		f.RequestID = req.RequestID
	}
	if refusal != nil {
		f.Status, f.OK, f.Error, f.Message, f.Payload = refusal.Status, false, refusal.Code, refusal.Message, refusal.Details
	}
	return f.Status, f.encode()
}

func encodeEvent(name string, payload any) []byte {
	return (&frame{Op: name, RequestID: rand.Text(), Status: http.StatusOK, OK: true, Event: true, Payload: payload}).encode()
}

// Refusal returns the reply to a request that was refused before it was read.
func Refusal(refusal *wire.Error) []byte {
	_, encoded := encodeReply(request{}, nil, refusal)
	return encoded
}
