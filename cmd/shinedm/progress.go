package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// minCounted keeps the count of an everyday backlog from flashing by.
const minCounted = 200

// progress draws one bar at a time, and only on a terminal.
type progress struct {
	mu   sync.Mutex
	bar  *progressbar.ProgressBar
	name string
}

func (p *progress) show(name string, done, total int64) {
	if total > 0 {
		p.draw(name, min(done, total), total)
	}
}

// count shows a backlog, whose length is not known.
func (p *progress) count(blocks int) {
	if blocks >= minCounted {
		p.draw("Fetching the history", int64(blocks), -1, progressbar.OptionShowCount(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
}

func (p *progress) draw(name string, done, total int64, more ...progressbar.Option) {
	if !isTerminal(os.Stderr) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || p.bar.IsFinished() || p.name != name {
		p.wipe()
		p.name, p.bar = name, progressbar.NewOptions64(total, append(more,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(fmt.Sprintf("%.24s", oneLine(name))),
			progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
		)...)
	}
	_ = p.bar.Set64(done)
}

// finish wipes a bar that has not reached its end.
func (p *progress) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wipe()
}

func (p *progress) wipe() {
	if p.bar != nil && !p.bar.IsFinished() {
		_ = p.bar.Clear()
	}
	p.bar = nil
}
