package proxy

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"
)

// underWay knows what the calls in flight hold. The emulator runs one call at a time, so it never
// finds a conflict. On AWS a write fails if a transaction has its item, even only to check
// it, and a conditional PUT fails if another has its object.
type underWay struct {
	mu   sync.Mutex
	held map[string]bool
}

// enter returns false if a call conflicts. Otherwise leave must follow the call.
func (u *underWay) enter(r *http.Request, c *Call) (leave func(), ok bool) {
	names, holds := touched(r, c)
	u.mu.Lock()
	defer u.mu.Unlock()
	if slices.ContainsFunc(names, func(name string) bool { return u.held[name] }) {
		return nil, false
	}
	if !holds {
		return func() {}, true
	}
	for _, name := range names {
		u.held[name] = true
	}
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		for _, name := range names {
			delete(u.held, name)
		}
	}, true
}

// touched names what a call writes or checks, and says whether it keeps others from that meanwhile.
func touched(r *http.Request, c *Call) (names []string, holds bool) {
	if c.Operation == "PutObject" && r.Header.Get("If-None-Match") != "" {
		return []string{r.URL.Path}, true
	}
	if !c.Writes() {
		return nil, false
	}
	type write struct {
		Item, Key struct{ PK, SK struct{ S string } }
	}
	var input struct {
		write
		TransactItems []map[string]write
	}
	_ = json.Unmarshal(c.Request, &input) // describe has parsed it
	writes := []write{input.write}
	for _, part := range input.TransactItems {
		writes = slices.AppendSeq(writes, maps.Values(part))
	}
	for _, w := range writes {
		if pk := w.Item.PK.S + w.Key.PK.S; pk != "" {
			names = append(names, pk+"\x00"+w.Item.SK.S+w.Key.SK.S)
		}
	}
	return names, input.TransactItems != nil
}
