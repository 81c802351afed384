// Package probe is a raw client for tests and tools. It keeps no state, retries
// nothing and encrypts nothing, and it spells the protocol's names itself, so
// what it sees is what a server really sent. People use package client.
package probe

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
)

// Object is a JSON object. Its getters match names exactly, and return the zero
// value for a field that is missing or of another type.
type Object map[string]any

// ParseObject reads a JSON object, keeping numbers exact.
func ParseObject(text []byte) (Object, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var o Object
	if err := decoder.Decode(&o); err != nil || o == nil {
		return nil, fmt.Errorf("%.100q is not a JSON object", text)
	}
	return o, nil
}

// Text returns a string field.
func (o Object) Text(name string) string {
	text, _ := o[name].(string)
	return text
}

// Number returns a field that is a whole number, zero or more.
func (o Object) Number(name string) uint64 {
	number, _ := o[name].(json.Number)
	n, _ := strconv.ParseUint(string(number), 10, 64)
	return n
}

// Bool returns a boolean field.
func (o Object) Bool(name string) bool { return o[name] == true }

// Bytes returns a field in standard base64.
func (o Object) Bytes(name string) []byte {
	raw, _ := base64.StdEncoding.DecodeString(o.Text(name))
	return raw
}

// Object returns a field that is an object.
func (o Object) Object(name string) Object {
	inner, _ := o[name].(map[string]any)
	return inner
}

// Objects returns a field that is a list of objects.
func (o Object) Objects(name string) []Object {
	list, _ := o[name].([]any)
	objects := make([]Object, len(list))
	for i, item := range list {
		objects[i], _ = item.(map[string]any)
	}
	return objects
}

// Base64 spells a binary field.
func Base64(raw []byte) string { return base64.StdEncoding.EncodeToString(raw) }

// Request is an op with its payload.
type Request struct {
	Op      string
	Payload Object
}

// Encode returns the request's text.
func (r Request) Encode(requestID string) ([]byte, error) {
	if r.Payload == nil {
		r.Payload = Object{}
	}
	return json.Marshal(Object{"op": r.Op, "requestId": requestID, "payload": r.Payload})
}

// Frame is a reply or an event.
type Frame struct {
	Op      string
	Status  int
	Code    string // the "error" field
	Payload Object
	// Whole is every field of the frame.
	Whole Object
	// Order counts the frames of its connection, from 1.
	Order int
}

// ParseFrame reads what a server sent.
func ParseFrame(text []byte) (Frame, error) {
	o, err := ParseObject(text)
	return Frame{
		Op: o.Text("op"), Status: int(o.Number("status")), Code: o.Text("error"),
		Payload: o.Object("payload"), Whole: o,
	}, err
}

// Err returns a *Refusal unless the frame's status is 200.
func (f Frame) Err() error {
	if f.Status == 200 {
		return nil
	}
	return &Refusal{f}
}

// Refusal is a reply other than 200.
type Refusal struct{ Frame }

func (r *Refusal) Error() string {
	return fmt.Sprintf("%.40q was refused with %d %.40q: %.200q", r.Op, r.Status, r.Code, r.Whole.Text("message"))
}
