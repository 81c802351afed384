package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// Restored reports what one server was given.
type Restored struct {
	Server string
	// Messages counts those that the server now has, whether or not it had them before.
	Messages int
	// Left are the messages and deletions that it does not have. They stay on this device.
	Left []LeftBehind
}

// LeftBehind is a block that a server could not be given.
type LeftBehind struct {
	// ID is that of the Message that the block is, or deletes.
	ID string
	// Code is that of the refusal. FILE_NOT_FOUND means that no server has one of the message's files any more.
	Code     string
	Deletion bool
}

// ShortID returns what Message.ShortID does.
func (b LeftBehind) ShortID() string { return shortID(b.ID) }

// Restore gives this device's history, its files and the block list to each access server, for one that has lost
// data. Deletions go first, so nothing that the device or the server knows to be deleted comes back. It is safe to repeat.
func (c *Client) Restore(ctx context.Context) ([]Restored, error) {
	// Logging in brings the list of access servers up to date.
	err := c.withSession(ctx, func(cn *conn, _ session) error { return cn.needs(wire.FeatureUserUpdates, "take a history") })
	if err != nil {
		return nil, err
	}
	if err := c.update(ctx, (*ledger).oweRestore); err != nil {
		return nil, err
	}
	return c.restoreOwed(ctx)
}

// restoreOwed restores each access server that the store says is owed it.
func (c *Client) restoreOwed(ctx context.Context) (reports []Restored, err error) {
	listed, err := c.AccessServers(ctx)
	if err != nil {
		return nil, err
	}
	var owed, former []string
	if err := c.view(ctx, func(l *ledger) { owed, former = l.under(inRestores, ""), l.under(inFormer, "") }); err != nil {
		return nil, err
	}
	for _, server := range owed {
		var failure error
		if len(listed) == 0 || wire.Lists(listed, server) {
			job := &restorer{Client: c, sources: without(distinctServers(former, listed), []string{server})}
			if failure = job.run(ctx, server); failure == nil {
				reports = append(reports, job.report)
			}
		}
		if failure == nil {
			failure = c.update(ctx, func(l *ledger) { l.delete(inRestores + server) })
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("restoring the history to %s: %w", server, failure))
		}
	}
	return reports, err
}

// restorer gives the history to one server.
type restorer struct {
	*Client
	cn *conn
	// sources are the servers that may have files, and httpURLs says where those that answered serve them.
	sources  []string
	httpURLs []string
	report   Restored
}

func (r *restorer) run(ctx context.Context, server string) error {
	// The server may know of deletions that this device does not.
	if err := r.syncFrom(ctx, server); err != nil {
		return err
	}
	for _, source := range r.sources {
		if cn, err := r.dial(ctx, source, nil); err == nil {
			r.httpURLs = append(r.httpURLs, cn.httpURL())
			cn.close()
		}
	}
	var total int
	err := r.view(ctx, func(l *ledger) {
		for _, section := range []string{inBoundaries, inDeleted, inMessages, inReceipts} {
			total += len(l.under(section, ""))
		}
	})
	if err != nil {
		return err
	}
	return r.withSessionAt(ctx, server, func(cn *conn, s session) error {
		if err := cn.needs(wire.FeatureUserUpdates, "take a history"); err != nil {
			return err
		}
		if err := r.restoreBlocked(ctx, cn, s); err != nil {
			return err
		}
		r.cn, r.report = cn, Restored{Server: server}
		done := 0
		return r.eachBlock(ctx, func(blocks []*envelope.Signed) error {
			for len(blocks) > 0 {
				n := fitInFrame(blocks)
				if err := r.give(ctx, blocks[:n]); err != nil {
					return err
				}
				blocks, done = blocks[n:], done+n
				r.options.Progress(server, int64(done), int64(max(done, total)))
			}
			return nil
		})
	})
}

