package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/service/files"
)

type adminCmd struct {
	Data   string `env:"SHINEDM_DATA" placeholder:"DIR" help:"The server's data directory (default: shinedm-data)."`
	Table  string `env:"SHINEDM_TABLE" placeholder:"NAME" help:"On AWS: the stack's TableName. The account and region are the AWS CLI's."`
	Bucket string `env:"SHINEDM_BUCKET" placeholder:"NAME" help:"On AWS: the stack's FilesBucket."`

	Stats  adminStatsCmd  `cmd:"" help:"Count users, messages, files and waiting work."`
	User   adminUserCmd   `cmd:"" help:"List, add, suspend or remove users, or set a user's key."`
	Invite adminInviteCmd `cmd:"" help:"Invite people to a closed server."`
	Verify adminVerifyCmd `cmd:"" help:"Recount references, and look for missing files."`
	GC     adminGCCmd     `cmd:"" name:"gc" help:"Remove files that no message lists."`
	Peers  adminPeersCmd  `cmd:"" help:"Show the foreign hosts, and the servers that forwards are waiting for."`
	Retry  adminRetryCmd  `cmd:"" help:"Resume parked work, and try failing peers now."`
	Export adminExportCmd `cmd:"" help:"Write everything to one file: a backup, or the way to another deployment."`
	Import adminImportCmd `cmd:"" help:"Add an export to what the server holds."`
}

func (*adminCmd) Help() string {
	return `All of these are safe while the server runs. Run them as the user that the server runs as.

    shinedm admin stats --data /var/lib/shinedm
    shinedm admin gc --older-than 30d --dry-run
    shinedm admin export backup.jsonl --table TABLE --bucket BUCKET`
}

type adminStatsCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *adminStatsCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		s, err := data.Stats(ctx)
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(s)
		}
		_, err = fmt.Printf(`users       %d
sessions    %d (%d with push)
messages    %d
receipts    %d
tombstones  %d
boundaries  %d
files       %d, %s (unreferenced: %d, %s)
jobs        %d pending, %d parked
`, s.Users, s.Sessions, s.PushSubscriptions, s.Messages, s.Receipts, s.Tombstones, s.Boundaries,
			s.Files, humanize.IBytes(uint64(s.FileBytes)), s.UnreferencedFiles, humanize.IBytes(uint64(s.UnreferencedBytes)),
			s.PendingJobs, s.ParkedJobs)
		return err
	})
}

type adminVerifyCmd struct {
	Deep bool `help:"Also read every listed file, and check its hash."`
}

func (c *adminVerifyCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		switch faults, err := data.Verify(ctx, c.Deep); {
		case err != nil:
			return err
		case len(faults) > 0:
			fmt.Println(strings.Join(faults, "\n"))
			return fmt.Errorf("faults found: %d; docs/operating.md says how to mend each kind", len(faults))
		}
		fmt.Println("No faults found.")
		return nil
	})
}

type adminGCCmd struct {
	OlderThan retention `required:"" placeholder:"AGE" help:"Spare files uploaded less than this long ago, such as 30d or 12h."`
	DryRun    bool      `help:"List the files, and remove none."`
}

func (c *adminGCCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		var count, size uint64
		err := data.CleanUp(ctx, time.Duration(c.OlderThan), c.DryRun, func(info files.Info) {
			count, size = count+1, size+uint64(info.Size)
			fmt.Printf("%s  %s  %s\n", info.Hash, info.Modified.UTC().Format(time.DateOnly), humanize.IBytes(uint64(info.Size)))
		})
		if err != nil {
			return err
		}
		verb := "Removed"
		if c.DryRun {
			verb = "Would remove"
		}
		fmt.Printf("%s %s, %s.\n", verb, english.Plural(int(count), "file", ""), humanize.IBytes(size))
		return nil
	})
}

type adminPeersCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *adminPeersCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		peers, err := data.Peers(ctx)
		switch {
		case err != nil:
			return err
		case c.JSON:
			return json.NewEncoder(os.Stdout).Encode(peers)
		case len(peers) == 0:
			fmt.Println("No forwards are waiting.")
			return nil
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "PEER\tPENDING\tPARKED\tOLDEST\tNEXT TRY\tUSERS\tBYTES\tLAST ERROR")
		for _, p := range peers {
			next := "now"
			if due := time.UnixMilli(p.NextTryMs); p.Pending == 0 {
				next = "-"
			} else if due.After(time.Now()) {
				next = humanize.Time(due)
			}
			oldest, users, size := "-", "-", "-"
			if p.Pending+p.Parked > 0 {
				oldest = humanize.Time(time.UnixMilli(p.OldestMs))
			}
			if p.Host != "" {
				users, size = strconv.FormatInt(p.Users, 10), humanize.IBytes(uint64(p.Bytes))
			}
			fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\t%s\t%s\t%s\n", oneLine(p.URL), p.Pending, p.Parked, oldest, next, users, size, oneLine(p.LastError))
		}
		return table.Flush()
	})
}

type adminRetryCmd struct {
	Peer string `arg:"" optional:"" help:"Only this peer (default: all work)."`
}

func (c *adminRetryCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		resumed, err := data.Retry(ctx, c.Peer, time.Now())
		if err == nil {
			fmt.Printf("Resumed %s.\n", english.Plural(resumed, "parked job", ""))
		}
		return err
	})
}
