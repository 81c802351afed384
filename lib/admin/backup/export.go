package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/envelope"
)

type exporter struct {
	admin.Data
	now     time.Time
	lines   *json.Encoder
	written map[envelope.Hash]bool
	summary Summary
}

// Export writes all that data holds, but nothing that is deleted or has expired by now. The server may be
// running: whatever it held throughout is in the export, and what changed meanwhile may be.
func Export(ctx context.Context, data admin.Data, w io.Writer, now time.Time) (Summary, error) {
	buffer, digest := bufio.NewWriter(w), sha256.New()
	e := &exporter{Data: data, now: now, lines: json.NewEncoder(io.MultiWriter(buffer, digest)), written: map[envelope.Hash]bool{}}
	e.summary.CreatedMs = now.UnixMilli()
	err := e.write("header", &header{Format: formatName, Version: formatVersion, CreatedMs: now.UnixMilli()})
	// Users come after records, so that no record is exported without its users.
	for _, part := range []func(context.Context) error{e.records, e.users, e.jobs, e.rows, e.identity} {
		if err == nil {
			err = part(ctx)
		}
	}
	if err == nil {
		err = e.write("end", &end{SHA256: hex.EncodeToString(digest.Sum(nil))})
	}
	if err != nil {
		return Summary{}, err
	}
	return e.summary, buffer.Flush()
}

func (e *exporter) write(kind string, content line) error {
	return e.lines.Encode(map[string]line{kind: content})
}
