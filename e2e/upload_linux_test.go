package e2e

import (
	"bytes"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/files"
)

// BenchmarkLargestUpload reports by how much the peak of a new server's resident memory
// exceeds what it had before it took the largest file and served it again.
func BenchmarkLargestUpload(b *testing.B) {
	m := startMeasured(b)
	web, before := probe.HTTPOf(m.Direct()), m.memory().VmRSS
	file := probe.NewFile(files.DefaultMaxSize)
	rig.Must(b, web.Upload(b.Context(), file))
	if served := got(web.Download(b.Context(), file.Hash))(b); !bytes.Equal(served.Body, file.Bytes) {
		b.Fatalf("%d other bytes came back", len(served.Body))
	}
	b.ReportMetric(float64(m.memory().VmHWM-before)/(1<<20), "MiB-grown")
}
