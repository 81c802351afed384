package check

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// forged returns m as signed by keys that are not its users'.
func forged(m probe.Message) probe.Message {
	m.From.Key, m.To.Key = probe.NewKey(), probe.NewKey()
	return m
}

func at(m probe.Message, timeMs uint64) probe.Message {
	m.TimeMs = timeMs
	return m
}

// everyOp returns a request for each way to submit m, or to delete it.
func everyOp(m probe.Message) []probe.Request {
	return []probe.Request{m.Pair(), outcoming(m), m.Alone(), m.Delete(5), m.Delete(6), m.Delete(7), m.Delete(8)}
}

func outcoming(m probe.Message) probe.Request { return op("ReceiveOutcomingMessage", m.Pair().Payload) }

var refusalCases = []Case{
	{Name: "a missing blob is BAD_FIELDS, and one that is not base64 is BAD_BASE64", Ours: true, run: func(t *trial) {
		for _, r := range everyOp(t.message(t.unknownUser(), t.unknownUser())) {
			for field := range r.Payload {
				t.step = field
				t.refused(t.anonymous(), r.With(object{field: nil}), 400, "BAD_FIELDS")
				t.refused(t.anonymous(), r.With(object{field: "not base64!"}), 400, "BAD_BASE64")
				t.refused(t.anonymous(), r.With(object{field: []int{1}}), 400, "BAD_REQUEST_FORMAT")
			}
		}
	}},
	{Name: "a block in the wrong op or field is BAD_MESSAGE_TYPE", Ours: true, run: func(t *trial) {
		m := t.message(t.unknownUser(), t.unknownUser())
		for _, place := range []struct {
			takes   []envelope.Type
			request func(block []byte) probe.Request
		}{
			{[]envelope.Type{1, 3}, func(block []byte) probe.Request { return pair(block, m.Outgoing()) }},
			{[]envelope.Type{2, 4}, func(block []byte) probe.Request { return pair(m.Incoming(), block) }},
			{[]envelope.Type{1, 3}, alone},
			{[]envelope.Type{5, 6}, deleteMessage},
			{[]envelope.Type{7, 8}, deleteConversation},
		} {
			for kind := envelope.Type(1); kind <= 8; kind++ {
				if !slices.Contains(place.takes, kind) {
					t.step = fmt.Sprintf("type %d in place of one of %v", kind, place.takes)
					t.refused(t.anonymous(), place.request(m.Block(kind)), 400, "BAD_MESSAGE_TYPE")
				}
			}
		}
	}},
	{Name: "copies that disagree are PAIR_MISMATCH", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		other := t.outsider(m.From, m.To)
		for field, change := range map[string]func(*probe.Message){
			"from":           func(m *probe.Message) { m.From = other },
			"to":             func(m *probe.Message) { m.To = other },
			"timeMs":         func(m *probe.Message) { m.TimeMs++ },
			"nonce":          func(m *probe.Message) { m.Nonce++ },
			"revisionTimeMs": func(m *probe.Message) { m.RevisionTimeMs++ },
			"kind":           func(m *probe.Message) { m.Receipt = true },
		} {
			t.step = "copies that differ in " + field
			t.refused(t.anonymous(), pair(m.Incoming(), with(m, change).Outgoing()), 400, "PAIR_MISMATCH")
		}
		t.step = ""
		t.stored(m.To)
	}},
	{Name: "an unknown sender or recipient is USER_NOT_FOUND", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		for _, r := range slices.Concat(everyOp(t.message(a, t.unknownUser())), everyOp(t.message(t.unknownUser(), a))) {
			t.refused(t.anonymous(), r, 404, "USER_NOT_FOUND")
		}
		t.stored(a)
	}},
	{Name: "a block that its signer did not sign is BAD_SIGNATURE, and changes nothing", Ours: true, run: func(t *trial) {
		m := t.message(t.privateCouple())
		t.apply(m.Pair())
		edit := m.Edit("not by its author")
		swapped := with(edit, func(m *probe.Message) { m.From.Key, m.To.Key = m.To.Key, m.From.Key })
		altered := edit.Incoming()
		altered[len(altered)-65] ^= 1
		for i, r := range slices.Concat(everyOp(forged(edit)), everyOp(swapped), []probe.Request{
			alone(altered), pair(edit.Incoming(), forged(edit).Outgoing()), pair(forged(edit).Incoming(), edit.Outgoing()),
			forged(m).Pair(), forged(t.receipt(m)).Pair(), forged(at(m, m.TimeMs+1)).Delete(7),
		}) {
			t.step = fmt.Sprint("forgery ", i+1)
			t.refused(t.anonymous(), r, 422, "BAD_SIGNATURE")
		}
		t.step = ""
		t.stored(m.To, m.Incoming())
		t.stored(m.From, m.Outgoing())
	}},
	{Name: "a time over 5 minutes ahead is TIME_IN_FUTURE, and the past has no limit", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		for field, set := range map[string]func(*probe.Message, uint64){
			"timeMs":          func(m *probe.Message, ms uint64) { m.TimeMs = ms },
			"revisionTimeMs":  func(m *probe.Message, ms uint64) { m.RevisionTimeMs = ms },
			"reencryptedAtMs": func(m *probe.Message, ms uint64) { m.ReencryptedAtMs = ms },
		} {
			t.step = field
			m := t.message(a, b)
			for _, ms := range []uint64{msFromNow(7 * time.Minute), math.MaxUint64} {
				set(&m, ms)
				requests := []probe.Request{m.Pair(), m.Alone()}
				if field != "timeMs" { // A tombstone's timeMs only names its message.
					requests = append(requests, m.Delete(5))
				}
				for _, r := range requests {
					t.refused(t.anonymous(), r, 422, "TIME_IN_FUTURE")
				}
			}
			set(&m, msFromNow(4*time.Minute))
			t.apply(m.Pair())
		}
		t.step = "the first millisecond of 1970"
		t.apply(at(t.message(a, b), 0).Pair())
	}},
	{Name: "a boundary may be only 30 seconds ahead", Ours: true, run: func(t *trial) {
		m := t.message(t.privateCouple())
		t.refused(t.anonymous(), at(m, msFromNow(2*time.Minute)).Delete(7), 422, "TIME_IN_FUTURE")
		t.refused(t.anonymous(), at(m, msFromNow(2*time.Minute)).Delete(8), 422, "TIME_IN_FUTURE")
		t.apply(m.Pair(), at(m, msFromNow(20*time.Second)).Delete(7))
	}},
	{Name: "a pair's refusals come in order, whichever copy is at fault", Ours: true, run: func(t *trial) {
		// Each step keeps the faults so far, and adds one that is looked for earlier.
		in := withFiles(t.message(t.couple()), probe.NewFile(1))
		out := in
		t.refused(t.anonymous(), pair(in.Incoming(), out.Outgoing()), 422, "FILE_NOT_FOUND")
		out.ReencryptedAtMs = msFromNow(time.Hour)
		t.refused(t.anonymous(), pair(in.Incoming(), out.Outgoing()), 422, "TIME_IN_FUTURE")
		in.ReencryptedAtMs, out = out.ReencryptedAtMs, forged(out)
		t.refused(t.anonymous(), pair(in.Incoming(), out.Outgoing()), 422, "BAD_SIGNATURE")
		in.To = t.unknownUser()
		in, out.To = forged(in), in.To
		t.refused(t.anonymous(), pair(in.Incoming(), out.Outgoing()), 404, "USER_NOT_FOUND")
		out.Nonce++
		t.refused(t.anonymous(), pair(in.Incoming(), out.Outgoing()), 400, "PAIR_MISMATCH")
		t.refused(t.anonymous(), pair(in.Incoming(), out.Incoming()), 400, "BAD_MESSAGE_TYPE")
		t.refused(t.anonymous(), pair(in.Outgoing(), []byte("no block")), 400, "BAD_BLOCK")
		worst := pair([]byte("no block"), nil)
		t.refused(t.anonymous(), worst.With(object{"outgoingBlobB64": "not base64!"}), 400, "BAD_BASE64")
		t.refused(t.anonymous(), worst.With(object{"outgoingBlobB64": nil}), 400, "BAD_FIELDS")
	}},
}
