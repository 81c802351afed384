package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
)

// recoveryVariable holds a recovery text. It stands in for the home: the device then lasts for one command, in memory.
const recoveryVariable = "SHINEDM_RECOVERY"

func recoveryIsSet() bool { return strings.TrimSpace(os.Getenv(recoveryVariable)) != "" }

// home is the folder that makes this computer a device of one account. Each
// command for people embeds it, and with it the flags that they all share.
type home struct {
	Home         string        `group:"Common flags" env:"SHINEDM_HOME" placeholder:"DIR" help:"Folder for the key and the history. Default: shinedm in your configuration folder."`
	RetryFor     time.Duration `group:"Common flags" env:"SHINEDM_RETRY_FOR" default:"5s" help:"How long to go on retrying after a failure."`
	StrictKeys   bool          `group:"Common flags" env:"SHINEDM_STRICT_KEYS" help:"From now on, hold every changed key until you trust it, even one that the old key has signed for."`
	NoStrictKeys bool          `group:"Common flags" help:"Undo --strict-keys for this home."`
	JSON         bool          `group:"Common flags" name:"json" help:"Print JSON, one object a line."`

	// A command may set these before it uses the device. An unattended one draws no bar and asks nothing.
	fromNow, unattended bool
	// An offline command leaves an unfinished replacement of the key alone.
	offline bool
	bar     progress
	// passphrase is kept so that it is asked for only once.
	passphrase string
	// wallet is set by a [payingHome].
	wallet client.Wallet
	// warned has the changes of key that have been told of. hidesHeldKeys is set while one is being trusted.
	warned        sync.Map
	hidesHeldKeys atomic.Bool
}

// AfterApply fills in the default folder. Kong calls it for the chosen command.
func (h *home) AfterApply() error {
	if h.Home != "" {
		return nil
	}
	config, err := os.UserConfigDir()
	if err != nil && recoveryIsSet() {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; set SHINEDM_HOME to a folder for the key and the history", err)
	}
	h.Home = filepath.Join(config, "shinedm")
	return nil
}

func (h *home) keyPath() string     { return filepath.Join(h.Home, "key.json") }
func (h *home) historyPath() string { return filepath.Join(h.Home, "history.db") }
func (h *home) tokenPath() string   { return filepath.Join(h.Home, "bridge-token") }

// loadAccount first finishes a replacement of the key that was cut short, or waits for one that is running.
func (h *home) loadAccount(ctx context.Context) (client.Account, error) {
	if recoveryIsSet() {
		return accountInVariable()
	}
	ring, err := h.loadKeys(ctx)
	return ring.account, err
}

func accountInVariable() (client.Account, error) {
	account, err := client.ParseRecovery(os.Getenv(recoveryVariable))
	if err == nil && (account.Login == "" || account.Server == "") {
		err = errors.New(`it needs every line that "shinedm whoami --recovery" prints, and not the key alone`)
	}
	if err != nil {
		return account, failWith(exitNotSignedIn, "%s: %w", recoveryVariable, err)
	}
	return account, nil
}

// use runs do with this home's device.
func (h *home) use(ctx context.Context, do func(*client.Client) error) error {
	account, err := h.loadAccount(ctx)
	if err != nil {
		return err
	}
	return h.useAs(ctx, account, do)
}

// useCaughtUp is use, once all that is waiting on the server has been fetched.
func (h *home) useCaughtUp(ctx context.Context, do func(*client.Client) error) error {
	return h.use(ctx, func(c *client.Client) error {
		if err := h.sync(ctx, c); err != nil {
			return err
		}
		return do(c)
	})
}

func (h *home) sync(ctx context.Context, c *client.Client) error {
	defer h.bar.finish()
	return c.Sync(ctx)
}

func (h *home) useAs(ctx context.Context, account client.Account, do func(*client.Client) error) error {
	if recoveryIsSet() {
		return h.useClient(ctx, account, nil, do)
	}
	return h.useStore(ctx, func(store client.Store) error { return h.useClient(ctx, account, store, do) })
}

func (h *home) useStore(ctx context.Context, do func(client.Store) error) error {
	if err := os.MkdirAll(h.Home, 0o700); err != nil {
		return err
	}
	store, err := sqlitestore.Open(ctx, h.historyPath())
	if err != nil {
		return err
	}
	defer store.Close()
	return do(store)
}

func (h *home) useClient(ctx context.Context, account client.Account, store client.Store, do func(*client.Client) error) error {
	defer h.bar.finish()
	options := client.Options{
		Store:      store,
		DeviceName: fmt.Sprintf("shinedm %s on %s", version, runtime.GOOS),
		RetryFor:   h.retryFor(),
		Warn:       h.warnOnce,
		FromNow:    h.fromNow,
		Wallet:     h.wallet,
	}
	if !h.unattended {
		options.Progress, options.Fetched = h.bar.show, h.bar.count
		if isTerminal(os.Stderr) {
			options.ConfirmKey = confirmKey
		}
	}
	c, err := client.New(ctx, account, options)
	if err != nil && store != nil {
		return fmt.Errorf("%s: %w", h.historyPath(), err)
	} else if err != nil {
		return failWith(exitNotSignedIn, "%s: %w", recoveryVariable, err)
	}
	defer c.Close()
	if h.StrictKeys || h.NoStrictKeys {
		if err := c.SetStrictKeys(ctx, !h.NoStrictKeys); err != nil {
			return err
		}
	}
	if store == nil {
		defer tellContactLines(ctx, c, account.Contacts)
	}
	err = do(c)
	if errors.Is(err, client.ErrUnknownAccount) {
		return unknownAccount{err, account}
	}
	return err
}

// retryFor is never zero, which to the SDK means its default.
func (h *home) retryFor() time.Duration { return max(h.RetryFor, time.Nanosecond) }

// lookUp asks account's server who holds its login, and leaves nothing in the home.
func (h *home) lookUp(ctx context.Context, account client.Account) (client.Contact, error) {
	c, err := client.New(ctx, account, client.Options{RetryFor: h.retryFor(), Warn: func(error) {}})
	if err != nil {
		return client.Contact{}, err
	}
	defer c.Close()
	return c.Contact(ctx, account.Login)
}

func (h *home) occupiedBy(login string) error {
	return fmt.Errorf("%s already holds the key of %s, and a key is never overwritten. For another account, set SHINEDM_HOME to another folder", h.Home, login)
}
