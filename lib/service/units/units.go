// Package units reads sizes and ages as people write them, for flags, variables and the template's parameters alike.
// What could mean two things is refused, with the choices.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Day is the length of the unit "d".
const Day = 24 * time.Hour

// ageUnits are those that time.ParseDuration lacks. A month and a year are at their longest, so nothing is erased early.
var ageUnits = map[string]time.Duration{
	"min": time.Minute, "minute": time.Minute, "hour": time.Hour, "d": Day, "day": Day, "w": 7 * Day, "week": 7 * Day,
	"mo": 31 * Day, "month": 31 * Day, "y": 366 * Day, "year": 366 * Day,
}

var countAndUnit = regexp.MustCompile(`^(\d+)([A-Za-z]+)$`)

func withoutSpaces(text string) string { return strings.Join(strings.Fields(text), "") }

// ParseAge reads a span of time such as 90m, 12h, 30d, 2w, 6mo or "1 year".
func ParseAge(text string) (time.Duration, error) {
	clean, notAnAge := withoutSpaces(text), fmt.Errorf("%.40q is not an age such as 12h, 30d, 2w, 6mo or 1y", text)
	if match := countAndUnit.FindStringSubmatch(clean); match != nil {
		if match[2] == "M" {
			return 0, minutesOrMonths(text, match[1])
		}
		if unit, known := ageUnits[strings.TrimSuffix(strings.ToLower(match[2]), "s")]; known {
			count, err := strconv.ParseInt(match[1], 10, 64)
			if err != nil || count > math.MaxInt64/int64(unit) {
				return 0, notAnAge
			}
			return time.Duration(count) * unit, nil
		}
	}
	age, err := time.ParseDuration(strings.ToLower(clean))
	if err != nil || age < 0 {
		return 0, notAnAge
	}
	return age, nil
}

// ParseRetention is ParseAge that refuses "6m" as well, since six minutes for six months would erase everything.
func ParseRetention(text string) (time.Duration, error) {
	if match := countAndUnit.FindStringSubmatch(withoutSpaces(text)); match != nil && match[2] == "m" {
		return 0, minutesOrMonths(text, match[1])
	}
	return ParseAge(text)
}

func minutesOrMonths(text, count string) error {
	return fmt.Errorf("%.40q could mean minutes or months; write %.20smin or %.20[2]smo", text, count)
}

// AgeInWords spells an age in the largest unit that it is a whole number of.
func AgeInWords(age time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{Day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if age%unit.length == 0 {
			return english.Plural(int(age/unit.length), unit.name, "")
		}
	}
	return age.String()
}

// groupedBytes is a number of bytes with commas between its thousands.
var groupedBytes = regexp.MustCompile(`^\d{1,3}(,\d{3})+$`)

// ParseSize reads a number of bytes such as 5000000, 20MiB or "1.5 GB".
func ParseSize(text string) (int64, error) {
	clean := withoutSpaces(text)
	if strings.Contains(clean, ",") && !groupedBytes.MatchString(clean) {
		return 0, fmt.Errorf("the comma in %.40q could mean two things; write %.40s or %.40s",
			text, strings.Replace(clean, ",", ".", 1), strings.ReplaceAll(clean, ",", ""))
	}
	size, err := humanize.ParseBytes(clean)
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%.40q is not a size such as 5000000 or 20MiB", text)
	}
	return int64(size), nil
}
