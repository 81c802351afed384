package units

import (
	"strings"
	"testing"
)

func TestARetentionIsWhatItSaysOrIsRefused(t *testing.T) {
	for typed, want := range map[string]string{
		"90d": "90 days", " 90 D ": "90 days", "2w": "14 days", "6mo": "186 days", "6 Months": "186 days", "1y": "366 days",
		"12h": "12 hours", "1h30m": "90 minutes", "1min": "1 minute", "2s": "2 seconds", "1500ms": "1.5s", "0": "0 days",
		"6M": "write 6min or 6mo", "6 m": "write 6min or 6mo", "6": "or 1y", "-1h": "or 1y", "1.5d": "or 1y", "300y": "or 1y",
		"99999999999999999999d": "or 1y", "": "or 1y", "soon": "or 1y",
	} {
		age, err := ParseRetention(typed)
		if err == nil && AgeInWords(age) != want || err != nil && !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q is %v, %v; want %q", typed, age, err, want)
		}
	}
}

func TestASizeIsWhatItSaysOrIsRefused(t *testing.T) {
	const refused = -1
	for typed, want := range map[string]int64{
		"0": 0, "5000000": 5_000_000, "5,000,000": 5_000_000, " 20 mib ": 20 << 20, "1.5GB": 1_500_000_000, "2G": 2_000_000_000,
		"1,5GB": refused, "1,500MB": refused, "": refused, "-1": refused, "10EiB": refused, "a lot": refused,
	} {
		if got, err := ParseSize(typed); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%q is %d, %v; want %d", typed, got, err, want)
		}
	}
}
