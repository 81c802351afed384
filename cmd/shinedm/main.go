// Command shinedm is the server, the client and the operator's tools in one binary.
// Each command is a struct in a file of its own, with a Run method.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// version is set by the release build. Any other takes it from what Go has recorded.
var version string

func builtVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// root lists the commands, in the order in which help shows them.
type root struct {
	Register   registerCmd   `cmd:"" group:"Account" help:"Create an account."`
	Login      loginCmd      `cmd:"" group:"Account" help:"Add this device to an account, with its recovery key."`
	Logout     logoutCmd     `cmd:"" group:"Account" help:"Sign this device out, and erase its key and history."`
	Whoami     whoamiCmd     `cmd:"" group:"Account" help:"Show this account and its address, or its recovery key."`
	Devices    devicesCmd    `cmd:"" group:"Account" help:"List the account's devices, or sign one out."`
	Passphrase passphraseCmd `cmd:"" group:"Account" help:"Lock the key file, or change or remove its passphrase."`
	Account    accountCmd    `cmd:"" group:"Account" help:"Replace the key, move to other servers, restore or delete."`
	Usage      usageCmd      `cmd:"" group:"Account" help:"Show the room that you use on your servers."`

	Send     sendCmd     `cmd:"" group:"Messages" help:"Send a message."`
	Listen   listenCmd   `cmd:"" group:"Messages" help:"Show messages as they arrive, or give each to a command."`
	History  historyCmd  `cmd:"" group:"Messages" help:"Show a conversation."`
	Chats    chatsCmd    `cmd:"" group:"Messages" help:"List conversations, with unread counts."`
	Search   searchCmd   `cmd:"" group:"Messages" help:"Find messages by their text."`
	Download downloadCmd `cmd:"" group:"Messages" help:"Save a message's files."`
	React    reactCmd    `cmd:"" group:"Messages" help:"Put an emoji on a message."`
	Edit     editCmd     `cmd:"" group:"Messages" help:"Change the text of a message that you sent."`
	Delete   deleteCmd   `cmd:"" group:"Messages" help:"Delete messages for both people."`
	Clear    clearCmd    `cmd:"" group:"Messages" help:"Delete a conversation for both people."`
	Timer    timerCmd    `cmd:"" group:"Messages" help:"Make a conversation's new messages disappear after a time."`
	Unsent   unsentCmd   `cmd:"" group:"Messages" help:"List what has not been sent, and send or drop it."`

	Contact   contactCmd   `cmd:"" group:"People" help:"Show a user's key fingerprint, or accept a changed key."`
	Nickname  nicknameCmd  `cmd:"" group:"People" help:"Give someone a name that only your devices see."`
	Reencrypt reencryptCmd `cmd:"" group:"People" help:"Encrypt your messages in a conversation afresh."`
	Block     blockCmd     `cmd:"" group:"People" help:"Refuse someone's messages, or list who is blocked."`
	Unblock   unblockCmd   `cmd:"" group:"People" help:"Take someone's messages again."`

	Bridge     bridgeCmd     `cmd:"" group:"Scripts" help:"Send and receive over plain HTTP, for bots and alerts."`
	Completion completionCmd `cmd:"" group:"Scripts" help:"Print the completion script for bash, zsh or fish."`

	Serve   serveCmd         `cmd:"" group:"Server" help:"Run a server."`
	Admin   adminCmd         `cmd:"" group:"Server" help:"Look after a server: users, invitations, backups, peers."`
	Doctor  doctorCmd        `cmd:"" group:"Server" help:"Say whether a server's address, proxy and clock are right."`
	Check   checkCmd         `cmd:"" group:"Server" help:"Test a server against the protocol."`
	Bench   benchCmd         `cmd:"" group:"Server" help:"Measure a server under load."`
	Version kong.VersionFlag `help:"Print the version and exit."`
}

const description = `End-to-end encrypted direct messages for SHiNE: the server and its client.
To try it, run "shinedm serve", and then in another terminal:
    shinedm register alice --server 127.0.0.1:7070
    shinedm send alice "a note to myself" && shinedm history alice`

// printHelp keeps the list of commands short enough for one screen. Each command's own help is Kong's.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	if ctx.Selected() != nil {
		return kong.DefaultHelpPrinter(options, ctx)
	}
	lines := []string{"Usage: shinedm COMMAND [--help], or shinedm -h, --help, --version", description}
	group := ""
	for _, command := range ctx.Model.Children {
		if command.Group.Title != group {
			group = command.Group.Title
			lines = append(lines, group)
		}
		lines = append(lines, fmt.Sprintf("  %-13s %s", command.Name, command.Help))
	}
	_, err := fmt.Fprintln(ctx.Stdout, strings.Join(lines, "\n"))
	return err
}

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	dropEmptyVariables()
	version = cmp.Or(version, builtVersion())
	parser := kong.Must(&root{},
		kong.Name("shinedm"),
		kong.Help(printHelp),
		kong.Vars{"version": "shinedm " + version},
		kong.TypeMapper(reflect.TypeFor[string](), kong.MapperFunc(verbatim)),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	)
	kongplete.Complete(parser) // It exits if a shell is only asking what may follow.
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "shinedm: %s\nAdd --help to see how a command is used.\n", clean(err.Error()))
		return exitUsage
	}
	if err := command.Run(); err != nil {
		complain(err)
		return exitCode(err)
	}
	return 0
}

// dropEmptyVariables makes an empty setting mean the default. Compose and systemd pass on those that have no value.
func dropEmptyVariables() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "SHINEDM_") && value == "" {
			_ = os.Unsetenv(name) // It fails only for a name that is not valid.
		}
	}
}

// verbatim takes an argument as it is. Kong would replace bytes that are not UTF-8, and so change a message or a path.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(fmt.Sprint(token.Value))
	return err
}
