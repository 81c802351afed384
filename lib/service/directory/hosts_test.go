package directory_test

import (
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/service/directory"
)

func TestWhichHostsTheRulesAllow(t *testing.T) {
	for rules, want := range map[string]string{
		"":                          "",
		"B.Example.":                "b.example",
		"wss://b.example/ws":        "b.example",
		"b.example:8443, c.example": "b.example:8443 c.example",
		"*,!b.example":              "c.example",
		"!b.example:8443 *":         "b.example c.example",
	} {
		hosts, err := directory.ParseHosts([]string{rules}, "", "wss://a.example/ws")
		var allowed []string
		for _, host := range []string{"b.example", "b.example:8443", "c.example"} {
			if hosts.Check(host) == nil {
				allowed = append(allowed, host)
			}
		}
		if got := strings.Join(allowed, " "); err != nil || got != want || hosts.Own != "a.example" {
			t.Errorf("%q allows %q at %q, want %q; error %v", rules, got, hosts.Own, want, err)
		}
	}
	if _, err := directory.ParseHosts([]string{"*"}, "", ""); err == nil || !strings.Contains(err.Error(), "--address-host") {
		t.Errorf("with no address host: %v", err)
	}
	if _, err := directory.ParseHosts([]string{"*.example"}, "a.example", ""); err == nil {
		t.Error("a pattern was taken for a host")
	}
}
