package proxy

import (
	"net/http/httptest"
	"testing"
)

func TestWhatConflicts(t *testing.T) {
	const (
		a, b   = `{"pk": {"S": "c"}, "sk": {"S": "a"}}`, `{"pk": {"S": "c"}, "sk": {"S": "b"}}`
		checkA = `{"TransactItems": [{"ConditionCheck": {"Key": ` + a + `}}]}`
	)
	type call struct{ operation, request string }
	for _, c := range []struct {
		first, second call
		conflict      bool
	}{
		{call{"TransactWriteItems", checkA}, call{"TransactWriteItems", checkA}, true},
		{call{"TransactWriteItems", checkA}, call{"PutItem", `{"Item": ` + a + `}`}, true},
		{call{"TransactWriteItems", checkA}, call{"PutItem", `{"Item": ` + b + `}`}, false},
		{call{"TransactWriteItems", checkA}, call{"GetItem", `{"Key": ` + a + `}`}, false},
		{call{"UpdateItem", `{"Key": ` + a + `}`}, call{"UpdateItem", `{"Key": ` + a + `}`}, false},
		{call{"PutObject", ""}, call{"PutObject", ""}, true},
	} {
		u, r := underWay{held: map[string]bool{}}, httptest.NewRequest("PUT", "/files/a", nil)
		r.Header.Set("If-None-Match", "*")
		enter := func(c call) (func(), bool) {
			return u.enter(r, &Call{Service: DynamoDB, Operation: c.operation, Request: []byte(c.request)})
		}
		leave, _ := enter(c.first)
		if _, ok := enter(c.second); ok == c.conflict {
			t.Errorf("%v beside %v: admitted is %v", c.second, c.first, ok)
		}
		leave()
		if _, ok := enter(c.second); !ok {
			t.Errorf("%v conflicts with %v, which has ended", c.second, c.first)
		}
	}
}
