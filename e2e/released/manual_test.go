package released

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// This file is a program that follows the release's manual. If it stops compiling, so do users' programs.

var _ interface {
	Address() string
	AwaitForwards(context.Context, time.Duration) (int, error)
	AwaitTicket(context.Context, string, time.Duration) (client.Ticket, error)
	Block(context.Context, string) error
	Blocked(context.Context) ([]string, error)
	Chat(context.Context, string) (client.Chat, error)
	Chats(context.Context) ([]client.Chat, error)
	Clear(context.Context, string) error
	Close() error
	Contact(context.Context, string) (client.Contact, error)
	Delete(context.Context, string) error
	DeleteAccount(context.Context) error
	Devices(context.Context) ([]client.Device, error)
	Download(context.Context, e2ee.File) ([]byte, error)
	DropFiles(context.Context, string) (client.Message, error)
	Edit(context.Context, string, string) (client.Message, error)
	History(context.Context, string, int) ([]client.Message, error)
	HistoryPage(context.Context, string, client.Page) ([]client.Message, error)
	Listen(context.Context, func(client.Event) error) error
	Login(context.Context) error
	Logout(context.Context) error
	MarkRead(context.Context, string) error
	Message(context.Context, string) (client.Message, error)
	Queue(context.Context, string, client.Draft, ...string) ([]client.Ticket, error)
	Queued(context.Context) (int, error)
	React(context.Context, string, string) error
	Reencrypt(context.Context, string) (int, error)
	Register(context.Context, ...string) error
	RegisterInvited(context.Context, string, ...string) error
	ReplaceKey(context.Context, client.Account) error
	Restore(context.Context) ([]client.Restored, error)
	Revoke(context.Context, string) error
	RunOutbox(context.Context) error
	Search(context.Context, string, string) ([]client.Message, error)
	Send(context.Context, string, string, ...fs.File) (client.Message, error)
	SendDraft(context.Context, client.Draft, ...string) ([]client.Result, error)
	SetAccessServers(context.Context, ...string) ([]client.Restored, error)
	Sync(context.Context) error
	Ticket(context.Context, string) (client.Ticket, error)
	Trust(context.Context, string, ed25519.PublicKey) error
	Unblock(context.Context, string) error
	Usage(context.Context) ([]client.Usage, error)
	Withdraw(context.Context, string) (client.Ticket, error)
} = (*client.Client)(nil)

var _ interface {
	Recovery() string
	WithNewKey() (client.Account, error)
} = client.Account{}

// ownStore is all that a program's own store has to be.
type ownStore interface {
	View(context.Context, func(client.Tx) error) error
	Update(context.Context, func(client.Tx) error) error
}

type ownTx interface {
	Get(key string) ([]byte, error)
	Put(key string, value []byte) error
	Delete(key string) error
	Keys(from, to string) ([]string, error)
}

var (
	_ client.PagedTx = interface {
		ownTx
		FirstKeys(from, to string, limit int) ([]string, error)
		LastKeys(from, to string, limit int) ([]string, error)
	}(nil)
	_ = client.Options{
		Store: ownStore(nil), RetryFor: time.Second, HTTPClient: http.DefaultClient, FromNow: true, StrictKeys: true,
		Warn: func(error) {}, Fetched: func(int) {}, ConfirmKey: func(context.Context, *client.KeyChange) error { return nil },
	}
	_ = client.Message{Err: nil, Undelivered: &client.Undelivered{}}
	_ = []error{
		client.ErrNotFound, client.ErrUnreachable, client.ErrCleared, client.ErrKeyChanged, client.ErrTooOld,
		client.ErrRevoked, client.ErrWrongKey, client.ErrKeyReplaced, client.ErrAccountDeleted,
		client.ErrSkip, client.ErrLater, &client.ServerError{Code: ""}, &client.KeyChange{},
	}
)

// echo is the manual's bot, word for word.
func echo(ctx context.Context, recovery, path string) error {
	account, err := client.ParseRecovery(recovery)
	if err != nil {
		return err
	}
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	bot, err := client.New(ctx, account, client.Options{Store: store, StrictKeys: true})
	if err != nil {
		return err
	}
	defer bot.Close()
	return bot.Listen(ctx, func(e client.Event) (err error) {
		if e.Kind == client.EventMessage && !e.Message.Outgoing && e.Message.Text != "" {
			_, err = bot.Send(ctx, e.Peer, e.Message.Text)
		}
		return client.SkipIfFinal(err) // One message that cannot be answered must not stop the rest.
	})
}

func TestTheManualsEchoBot(t *testing.T) {
	t.Parallel()
	url, alice := rig.StartServer(t).URL(), rig.CLI(t)
	_, account := rig.RegisterSDK(t, "bot", url, client.Options{})
	alice.Says("", "register", "alice", "--server", url)
	alice.Says("", "send", "bot", "hello")

	ctx, stop := context.WithCancel(t.Context())
	ended, path := make(chan error, 1), filepath.Join(t.TempDir(), "echobot.db")
	go func() { ended <- echo(ctx, account.Recovery(), path) }()
	rig.Eventually(t, "the bot answers", func() bool {
		return len(ended) > 0 || strings.Contains(alice.Says("", "history", "bot"), "bot -> alice")
	})
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the bot ended with %v", err)
	}
}

// readme.sh is the README's commands. Only the server's address and the folders are changed here.
func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile(second.path("readme.sh"))
	rig.Must(t, err)
	dir := t.TempDir()
	rig.Must(t, os.Symlink(filepath.Dir(rig.Binary(t)), filepath.Join(dir, "bin")))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "README.md"), script, 0o600))
	here := strings.NewReplacer("127.0.0.1:7070", rig.StartServer(t).Front().Address(), "/tmp/", dir+"/")
	shell := exec.CommandContext(rig.Soon(t), "sh", "-ec", here.Replace(string(script)))
	shell.Dir, shell.Env = dir, rig.Env(t)
	output, err := shell.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "alice -> bob: Hello, Bob\n  + README.md") {
		t.Errorf("%v:\n%s", err, output)
	}
}
