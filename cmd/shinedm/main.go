// Command shinedm is the server, the client and the operator's tools in one binary.
// Each command is a struct in a file of its own, with a Run method.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"github.com/alecthomas/kong"
)

// version is set by the release build.
var version = "dev"

// root lists the commands, in the order in which help shows them.
type root struct {
	Register   registerCmd   `cmd:"" group:"Account" help:"Create an account."`
	Login      loginCmd      `cmd:"" group:"Account" help:"Add this device to an account, with its recovery key."`
	Whoami     whoamiCmd     `cmd:"" group:"Account" help:"Show this account, or its recovery key."`
	Devices    devicesCmd    `cmd:"" group:"Account" help:"List the account's devices, or sign one out."`
	Passphrase passphraseCmd `cmd:"" group:"Account" help:"Lock the key file, or change or remove its passphrase."`

	Send      sendCmd      `cmd:"" group:"Messages" help:"Send a message."`
	Listen    listenCmd    `cmd:"" group:"Messages" help:"Show messages as they arrive."`
	History   historyCmd   `cmd:"" group:"Messages" help:"Show a conversation."`
	Chats     chatsCmd     `cmd:"" group:"Messages" help:"List conversations, with unread counts."`
	Download  downloadCmd  `cmd:"" group:"Messages" help:"Save a message's files."`
	Edit      editCmd      `cmd:"" group:"Messages" help:"Change the text of a message that you sent."`
	Delete    deleteCmd    `cmd:"" group:"Messages" help:"Delete messages for both people."`
	Clear     clearCmd     `cmd:"" group:"Messages" help:"Delete a conversation for both people."`
	Reencrypt reencryptCmd `cmd:"" group:"Messages" help:"Encrypt your messages in a conversation afresh."`
	Contact   contactCmd   `cmd:"" group:"Messages" help:"Show a user's key fingerprint, or accept a changed key."`

	Serve   serveCmd         `cmd:"" group:"Server" help:"Run a server."`
	Admin   adminCmd         `cmd:"" group:"Server" help:"Look after a server's data: backups, clean-up, peers."`
	Check   checkCmd         `cmd:"" group:"Server" help:"Test a server against the protocol."`
	Doctor  doctorCmd        `cmd:"" group:"Server" help:"Say whether a server's address, certificate, proxy and clock are right."`
	Bench   benchCmd         `cmd:"" group:"Server" help:"Measure a server under load."`
	Version kong.VersionFlag `help:"Print the version and exit."`
}

const description = `End-to-end encrypted direct messages for SHiNE: the server and its client.

To try it, run "shinedm serve", and then in another terminal:

	shinedm register alice --server 127.0.0.1:7070
	shinedm send alice "a note to myself"
	shinedm history alice`

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	parser := kong.Must(&root{},
		kong.Name("shinedm"),
		kong.Description(description),
		kong.Vars{"version": "shinedm " + version},
		kong.TypeMapper(reflect.TypeFor[string](), kong.MapperFunc(verbatim)),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	)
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

// verbatim takes an argument as it is. Kong would replace bytes that are not UTF-8, and so change a message or a path.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(fmt.Sprint(token.Value))
	return err
}
