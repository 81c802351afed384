package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

const dataLineSize = 48 << 10

type exporter struct {
	admin.Data
	lines   *json.Encoder
	written map[envelope.Hash]bool
	summary Summary
}

// Export writes all that data holds, but nothing that is deleted. The server may be
// running: whatever it held throughout is in the export, and what changed meanwhile may be.
func Export(ctx context.Context, data admin.Data, w io.Writer, now time.Time) (Summary, error) {
	buffer, digest := bufio.NewWriter(w), sha256.New()
	e := &exporter{Data: data, lines: json.NewEncoder(io.MultiWriter(buffer, digest)), written: map[envelope.Hash]bool{}}
	err := e.lines.Encode(line{Header: &header{Format: formatName, Version: formatVersion, CreatedMs: now.UnixMilli()}})
	// Users come after records, so that no record is exported without its users.
	for _, step := range []func(context.Context) error{e.records, e.users, e.jobs} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err == nil {
		err = e.lines.Encode(line{End: &end{SHA256: hex.EncodeToString(digest.Sum(nil))}})
	}
	if err != nil {
		return Summary{}, err
	}
	return e.summary, buffer.Flush()
}

func (e *exporter) records(ctx context.Context) error {
	return e.EachCurrent(ctx, func(_ store.Key, r store.Record) error {
		var out record
		if r.Deletion != nil {
			r.Incoming, r.Outgoing = nil, nil // only a damaged record has them
		}
		for _, block := range []*envelope.Signed{r.Incoming, r.Outgoing, r.Deletion} {
			if block == nil {
				continue
			}
			out.Blocks = append(out.Blocks, block.Raw)
			for _, a := range block.Attachments {
				if err := e.file(ctx, a); err != nil {
					return fmt.Errorf("exporting file %s: %w", a.Hash, err)
				}
			}
		}
		e.summary.Records++
		return e.lines.Encode(line{Record: &out})
	})
}

// file goes on past a file that is lost: that must not cost the backup of everything else.
func (e *exporter) file(ctx context.Context, a envelope.Attachment) error {
	if e.written[a.Hash] {
		return nil
	}
	e.written[a.Hash] = true
	if err := e.lines.Encode(line{File: &file{Hash: a.Hash, Size: int64(a.Size)}}); err != nil {
		return err
	}
	body, err := e.Blobs.Open(ctx, a.Hash)
	if err == nil {
		defer body.Close()
		err = files.CopyChecked(dataLines{e.lines}, body, a.Hash, int64(a.Size))
	}
	if admin.IsLost(err) {
		e.summary.LostFiles++
		return nil
	}
	e.summary.Files++
	return err
}

type dataLines struct{ lines *json.Encoder }

func (d dataLines) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, dataLineSize) {
		if err := d.lines.Encode(line{Data: chunk}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (e *exporter) users(ctx context.Context) error {
	return e.Store.EachUser(ctx, func(user store.User) error {
		e.summary.Users++
		sessions, err := e.Store.Sessions(ctx, strings.ToLower(user.Login))
		if err := errors.Join(err, e.lines.Encode(line{User: &user})); err != nil {
			return err
		}
		for _, session := range sessions {
			e.summary.Sessions++
			session.Unsettled = nil // stamps of this store
			if err := e.lines.Encode(line{Session: &session}); err != nil {
				return err
			}
			err := e.EachMailboxPage(ctx, session.ID, func(page []store.Entry) error { return e.acks(ctx, session.ID, page) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *exporter) acks(ctx context.Context, session store.SessionID, page []store.Entry) error {
	page = slices.DeleteFunc(page, func(entry store.Entry) bool { return !entry.Acked })
	if len(page) == 0 {
		return nil
	}
	keys := make([]store.Key, len(page))
	for i, entry := range page {
		keys[i] = entry.Key
	}
	records, err := store.Current(ctx, e.Store, keys)
	if err != nil {
		return err
	}
	out := acks{Session: session}
	for i, r := range records {
		for _, d := range r.Deliveries(keys[i]) {
			if d.Login == session.Login && d.Stamp == page[i].Stamp { // or it was replaced since
				out.Blocks = append(out.Blocks, ackOf(d.Block))
			}
		}
	}
	if len(out.Blocks) == 0 {
		return nil
	}
	e.summary.Acks += len(out.Blocks)
	return e.lines.Encode(line{Acks: &out})
}

func (e *exporter) jobs(ctx context.Context) error {
	return e.EachJob(ctx, exported, func(j store.Job) error {
		e.summary.Jobs++
		return e.lines.Encode(line{Job: &job{
			Lane: j.Lane, Key: j.Key, Pair: j.Pair, CreatedMs: j.CreatedMs, Parked: j.DueMs == store.Parked, LastError: j.LastError,
		}})
	})
}
