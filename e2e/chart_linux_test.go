package e2e

import (
	"flag"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/bench"
)

var chartPath = flag.String("chart", "", "where BenchmarkLatencyUnderLoad draws its results, as SVG")

// drawChart plots delivery times, from 0.1 ms to 1 s on a log scale, against the rate that was reached.
func drawChart(b *testing.B, results []bench.Result) {
	const left, right, top, bottom = 70.0, 660.0, 40.0, 320.0
	maxRate := 1000 * math.Ceil(results[len(results)-1].PairsPerSecond/1000)
	x := func(rate float64) float64 { return left + (right-left)*rate/maxRate }
	y := func(ms float64) float64 { return bottom - (bottom-top)*(math.Log10(ms)+1)/4 }

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	label := func(x, y float64, anchor, text string) {
		add(`<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`, x, y, anchor, text)
	}
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 375" width="720" font-family="sans-serif" font-size="13">`)
	add(`<rect width="720" height="375" fill="white"/>`)
	label(left, 22, "start", "Time from a send to its delivery, over 64 connections")
	label((left+right)/2, bottom+42, "middle", "pairs a second")
	for _, ms := range []float64{0.1, 1, 10, 100, 1000} {
		add(`<path d="M%.0f %.0fH%.0f" stroke="#ddd"/>`, left, y(ms), right)
		label(left-8, y(ms)+4, "end", fmt.Sprint(ms, " ms"))
	}
	for rate := 0.0; rate <= maxRate; rate += 1000 {
		label(x(rate), bottom+20, "middle", fmt.Sprint(rate))
	}
	line := func(name, colour string, ms func(bench.Result) float64) {
		var points string
		for _, r := range results {
			points += fmt.Sprintf("%.0f,%.0f ", x(r.PairsPerSecond), y(ms(r)))
			add(`<circle cx="%.0f" cy="%.0f" r="3.5" fill="%s"/>`, x(r.PairsPerSecond), y(ms(r)), colour)
		}
		add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, points, colour)
		last := results[len(results)-1]
		label(x(last.PairsPerSecond)+10, y(ms(last))+4, "start", name)
	}
	line("p50", "#4c56d6", func(r bench.Result) float64 { return r.Delivery.P50Ms })
	line("p99", "#d9730d", func(r bench.Result) float64 { return r.Delivery.P99Ms })
	add(`</svg>`)
	rig.Must(b, os.WriteFile(*chartPath, []byte(svg.String()), 0o644))
}
