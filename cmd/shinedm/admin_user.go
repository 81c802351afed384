package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

type adminUserCmd struct {
	List    adminUserListCmd    `cmd:"" help:"Show the users, with their last login, devices and bytes."`
	Add     adminUserAddCmd     `cmd:"" help:"Add a user, even if registration is closed."`
	Suspend adminUserSuspendCmd `cmd:"" help:"Stop a user's logins and messages. Nothing is erased."`
	Resume  adminUserResumeCmd  `cmd:"" help:"End a suspension."`
	Remove  adminUserRemoveCmd  `cmd:"" help:"Delete an account, and erase its copies of all messages at once."`
	SetKey  adminUserSetKeyCmd  `cmd:"" help:"Give a new key to a user whose key was lost, or whose account a thief has taken or deleted."`
}

type adminUserListCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *adminUserListCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		users, err := data.Users(ctx)
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(users)
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "LOGIN\tLAST LOGIN\tDEVICES\tBYTES\tSTATE\tINVITATION")
		for _, u := range users {
			last, state := "-", "active"
			if u.LastLoginMs > 0 {
				last = humanize.Time(time.UnixMilli(u.LastLoginMs))
			}
			if u.Deleted {
				state = "deleted"
			} else if u.Suspended {
				state = "suspended"
			}
			invitation := cmp.Or(strings.TrimSpace(u.Invitation.ID+" "+describeNote(u.Invitation.InviteNote)), "-")
			fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n", u.Login, last, u.Devices, humanize.IBytes(uint64(u.Bytes)), state, invitation)
		}
		return table.Flush()
	})
}

type adminUserAddCmd struct {
	Login        string   `arg:"" help:"The login."`
	Key          string   `arg:"" optional:"" help:"The user's public key, in base64. Without it, a key is made and its recovery key is printed."`
	AccessServer []string `placeholder:"URL" help:"A server that keeps the user's messages. Repeatable."`
}

func (*adminUserAddCmd) Help() string {
	return `Whoever has seen a recovery key can read that user's messages, so prefer a public key that they made.

    shinedm admin user add alice PUBLIC_KEY --access-server chat.example
    shinedm admin user add bob --access-server chat.example > bob.key`
}

func (c *adminUserAddCmd) Run(ctx context.Context, at *adminCmd) error {
	var made ed25519.PrivateKey
	if c.Key == "" {
		public, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		c.Key, made = wire.EncodeBase64(public), private
	}
	user, err := typedRecord(c.Login, c.Key, c.AccessServer)
	if err != nil {
		return err
	}
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		hasDirectory, err := data.AddUser(ctx, user)
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Added %s.\n", user.Login)
		if hasDirectory {
			fmt.Fprintln(os.Stderr, "Only this server knows them: they are not in its directory, where anyone may still take the login.")
		}
		if made == nil {
			return nil
		}
		fmt.Fprintln(os.Stderr, "Give them this recovery key, for the web chat or `shinedm login`, and keep no copy:")
		_, err = fmt.Println(wire.EncodeBase64(made.Seed()))
		return err
	})
}

// typedRecord checks a key and access servers as AddUser would.
func typedRecord(login, key string, accessServers []string) (store.User, error) {
	servers, err := wire.TypedServerURLs(accessServers)
	if err != nil {
		return store.User{}, err
	}
	user, err := directory.ParseUser(&wire.User{Login: strings.TrimSpace(login), ClientKey: key, AccessServers: servers})
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		err = errors.New(refusal.Message)
	}
	return user, err
}

type adminUserSuspendCmd struct {
	Login string `arg:"" help:"A login, or the address of another host's user."`
}

func (c *adminUserSuspendCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		known, err := data.Suspend(ctx, c.Login, time.Now())
		if err != nil {
			return err
		}
		if !known {
			fmt.Fprintln(os.Stderr, "Warning: this server has no record of that user yet. Check the spelling, unless they come from a directory or another host.")
		}
		fmt.Printf("Suspended %s. A running server closes their connections within 10 seconds.\n", strings.TrimSpace(c.Login))
		return nil
	})
}

type adminUserResumeCmd struct {
	Login string `arg:"" help:"A login, or the address of another host's user."`
}

func (c *adminUserResumeCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		switch was, err := data.Resume(ctx, c.Login); {
		case err != nil:
			return err
		case was:
			fmt.Printf("Resumed %s.\n", strings.TrimSpace(c.Login))
		default:
			fmt.Printf("%s was not suspended.\n", strings.TrimSpace(c.Login))
		}
		return nil
	})
}

type adminUserRemoveCmd struct {
	Login string `arg:"" help:"The login."`
}

func (*adminUserRemoveCmd) Help() string {
	return `The erasure cannot be undone. The other side of each conversation keeps its copies, and the login is never given out again.`
}

func (c *adminUserRemoveCmd) Run(ctx context.Context, at *adminCmd) error {
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		err := data.Remove(ctx, c.Login, time.Now())
		if err == nil {
			fmt.Printf("Removed %s, and erased their copies. `shinedm admin gc` removes the files that nothing lists any more.\n", strings.TrimSpace(c.Login))
		}
		return err
	})
}

type adminUserSetKeyCmd struct {
	Login        string   `arg:"" help:"The login."`
	Key          string   `arg:"" help:"The user's new public key, as 'shinedm account new-key' prints it."`
	DropKeys     uint8    `placeholder:"N" help:"Undo the N latest key changes, because a thief made them."`
	AccessServer []string `placeholder:"URL" help:"Replace the access servers too. Repeatable."`
}

func (*adminUserSetKeyCmd) Help() string {
	return `Whoever holds the new key becomes this user, so make sure who is asking. It ends their sessions, and
undoes a deletion. Each contact must trust the new key before messages flow again.

With --drop-keys, the thief's keys are forgotten, the user's earlier messages verify again, and the
access servers are those from before the first of these changes.

    shinedm admin user set-key alice PUBLIC_KEY
    shinedm admin user set-key alice PUBLIC_KEY --drop-keys 1`
}

func (c *adminUserSetKeyCmd) Run(ctx context.Context, at *adminCmd) error {
	record, err := typedRecord(c.Login, c.Key, c.AccessServer)
	if err != nil {
		return err
	}
	return at.withData(ctx, mustExist, func(data admin.Data) error {
		change := admin.NewKey{Key: record.ClientKey, Drop: int(c.DropKeys), AccessServers: record.AccessServers}
		if err := data.SetKey(ctx, c.Login, change, time.Now()); err != nil {
			return err
		}
		user, err := data.Store.User(ctx, strings.ToLower(record.Login))
		if err != nil {
			return err
		}
		fmt.Printf("%s has the new key, and can log in with it.\n", user.Login)
		reportRecord(user)
		return nil
	})
}

// reportRecord shows what a thief may have left in a record, for the operator to go through with the user.
func reportRecord(user store.User) {
	servers := cmp.Or(strings.Join(user.AccessServers, " "), "none")
	fmt.Fprintf(os.Stderr, "Access servers: %s. If those are not the user's, run this again with --access-server.\n", servers)
	if len(user.PreviousKeys) == 0 {
		return
	}
	fmt.Fprintln(os.Stderr, "If a thief made one of these previous keys, run this again with the option beside the last such:")
	changes := 1 // The operator's own counts too.
	for _, previous := range user.ListedKeys() {
		if !previous.Passed {
			changes++
			fmt.Fprintf(os.Stderr, "  %s  --drop-keys %d\n", wire.EncodeBase64(previous.Key), changes)
		}
	}
}
