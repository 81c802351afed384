package check

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	format10     = "SHiNE_DM\x01\x00"
	format11     = "SHiNE_DM\x01\x01"
	formatLegacy = "SHiNE_dm2"
	maxBody      = 16384
)

// layOut writes and signs a block straight from the protocol's table. Unlike
// package envelope it enforces no rule, so it can write a malformed one.
func layOut(prefix string, kind uint16, m probe.Message) []byte {
	be := binary.BigEndian
	b := []byte(prefix)
	for _, login := range []string{m.To.Login, m.From.Login} {
		b = append(append(b, byte(len(login))), login...)
	}
	b = be.AppendUint16(be.AppendUint32(be.AppendUint64(b, m.TimeMs), m.Nonce), kind)
	if prefix == formatLegacy {
		b = be.AppendUint16(b, uint16(len(m.Body)))
	} else {
		b = be.AppendUint64(b, m.RevisionTimeMs)
		if prefix != format10 {
			b = be.AppendUint64(b, m.ReencryptedAtMs)
		}
		b = append(b, byte(len(m.Files)))
		for _, f := range m.Files {
			b = be.AppendUint64(append(b, f.Hash[:]...), f.Size)
		}
		b = be.AppendUint32(b, uint32(len(m.Body)))
	}
	b = append(b, m.Body...)
	return append(b, m.From.Key.Sign(b)...)
}

func pair(incoming, outgoing []byte) probe.Request {
	return op("SendMessagePair", object{"incomingBlobB64": probe.Base64(incoming), "outgoingBlobB64": probe.Base64(outgoing)})
}

func alone(block []byte) probe.Request {
	return op("ReceiveIncomingMessage", object{"incomingBlobB64": probe.Base64(block)})
}

func deleteMessage(block []byte) probe.Request {
	return op("DeleteMessage", object{"blobB64": probe.Base64(block)})
}

func deleteConversation(block []byte) probe.Request {
	return op("DeleteConversation", object{"blobB64": probe.Base64(block)})
}

// with returns a changed copy of m.
func with(m probe.Message, change func(*probe.Message)) probe.Message {
	change(&m)
	return m
}

func withBody(m probe.Message, body string) probe.Message {
	m.Body = body
	return m
}

func withFiles(m probe.Message, files ...probe.File) probe.Message {
	m.Files = files
	return m
}

// carries requires a pair in this layout, sent by its author, to reach both users byte for byte.
func (t *trial) carries(prefix string, incomingType uint16, m probe.Message) {
	sender, recipient := t.logIn(m.From), t.logIn(m.To)
	otherDevice := t.logIn(m.From)
	incoming, outgoing := layOut(prefix, incomingType, m), layOut(prefix, incomingType+1, m)
	t.expect(t.ok(sender, pair(incoming, outgoing)), object{
		"baseKey": m.BaseKey(), "incomingKey": m.Key(envelope.Type(incomingType)), "outgoingKey": m.Key(envelope.Type(incomingType + 1)),
	})
	t.arrives(recipient, incoming)
	t.arrives(otherDevice, outgoing)
}

var blockCases = []Case{
	{Name: "a message in format 1.0 reaches both users", run: func(t *trial) {
		t.carries(format10, 1, t.message(t.couple()))
	}},
	{Name: "a legacy receipt reaches both users", run: func(t *trial) {
		t.carries(formatLegacy, 3, t.message(t.couple()))
	}},
	{Name: "a message and a receipt in format 1.1 reach both users", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		m.Version = envelope.Version{RevisionTimeMs: m.TimeMs + 1, ReencryptedAtMs: m.TimeMs + 2}
		t.carries(format11, 1, m)
		t.carries(format11, 3, t.receipt(m))
	}},
	{Name: "a body of 16,384 bytes goes by the socket and by /rpc", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		bob := t.listen(b)
		for _, way := range []caller{t.anonymous(), t.http} {
			m := withBody(t.message(a, b), strings.Repeat("\xfe", maxBody))
			t.expect(t.ok(way, m.Pair()), object{"outcome": "applied"})
			t.arrives(bob, m.Incoming())
		}
	}},
	{Name: "base64 needs no padding", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		for _, body := range []string{"1", "12", "123"} {
			r := withBody(t.message(a, b), body).Alone()
			t.apply(r.With(object{"incomingBlobB64": strings.TrimRight(r.Payload.Text("incomingBlobB64"), "=")}))
		}
	}},
	{Name: "format 1.0's empty revision is an ordinary revision, and not final", Ours: true, run: func(t *trial) {
		m := t.oldMessage(t.couple())
		emptied := m.Edit("")
		t.apply(m.Pair(), emptied.Pair())
		t.stored(m.To, emptied.Incoming())
		t.apply(emptied.Edit("back again").Pair())
	}},
	{Name: "a block against the format is BAD_BLOCK, and the message names the field", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		good, empty, file := layOut(format11, 1, m), withBody(m, ""), probe.NewFile(1)
		to := func(login string) []byte {
			return layOut(format11, 1, with(m, func(m *probe.Message) { m.To.Login = login }))
		}
		for _, bad := range []struct {
			what, field string
			request     probe.Request
		}{
			{"another prefix", "prefix", alone(layOut("SHiNE_XX\x01\x01", 1, m))},
			{"format 1.3", "version", alone(layOut("SHiNE_DM\x01\x03", 1, m))},
			{"an empty login", "toLogin", alone(to(""))},
			{"a login of 61", "toLogin", alone(to(strings.Repeat("a", 61)))},
			{"a login with a bar", "fromLogin", alone(layOut(format11, 1, with(m, func(m *probe.Message) { m.From.Login = "a|b" })))},
			{"type 0", "type", alone(layOut(format11, 0, m))},
			{"type 9", "type", alone(layOut(format11, 9, m))},
			{"a receipt in format 1.0", "type", alone(layOut(format10, 3, m))},
			{"a message in the legacy format", "type", alone(layOut(formatLegacy, 1, m))},
			{"a tombstone in format 1.0", "type", deleteMessage(layOut(format10, 5, empty))},
			{"13 attachments", "attachment", alone(layOut(format11, 1, withFiles(m, slices.Repeat([]probe.File{file}, 13)...)))},
			{"a receipt with an attachment", "attachment", alone(layOut(format11, 3, withFiles(m, file)))},
			{"a tombstone with an attachment", "attachment", deleteMessage(layOut(format11, 5, withFiles(empty, file)))},
			{"a body of 16,385", "body", alone(layOut(format11, 1, withBody(m, strings.Repeat("x", maxBody+1))))},
			{"an empty original in format 1.0", "body", alone(layOut(format10, 1, empty))},
			{"an empty revision in format 1.1", "body", alone(layOut(format11, 1, m.Edit("")))},
			{"an empty receipt", "body", alone(layOut(formatLegacy, 3, empty))},
			{"a tombstone with a body", "body", deleteMessage(layOut(format11, 5, m))},
			{"a boundary with a body", "body", deleteConversation(layOut(format11, 7, with(m, func(m *probe.Message) { m.TimeMs = 1 })))},
			{"a block cut in its body", "body", alone(good[:len(good)-65])},
			{"a block cut in its signature", "signature", alone(good[:len(good)-1])},
			{"a byte after the signature", "signature", alone(append(slices.Clone(good), 0))},
		} {
			t.step = bad.what
			message := t.refused(t.anonymous(), bad.request, 400, "BAD_BLOCK").Whole.Text("message")
			t.require(strings.Contains(message, bad.field), "the message %.200q does not name %s", message, bad.field)
		}
		t.step = ""
		t.stored(m.To)
	}},
}
