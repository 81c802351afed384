package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// A device keeps no files, so it copies them from the other servers that it has known.

const anyFileName = "a file"

// CodeFilesOutOfReach is the Code of a message that waits for the server which has its files.
const CodeFilesOutOfReach = "FILES_OUT_OF_REACH"

// accepterWait is how old a message must be before it goes without its files, while a server that took them is down.
const accepterWait = time.Hour

// fileSources is what one carrier has found out about where files can be had.
type fileSources struct {
	// servers are those that have not turned out to be gone.
	servers []string
	// lost has, for each file that cannot be carried, the code that says why.
	lost map[envelope.Attachment]string
}

func (f *fileSources) lose(file envelope.Attachment, code string) {
	if f.lost == nil {
		f.lost = map[envelope.Attachment]string{}
	}
	f.lost[file] = code
}

// lossOf returns why one of b's files cannot be carried, or nothing.
func (f *fileSources) lossOf(b *envelope.Signed) (code string) {
	for _, file := range b.Attachments {
		code = cmp.Or(code, f.lost[file])
	}
	return code
}

// copyFiles uploads the files that the server has asked for.
func (c *carrier) copyFiles(ctx context.Context, missing []wire.MissingFile, batch []*offer) error {
	for _, target := range missing {
		attachment, ok := listedAs(target.Hash, batch)
		if !ok || c.files.lost[attachment] != "" {
			continue
		}
		file, err := c.fetchFile(ctx, attachment)
		if err == nil {
			err = link.WaitOutLimits(ctx, func() error { return c.cn.UploadTo(ctx, target.UploadTarget, file) })
		}
		switch {
		case err == nil:
			c.cn.Progressed()
		case link.Classify(err) != link.Final:
			return fmt.Errorf("copying a file to %s: %w", c.cn.Server, err)
		case link.Code(err) != wire.CodeBadUploadURL: // That one has expired, and the next round brings another.
			c.files.lose(attachment, cmp.Or(link.Code(err), wire.CodeFileNotFound))
		}
	}
	return nil
}

func listedAs(hash string, batch []*offer) (envelope.Attachment, bool) {
	for _, o := range batch {
		for _, file := range o.sent.Attachments {
			if file.Hash.String() == hash {
				return file, true
			}
		}
	}
	return envelope.Attachment{}, false
}

// fetchFiles returns all of b's files. If no server has one of them, the error is ErrNotFound.
func (c *carrier) fetchFiles(ctx context.Context, b *envelope.Signed) (files []link.File, err error) {
	for _, attachment := range b.Attachments {
		file, err := c.fetchFile(ctx, attachment)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// fetchFile returns a file from the first server that has it whole. If none has, the error is ErrNotFound.
// A server that cannot be dialled counts as gone, but a transfer that breaks is a failure that may pass.
func (c *carrier) fetchFile(ctx context.Context, file envelope.Attachment) (link.File, error) {
	failure := link.ErrNotFound
	for _, server := range slices.Clone(c.files.servers) {
		var ciphertext []byte
		var dialled bool
		err := link.WaitOutLimits(ctx, func() error {
			return c.Link.Reach(ctx, link.Route{Server: server, Once: true}, func(cn *link.Conn) (err error) {
				dialled = true
				ciphertext, err = cn.Download(ctx, anyFileName, file)
				return err
			})
		})
		switch {
		case err == nil && sha256.Sum256(ciphertext) == file.Hash:
			return link.File{Attachment: file, Name: anyFileName, Ciphertext: bytes.NewReader(ciphertext)}, nil
		case !dialled && errors.Is(err, link.ErrUnreachable):
			c.files.servers = link.Without(c.files.servers, server)
			missed := func(tx *history.Tx) { tx.ChangeServer(server, func(s *history.Server) { s.Missed = true }) }
			if err := c.DB.UpdateIfNeeded(ctx, missed); err != nil {
				return link.File{}, err
			}
		case err != nil && link.Classify(err) != link.Final:
			failure = err
		}
	}
	return link.File{}, failure
}

// waitForAccepter returns a failure that passes if a server which accepted b is out of reach, and may yet pass it on whole.
// The recipient would keep the text alone for good. A server that the user is leaving is not waited for.
func (c *carrier) waitForAccepter(ctx context.Context, b *envelope.Signed) error {
	if max(b.TimeMs, b.RevisionTimeMs) < c.Me.Clock.InMs(-accepterWait) {
		return nil
	}
	missed, err := history.Read(ctx, c.DB, func(tx *history.Tx) bool {
		return slices.ContainsFunc(link.Without(tx.KnownServers(), append(tx.Former(), c.cn.Server)...), func(url string) bool {
			return tx.Server(url).Missed && tx.WroteAt(url, b)
		})
	})
	if err != nil || !missed {
		return err
	}
	return &wire.Error{Status: http.StatusServiceUnavailable, Code: CodeFilesOutOfReach, Message: "the server that has its files is down"}
}
