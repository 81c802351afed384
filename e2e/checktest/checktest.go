// Package checktest runs the black-box suite from a Go test.
package checktest

import (
	"errors"
	"testing"

	"github.com/shine-dm/shinedm/lib/check"
)

// Run checks the server at a WebSocket URL, whose registration must be open, and reports
// each case as a subtest. It takes just over a minute, or leaves out the slow cases under -short.
func Run(t *testing.T, url string) {
	t.Helper()
	cases := check.Cases
	if testing.Short() {
		cases = check.Quick()
	}
	var results []check.Result
	if err := check.Run(t.Context(), url, "", cases, func(r check.Result) { results = append(results, r) }); err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		t.Run(r.Topic+"/"+r.Name, func(t *testing.T) {
			t.Logf("took %v", r.Took)
			if errors.Is(r.Err, check.ErrNotOffered) {
				t.Skip(r.Err)
			} else if r.Err != nil {
				t.Error(r.Err)
			}
		})
	}
}
