package backup

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// filled returns a T with a random value in every field.
func filled[T any](t *testing.T) (value T) {
	random, fields := rand.New(rand.NewSource(1)), reflect.ValueOf(&value).Elem()
	for _, field := range fields.Fields() {
		for field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
			some, ok := quick.Value(field.Type(), random)
			if !ok {
				t.Fatalf("cannot make up a %s", field.Type())
			}
			field.Set(some)
		}
	}
	return value
}

func survives[T any, L interface{ stored() T }](t *testing.T, want T, toLine func(T) L) {
	t.Helper()
	var read L
	text, err := json.Marshal(toLine(want))
	if err != nil || json.Unmarshal(text, &read) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	got := reflect.ValueOf(read.stored())
	for field, value := range reflect.ValueOf(want).Fields() {
		if !reflect.DeepEqual(got.FieldByName(field.Name).Interface(), value.Interface()) {
			t.Errorf("an export loses %T.%s: add it to the line, or say in this test why it is left out", want, field.Name)
		}
	}
}

func TestNoStoredFieldIsLeftOutByAccident(t *testing.T) {
	u := filled[store.User](t)
	u.PreviousKeys = []store.PreviousKey{filled[store.PreviousKey](t)}
	u.Epoch = 0 // only the sessions of the present epoch are exported
	survives(t, u, userLine)

	s := filled[store.Session](t)
	s.ID = store.SessionID{Login: "bob", Slot: 3, Tag: "TAG"}
	s.Unsettled = nil // stamps mean nothing in another store
	s.Resends = 0     // only the acks since the last resend are exported
	s.Epoch = 0       // it becomes the user's in the importing store
	survives(t, s, sessionLine)
	survives(t, filled[store.ClosedSession](t), func(c store.ClosedSession) *closedSession { return closedLine("bob", c) })

	j := filled[store.Job](t)
	j.Key, j.DueMs = store.KeyOf(envelope.ID{From: "alice", To: "bob", TimeMs: 1}, envelope.MessageIncoming), store.Parked
	j.ID, j.Attempts = 0, 0              // the importing store starts these afresh
	j.Slots = 0                          // a push then goes to every device that has not acknowledged the message
	j.TriedMs = 0                        // a parked deletion is then tried at once
	j.From, j.Spared = 0, 0              // stamps mean nothing in another store
	j.Moved, j.FormerServers = false, "" // account jobs are not exported
	j.Host, j.After = "", ""             // nor are resends
	survives(t, j, jobLine)
}

func TestStepsRewriteEachLineInOrder(t *testing.T) {
	replace := func(before, after string) step {
		return func(_ string, content json.RawMessage) (json.RawMessage, error) {
			return []byte(strings.Replace(string(content), before, after, 1)), nil
		}
	}
	older := source{strings.NewReader(`{"user":{"nick":"bob"}}` + "\n"), []step{replace("nick", "name"), replace("name", "login")}}
	if got, err := older.readFrom(0).next(); err != nil || got.(*user).Login != "bob" {
		t.Errorf("read %+v, %v", got, err)
	}
}
