package main

import (
	"os"
	"runtime/debug"
)

// tuneCollector lets garbage grow to 16 MiB and 40% of the live heap, unless GOGC is set. Go's own rule of 100% collects
// a busy server's small heap too often, and doubles the memory of many idle connections. The caller must keep the
// result alive: it makes the heap look larger, and takes no memory because it is never touched.
func tuneCollector() (ballast []byte) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	debug.SetGCPercent(40)
	return make([]byte, 40<<20)
}
