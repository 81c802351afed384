// Package client is the Go SDK: one device of one user.
//
// A Client encrypts and signs what it sends, and verifies what it receives before it stores and
// acknowledges it. It connects when it first needs to, retries what is worth retrying, and moves to
// another of the user's access servers when one fails. Whenever it receives, it also gives its servers
// whatever they lack, so that a move or a restored backup heals by itself.
//
// The package links no database. Package sqlitestore keeps a device's state on disk.
package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/inbox"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/outbox"
	"github.com/shine-dm/shinedm/lib/client/internal/reconcile"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Options are the optional settings of a Client.
type Options struct {
	// Store keeps the device's sessions, its history and its contacts' keys. With nil
	// they are kept in memory, and the device is signed out when the Client is closed.
	Store Store
	// DeviceName is shown in the user's list of devices.
	DeviceName string
	// RetryFor is how long a call goes on retrying after its first failure. Zero means 30 seconds.
	RetryFor time.Duration
	// HTTPClient dials every connection. It should have no Timeout, as files can be large.
	HTTPClient *http.Client
	// Warn is told of trouble that fails no call: a *KeyChange, a lost connection, a
	// rejected block. It may be called from several goroutines. The default logs with slog.
	Warn func(error)
	// Progress is told how far a task has come: the bytes of the file called name, the messages that Reencrypt
	// has done with the user called name, or the blocks that the server called name has been given.
	Progress func(name string, done, total int64)
	// Fetched is told how many new blocks a backlog has brought so far. Its length is not known beforehand.
	Fetched func(blocks int)
	// FromNow makes Listen pass over all that happened before New was called. A device that has never
	// received does not even fetch it, until it is opened without FromNow.
	FromNow bool
	// StrictKeys makes the Store strict, as [Client.SetStrictKeys] does. Leaving it out later does not undo that.
	StrictKeys bool
	// ConfirmKey is asked when a call would fail for a held key, unless the Store is strict.
	// If it returns nil the key is trusted from then on. It returns ErrKeyChanged to refuse.
	ConfirmKey func(context.Context, *KeyChange) error
	// Wallet pays for registering and for changes to the account where users are on Solana. With nil, the server does.
	Wallet Wallet
}

// Wallet writes a user's record on Solana, and returns once that is confirmed.
// OpenWallet in lib/service/directory/solana returns one. This package does not link Solana's library.
type Wallet interface {
	// Program returns the id of the registry program.
	Program() string
	AddUser(ctx context.Context, record wire.User) error
	// UpdateUser takes the key that has signed the update.
	UpdateUser(ctx context.Context, present ed25519.PublicKey, update wire.UpdateUser) error
}

func (o Options) withDefaults() Options {
	o.DeviceName = cmp.Or(o.DeviceName, "shinedm Go client")
	o.RetryFor = cmp.Or(o.RetryFor, 30*time.Second)
	o.HTTPClient = cmp.Or(o.HTTPClient, http.DefaultClient)
	if o.Warn == nil {
		o.Warn = func(err error) { slog.Warn("shinedm client", "problem", err) }
	}
	if o.Progress == nil {
		o.Progress = func(string, int64, int64) {}
	}
	if o.Fetched == nil {
		o.Fetched = func(int) {}
	}
	return o
}

// Client is one device of a user. Its methods may be called concurrently, and
// several Clients, even in different processes, may share one Store.
type Client struct {
	options Options
	me      *self.User
	link    *link.Link
	db      *history.DB
	keys    *trust.Keys
	outbox  *outbox.Outbox
	loop    *reconcile.Loop
}

// New returns a device of account. It does not connect.
func New(ctx context.Context, account Account, options Options) (*Client, error) {
	if !envelope.ValidLogin(account.Login) {
		return nil, badLogin(account.Login)
	}
	if len(account.Key) != ed25519.PrivateKeySize {
		return nil, errors.New("the account has no key")
	}
	server, err := wire.TypedServerURL(account.Server)
	if err != nil {
		return nil, err
	}
	c := &Client{options: options.withDefaults(), me: &self.User{Login: account.Login, Server: server, Keys: account.Keys()}}
	c.me.Clock.Local = time.Now
	store := history.NewMemoryStore()
	if options.Store != nil {
		store = pagedStore{options.Store}
	}
	c.db, err = history.Open(ctx, store, c.me)
	if err != nil {
		return nil, err
	}
	c.joinRooms()
	if err := c.start(ctx, account); err != nil {
		return nil, err
	}
	return c, nil
}

// joinRooms builds the parts that docs/architecture.md describes.
func (c *Client) joinRooms() {
	o := c.options
	c.link = &link.Link{Me: c.me, HTTPClient: o.HTTPClient, DeviceName: o.DeviceName, RetryFor: o.RetryFor, Progress: o.Progress}
	c.keys = trust.New(c.link, c.db, o.Warn)
	if o.ConfirmKey != nil {
		c.keys.Confirm = c.confirmKey
	}
	in := &inbox.Inbox{Link: c.link, DB: c.db, Keys: c.keys, Warn: o.Warn, Fetched: o.Fetched}
	if o.FromNow {
		in.From = time.Now()
	}
	c.outbox = &outbox.Outbox{Me: c.me, Link: c.link, DB: c.db, Keys: c.keys, Warn: o.Warn}
	c.loop = &reconcile.Loop{
		Me: c.me, Link: c.link, DB: c.db, Keys: c.keys, Inbox: in, Outbox: c.outbox,
		Warn: o.Warn, Progress: o.Progress, SharesPins: o.Store != nil, Wallet: o.Wallet,
	}
	c.link.Keeper, c.outbox.Fetch = c.loop, c.loop.Fetch
}

// start stores what the account and the options ask for.
func (c *Client) start(ctx context.Context, account Account) error {
	err := c.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		if c.options.StrictKeys {
			tx.SetStrict(true)
		}
		if c.options.FromNow {
			tx.SetHandled(math.MaxUint64)
		}
	})
	if err != nil {
		return err
	}
	if err := c.keys.Expect(ctx, account.Contacts); err != nil {
		return err
	}
	return c.outbox.WithholdDoubtful(ctx)
}

// Close ends the Client's connection. Cancel Listen first. It does not close the Store.
func (c *Client) Close() error {
	if c.options.Store == nil {
		// No later Client could resume its sessions. Left behind, they would in time push the user's real devices off the list.
		ctx, cancel := context.WithTimeout(context.Background(), link.NoticeTimeout)
		defer cancel()
		_ = c.Logout(ctx)
	}
	c.link.Close()
	return nil
}

// Address returns the name by which users of other hosts write to this one, such as alice@a.example.
// It is empty if the user's server has no address host, or if this device has not yet connected to it.
func (c *Client) Address() string { return c.me.Address() }

// ChatLink returns a link that opens a web chat with this user. It is empty where Address is.
func (c *Client) ChatLink() string {
	if c.Address() == "" {
		return ""
	}
	return wire.ChatLink(c.me.Host().WebURL, c.Address())
}

// UserName returns the name under which this device knows the user that a person has typed: a login, an
// address or a chat link. An address at the user's own host is a plain login. Every method that takes a user applies it.
func (c *Client) UserName(typed string) (string, error) { return c.me.Resolve(typed) }
