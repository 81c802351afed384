package main

import "testing"

func TestARetentionIsWhatItSaysOrIsRefused(t *testing.T) {
	for typed, want := range map[string]string{
		"90d": "90 days", " 90 D ": "90 days", "2w": "14 days", "6mo": "186 days", "6MO": "186 days", "1y": "366 days",
		"12h": "12 hours", "1h30m": "90 minutes", "1min": "1 minute", "1500ms": "1.5s", "0": "0 days",
		"6M": "", "6m": "", "6 m": "", "6": "", "-1h": "", "1.5d": "", "300y": "", "99999999999999999999d": "", "": "", "soon": "",
	} {
		var r retention
		got := ""
		if err := r.UnmarshalText([]byte(typed)); err == nil {
			got = r.inWords()
		}
		if got != want {
			t.Errorf("%q is %q, want %q", typed, got, want)
		}
	}
}
