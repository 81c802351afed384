package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/admin/backup"
)

type adminExportCmd struct {
	File string `arg:"" help:"A file that does not exist yet, or - for standard output."`
}

func (*adminExportCmd) Help() string {
	return `An export holds no readable message, but it shows who wrote to whom and has each
device's storage password. Keep it private.

    shinedm admin export backup.jsonl
    shinedm admin export - | gzip > backup.jsonl.gz`
}

func (c *adminExportCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		var summary backup.Summary
		err := c.write(func(w io.Writer) (err error) {
			summary, err = backup.Export(ctx, data, w, time.Now())
			return err
		})
		if err == nil {
			reportBackup("Exported", summary)
		}
		return err
	})
}

// write gives the file its name only once it is whole and synced.
func (c *adminExportCmd) write(export func(io.Writer) error) error {
	if c.File == "-" {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return errors.New("an export holds secrets and is not for the terminal; give a file, or a pipe")
		}
		return export(os.Stdout)
	}
	if _, err := os.Lstat(c.File); err == nil {
		return fmt.Errorf("%s exists already; give another name", c.File)
	}
	partial, err := os.CreateTemp(filepath.Dir(c.File), filepath.Base(c.File)+".partial-") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(export(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), c.File)
}

type adminImportCmd struct {
	File string `arg:"" help:"An export, or - for standard input."`
}

func (*adminImportCmd) Help() string {
	return `The whole export is checked before anything is changed. What the server has deleted stays
deleted, and an import that stopped can be run again.

    shinedm admin import backup.jsonl --data /var/lib/shinedm
    gunzip < backup.jsonl.gz | shinedm admin import - --table TABLE --bucket BUCKET`
}

func (c *adminImportCmd) Run(ctx context.Context, at *adminCmd) error {
	source := os.Stdin
	if c.File != "-" {
		var err error
		if source, err = os.Open(c.File); err != nil {
			return err
		}
		defer source.Close()
	}
	return withSeekable(source, func(export io.ReaderAt) error {
		return at.withData(ctx, mayCreate, func(data admin.Data) error {
			summary, err := backup.Import(ctx, data, export, time.Now)
			if err != nil {
				return err
			}
			reportBackup("Imported", summary)
			reportAge(time.UnixMilli(summary.CreatedMs))
			return nil
		})
	})
}

// withSeekable copies a pipe to a temporary file, since an import reads its export more than once.
func withSeekable(source *os.File, use func(io.ReaderAt) error) error {
	if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
		return use(source)
	}
	spool, err := os.CreateTemp("", "shinedm-import-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	if _, err := io.Copy(spool, source); err != nil {
		return err
	}
	return use(spool)
}

// reportAge names what no device can put back, since only the operator did it.
func reportAge(created time.Time) {
	fmt.Fprintf(os.Stderr, `The export is from %s (%s).
Users' devices put back their later messages, deletions, keys, blocks and sign-outs when they next connect.
If this server has lost what you did since then, do it again with "shinedm admin":
  user suspend, user resume, user remove, user set-key, user add, invite cancel
Check "invite list" too: an invitation that was used or cancelled since then works again.
Whoever registered since then must register again with the same key, and on a closed server needs an invitation.
`, created.UTC().Format("2006-01-02 15:04 UTC"), humanize.Time(created))
}

func reportBackup(verb string, s backup.Summary) {
	fmt.Fprintf(os.Stderr, "%s users: %d, sessions: %d, records: %d, acks: %d, jobs: %d, files: %d.\n",
		verb, s.Users, s.Sessions, s.Records, s.Acks, s.Jobs, s.Files)
	if s.LostFiles > 0 {
		fmt.Fprintf(os.Stderr, "Warning: missing or damaged files: %d. Their messages are kept; `shinedm admin verify --deep` names the files.\n", s.LostFiles)
	}
	if s.SkippedSessions > 0 {
		fmt.Fprintf(os.Stderr, "Warning: sessions left out: %d. Another device has their place, or their user has a new key; they must log in anew.\n", s.SkippedSessions)
	}
}
