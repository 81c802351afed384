package main

import (
	"testing"
	"time"
)

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 5, 28, 20, 14, 0, 0, time.FixedZone("", 3*3600))
	for typed, want := range map[string]string{
		"2026-05-01":           "2026-04-30T21:00:00Z",
		" 2026-05-01 10:30 ":   "2026-05-01T07:30:00Z",
		"2026-05-01t10:30:05":  "2026-05-01T07:30:05Z",
		"2026-05-01T10:30:05Z": "2026-05-01T10:30:05Z",
		"90m":                  "2026-05-28T15:44:00Z",
		"2D":                   "2026-05-26T17:14:00Z",
	} {
		if got, err := parseSince(typed, now); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%q: got %v, %v, want %s", typed, got, err, want)
		}
	}
	for _, typed := range []string{"2", "-1h", "d", "2026-13-01", "28.05.2026"} {
		if got, err := parseSince(typed, now); err == nil {
			t.Errorf("%q: got %v", typed, got)
		}
	}
}
