package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/units"
)

// parseSince reads a local date or time, an RFC 3339 time, or an age such as 90m or 2d.
func parseSince(typed string, now time.Time) (time.Time, error) {
	text := strings.TrimSpace(typed)
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	if age, err := units.ParseAge(text); err == nil {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf(`--since takes a date, a time or an age, such as 2026-05-28, "2026-05-28 20:14", 90m or 2d, and not %.40q`, typed)
}
