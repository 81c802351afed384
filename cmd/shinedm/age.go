package main

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

const day = 24 * time.Hour

// age is a span of time that an operator types, such as 12h, 30d or 6mo.
type age time.Duration

// ageUnits are those that time.ParseDuration lacks. A month and a year are at their longest, so nothing is erased early.
var ageUnits = map[string]time.Duration{"min": time.Minute, "d": day, "w": 7 * day, "mo": 31 * day, "y": 366 * day}

var countAndUnit = regexp.MustCompile(`^(\d+)([A-Za-z]+)$`)

func (a *age) UnmarshalText(text []byte) error {
	clean := strings.Join(strings.Fields(string(text)), "")
	notAnAge := fmt.Errorf("%q is not an age such as 12h, 30d, 2w, 6mo or 1y", text)
	if match := countAndUnit.FindStringSubmatch(clean); match != nil {
		if match[2] == "M" {
			return minutesOrMonths(match[1], text)
		}
		if unit, known := ageUnits[strings.ToLower(match[2])]; known {
			count, err := strconv.ParseInt(match[1], 10, 64)
			if err != nil || count > math.MaxInt64/int64(unit) {
				return notAnAge
			}
			*a = age(time.Duration(count) * unit)
			return nil
		}
	}
	parsed, err := time.ParseDuration(strings.ToLower(clean))
	if err != nil || parsed < 0 {
		return notAnAge
	}
	*a = age(parsed)
	return nil
}

func minutesOrMonths(count string, text []byte) error {
	return fmt.Errorf("%q could mean minutes or months; write %smin or %[2]smo", text, count)
}

// inWords spells the age in the largest unit that it is a whole number of.
func (a age) inWords() string {
	span := time.Duration(a)
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if span%unit.length == 0 {
			return english.Plural(int(span/unit.length), unit.name, "")
		}
	}
	return span.String()
}

// retention is an age that takes no "m" in either letter case, since six minutes for six months would erase everything.
type retention struct{ age }

func (r *retention) UnmarshalText(text []byte) error {
	if match := countAndUnit.FindStringSubmatch(strings.Join(strings.Fields(string(text)), "")); match != nil && match[2] == "m" {
		return minutesOrMonths(match[1], text)
	}
	return r.age.UnmarshalText(text)
}
