package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/service/units"
	"github.com/shine-dm/shinedm/lib/store"
)

type adminInviteCmd struct {
	Create adminInviteCreateCmd `cmd:"" default:"withargs" help:"Make an invitation. The word create may be left out."`
	First  adminInviteFirstCmd  `cmd:"" help:"Make an invitation only if the server has no user yet."`
	List   adminInviteListCmd   `cmd:"" help:"Show the invitations that can still be used."`
	Cancel adminInviteCancelCmd `cmd:"" help:"Cancel an invitation."`
}

func (*adminInviteCmd) Help() string {
	return `An invitation lets someone register on a closed server. Its code is shown once, and is not stored.

    shinedm admin invite --server chat.example --inviter alice --label "Bob from work"
    shinedm admin invite --uses 20 --expires 2d --json
    shinedm admin invite cancel ID`
}

type adminInviteCreateCmd struct {
	Uses    int64  `default:"1" placeholder:"N" help:"How many people may register with it (default: ${default})."`
	Expires age    `default:"7d" placeholder:"AGE" help:"How long it lasts (default: ${default})."`
	Server  string `placeholder:"URL" help:"This server's public address, to print a link in place of the code."`
	Label   string `placeholder:"TEXT" help:"A note for yourself, which the list of users shows beside those who join with it."`
	Inviter string `placeholder:"LOGIN" help:"The user with whom the link opens the newcomer's first chat."`
	JSON    bool   `name:"json" help:"Print JSON."`
}

func (c *adminInviteCreateCmd) Validate() error {
	if c.Uses < 1 || c.Expires <= 0 {
		return errors.New("--uses and --expires must be above 0")
	}
	return nil
}

func (c *adminInviteCreateCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		expires := time.Now().Add(time.Duration(c.Expires))
		invite, err := data.Invite(ctx, c.Uses, expires, c.Server, store.InviteNote{Label: c.Label, Inviter: c.Inviter})
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(invite)
		}
		fmt.Fprintf(os.Stderr, "Invitation %s is good for %s, until %s. It works in the web chat, and with `shinedm register --invite`:\n",
			invite.ID, english.Plural(int(invite.Uses), "person", "people"), expires.Format("2006-01-02 15:04"))
		_, err = fmt.Println(cmp.Or(invite.Link, invite.Code))
		return err
	})
}

type adminInviteFirstCmd struct {
	Server string `required:"" placeholder:"URL" help:"This server's public address."`
}

func (c *adminInviteFirstCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error { return printFirstInvite(ctx, data, c.Server) })
}

// printFirstInvite lets the operator of a new, closed server in. It does nothing once anybody has registered.
func printFirstInvite(ctx context.Context, data admin.Data, server string) error {
	hasUsers, err := data.HasUsers(ctx)
	if err != nil || hasUsers {
		return err
	}
	invite, err := data.Invite(ctx, 1, time.Now().Add(7*units.Day), server, store.InviteNote{Label: "the first user"})
	if err != nil {
		return err
	}
	_, err = fmt.Printf("Registration is closed, and there is no user yet. This invitation works once, for 7 days: %s\n", invite.Link)
	return err
}

type adminInviteListCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *adminInviteListCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		invites, err := data.Invites(ctx, time.Now())
		switch {
		case err != nil:
			return err
		case c.JSON:
			return json.NewEncoder(os.Stdout).Encode(invites)
		case len(invites) == 0:
			fmt.Println("No invitations are open.")
			return nil
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tUSES LEFT\tEXPIRES\tNOTE")
		for _, invite := range invites {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\n",
				invite.ID, invite.Uses, humanize.Time(time.UnixMilli(invite.ExpiresMs)), describeNote(invite.InviteNote))
		}
		return table.Flush()
	})
}

func describeNote(note store.InviteNote) string {
	if note.Inviter == "" {
		return oneLine(note.Label)
	}
	return oneLine(strings.TrimSpace(note.Label + " (from " + note.Inviter + ")"))
}

type adminInviteCancelCmd struct {
	Invitation string `arg:"" help:"Its ID, code or link."`
}

func (c *adminInviteCancelCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		err := data.CancelInvite(ctx, c.Invitation)
		if err == nil {
			fmt.Println("Cancelled.")
		}
		return err
	})
}
