package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// parseSince reads a local date or time, an RFC 3339 time, or an age such as 90m or 2d.
func parseSince(typed string, now time.Time) (time.Time, error) {
	text := strings.TrimSpace(typed)
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	text = strings.ToLower(text)
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf(`--since takes a date, a time or an age, such as 2026-05-28, "2026-05-28 20:14", 90m or 2d, and not %.40q`, typed)
}
