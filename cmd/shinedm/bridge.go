package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime/debug"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/bridge"
)

const (
	tokenVariable = "SHINEDM_BRIDGE_TOKEN"
	// bridgeMemory makes Go collect what one large request has left before the next one doubles it.
	bridgeMemory = 96 << 20
)

type bridgeCmd struct {
	Listen  string `default:"127.0.0.1:7080" env:"SHINEDM_BRIDGE_LISTEN" placeholder:"ADDRESS" help:"Where to take requests. They are plain HTTP, so keep it on loopback or behind TLS. Default: 127.0.0.1:7080."`
	Webhook string `env:"SHINEDM_WEBHOOK" placeholder:"URL" help:"Post each event to this URL. Without one, bots fetch them from GET /events."`
	FromNow bool   `help:"Post nothing that happened before the bridge started."`
	home
}

func (*bridgeCmd) Help() string {
	return `Every request needs the token in SHINEDM_BRIDGE_TOKEN. If that is not set, the bridge makes one, prints it, and keeps it for the next start. Posts to the webhook are signed with SHINEDM_WEBHOOK_SECRET, or else with the token.

Examples:

	shinedm bridge --webhook http://127.0.0.1:8000/events
	curl -H "Authorization: Bearer $SHINEDM_BRIDGE_TOKEN" -d 'disk is full' 127.0.0.1:7080/send/bob`
}

func (b *bridgeCmd) Run(ctx context.Context) error {
	account, err := b.loadAccount(ctx)
	if err != nil {
		return err
	}
	if b.Home == "" {
		return errors.New("the bridge keeps its outbox on disk; set SHINEDM_HOME to a folder for it")
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bridgeMemory)
	}
	b.fromNow, b.unattended = b.FromNow, true
	err = b.useStore(ctx, func(store client.Store) error {
		return b.useClient(ctx, account, store, func(c *client.Client) error { return b.serve(ctx, c, store, account) })
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (b *bridgeCmd) serve(ctx context.Context, c *client.Client, store client.Store, account client.Account) error {
	token, own, err := b.token()
	if err != nil {
		return err
	}
	running, err := bridge.New(bridge.Options{
		Client: c, Store: store, Token: token, Webhook: strings.TrimSpace(b.Webhook), WebhookSecret: os.Getenv("SHINEDM_WEBHOOK_SECRET"),
	})
	if err != nil {
		return codedError{err, exitUsage}
	}
	listener, err := net.Listen("tcp", b.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	ready := map[string]string{"login": account.Login, "url": "http://" + listener.Addr().String()}
	text := fmt.Sprintf("The bridge of %s is ready at %s", account.Login, ready["url"])
	if own {
		ready["token"] = token
		text += fmt.Sprintf("\nRequests need its token: export %s=%s", tokenVariable, token)
	}
	if err := b.print(ready, text); err != nil {
		return err
	}
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		warn(errors.New("other machines can reach the bridge, and its requests are not encrypted"))
	}
	return running.Run(ctx, listener)
}

// token returns the one that is set, or else the bridge's own, which it makes the first time.
func (b *bridgeCmd) token() (token string, own bool, err error) {
	if token = strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		return token, false, nil
	}
	saved, err := os.ReadFile(b.tokenPath())
	if token = strings.TrimSpace(string(saved)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, true, err
	}
	token = rand.Text()
	return token, true, replaceFile(b.tokenPath(), []byte(token+"\n"))
}