// fitInFrame returns how many of the first blocks one request can hold. It is at least one.
func fitInFrame(blocks []*envelope.Signed) int {
	size := 0
	for i, b := range blocks {
		if size += base64.StdEncoding.EncodedLen(len(b.Raw)) + len(`"",`); size > maxFramePayload {
			return max(i, 1)
		}
	}
	return len(blocks)
}

// give hands over blocks, then the files that the server lacks, and then the blocks that needed them.
// A reply names only so many files, so it may take several rounds.
func (r *restorer) give(ctx context.Context, blocks []*envelope.Signed) error {
	lost := map[envelope.Attachment]bool{}
	for idleRounds := 0; len(blocks) > 0; idleRounds++ {
		reply, err := r.submit(ctx, blocks)
		if err != nil {
			return err
		}
		for _, target := range reply.Uploads {
			file := listedAs(target.Hash, blocks)
			switch err := r.carry(ctx, target.UploadTarget, file); {
			case worthRetrying(err) || ctx.Err() != nil:
				return cmp.Or(ctx.Err(), err)
			case refusedWith(err, wire.CodeBadUploadURL): // It has expired, and the next round brings a new one.
			case err != nil:
				lost[file] = true
				if !errors.Is(err, ErrNotFound) {
					r.options.Warn(fmt.Errorf("%s did not take a file: %w", r.cn.server, err))
				}
			}
		}
		var again []*envelope.Signed
		for i, b := range blocks {
			hopeless := idleRounds == maxRounds || slices.ContainsFunc(b.Attachments, func(file envelope.Attachment) bool { return lost[file] })
			if reply.Outcomes[i] == wire.CodeFileNotFound && !hopeless {
				again = append(again, b)
			} else {
				r.count(b, reply.Outcomes[i])
			}
		}
		if len(again) < len(blocks) {
			idleRounds = 0
		}
		blocks = again
	}
	return nil
}

// listedAs returns the file with that hash that one of blocks lists, or the zero Attachment.
func listedAs(hash string, blocks []*envelope.Signed) envelope.Attachment {
	for _, b := range blocks {
		for _, file := range b.Attachments {
			if file.Hash.String() == hash {
				return file
			}
		}
	}
	return envelope.Attachment{}
}

func (r *restorer) submit(ctx context.Context, blocks []*envelope.Signed) (reply wire.Restored, err error) {
	var request wire.Restore
	for _, b := range blocks {
		request.BlobsB64 = append(request.BlobsB64, wire.EncodeBase64(b.Raw))
	}
	err = waitOutLimits(ctx, func() error {
		reply = wire.Restored{}
		switch err := r.cn.call(ctx, wire.OpRestoreHistory, request, &reply); {
		case err != nil:
			return err
		case len(reply.Outcomes) != len(blocks):
			return fmt.Errorf("%w to %s", wsclient.ErrMalformed, wire.OpRestoreHistory)
		}
		return nil
	})
	return reply, err
}

func (r *restorer) count(b *envelope.Signed, outcome string) {
	switch rules.Outcome(outcome) {
	case rules.Applied, rules.Duplicate, rules.Stale:
		if b.Type.IsMessage() {
			r.report.Messages++
		}
	case rules.Deleted, rules.ConversationDeleted:
	default:
		if !b.Type.IsReceipt() {
			r.report.Left = append(r.report.Left, LeftBehind{ID: b.BaseKey(), Code: outcome, Deletion: !b.Type.IsMessage()})
		}
	}
}

// carry copies a file from the first source that has it whole. If none has, the error is ErrNotFound.
func (r *restorer) carry(ctx context.Context, target wire.UploadTarget, file envelope.Attachment) error {
	const name = "a file"
	for _, source := range r.httpURLs {
		var ciphertext []byte
		err := r.retry(ctx, func() (err error) {
			ciphertext, err = r.fetchFile(ctx, source, name, file)
			return err
		})
		if err == nil && sha256.Sum256(ciphertext) == file.Hash {
			return waitOutLimits(ctx, func() error {
				return r.uploadTo(ctx, r.cn, target, upload{file, name, bytes.NewReader(ciphertext)})
			})
		}
	}
	return ErrNotFound
}
