// Package client is the Go SDK: one device of one user.
//
// A Client encrypts and signs what it sends, and verifies what it receives before
// it stores and acknowledges it. It connects when it first needs to, retries what
// is worth retrying, and moves to another of the user's access servers when one fails.
//
// The package links no database. Package sqlitestore keeps a device's state on disk.
package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Errors that callers can test for with errors.Is.
var (
	// ErrUnreachable says that no server answered. What was being sent may have arrived all the same.
	ErrUnreachable = errors.New("cannot reach the server")
	// ErrCleared says that a message may have been delivered and then cleared, so Send did not repeat it.
	ErrCleared = errors.New("the conversation was cleared while the message was on its way, so it was not sent again")
	// ErrNotFound says that there is no such user, message, file or device.
	ErrNotFound = errors.New("not found")
	// ErrRevoked says that this device's session was closed. Login starts a new one.
	ErrRevoked = errors.New("this device was signed out")
	// ErrWrongKey says that the server knows the account's login under another key.
	ErrWrongKey = errors.New("the server has another key for this login")
)

// ServerError is a server's refusal: its Status, its Code, and a Message that is the server's own text.
type ServerError = wire.Error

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
	// StrictKeys refuses a contact's changed key until Trust is called with it. Calls that would encrypt
	// to it fail with ErrKeyChanged, and what it signs waits on the server. Without StrictKeys
	// or ConfirmKey, a changed key is only a warning, and a server that lies about it reads the next message.
	StrictKeys bool
	// ConfirmKey is asked before anything is encrypted to a changed key, unless StrictKeys is set.
	// If it returns nil the key is trusted from then on. It returns ErrKeyChanged to refuse.
	ConfirmKey func(context.Context, *KeyChange) error
}

// Client is one device of a user. Its methods may be called concurrently, and
// several Clients, even in different processes, may share one Store.
type Client struct {
	account Account
	me      string // the login, in lower case
	options Options
	clock   clock
	started time.Time

	store   Store
	commits commits
	changed signal // fired whenever the store may hold new events

	recipients sync.Map // login in lower case -> recentContact
	ownHost    atomic.Pointer[ownHost]
	listening  atomic.Pointer[receiver] // Listen's, once it has caught up
	outbox     outbox
	// resigning and moving each keep a background task from running inside itself, or twice.
	resigning, moving sync.Mutex

	mu     sync.Mutex
	closed bool
	shared *conn // serves requests that need no login
	turn   int   // counts failures; it picks the server that shared dials
}

// New returns a device of account. It does not connect.
func New(ctx context.Context, account Account, options Options) (*Client, error) {
	if !envelope.ValidLogin(account.Login) {
		return nil, badLogin(account.Login)
	}
	if len(account.Key) != ed25519.PrivateKeySize {
		return nil, errors.New("the account has no key")
	}
	var err error
	if account.Server, err = wire.TypedServerURL(account.Server); err != nil {
		return nil, err
	}
	options.DeviceName = cmp.Or(options.DeviceName, "shinedm Go client")
	options.RetryFor = cmp.Or(options.RetryFor, 30*time.Second)
	options.HTTPClient = cmp.Or(options.HTTPClient, http.DefaultClient)
	if options.Warn == nil {
		options.Warn = func(err error) { slog.Warn("shinedm client", "problem", err) }
	}
	if options.Progress == nil {
		options.Progress = func(string, int64, int64) {}
	}
	if options.Fetched == nil {
		options.Fetched = func(int) {}
	}
	c := &Client{account: account, me: strings.ToLower(account.Login), options: options, store: options.Store, started: time.Now()}
	c.clock.local = time.Now
	if c.store == nil {
		c.store = newMemoryStore()
	}
	host := &ownHost{}
	c.ownHost.Store(host)
	err = c.update(ctx, func(l *ledger) {
		l.adoptRetired(account)
		l.get(keyOwnHost, host)
		l.claim(account.publicKey())
		if options.FromNow {
			l.skipEvents()
		}
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the Client's connection. Cancel Listen first. It does not close the Store.
func (c *Client) Close() error {
	if c.options.Store == nil {
		// No later Client could resume its sessions. Left behind, they would in time push the user's real devices off the list.
		ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
		defer cancel()
		_ = c.Logout(ctx)
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.dropShared()
	return nil
}

func badLogin(login string) error {
	return fmt.Errorf("%.80q is not a login: %s", login, envelope.LoginRule)
}

// notFound is an ErrNotFound with a sentence of its own.
type notFound string

func (n notFound) Error() string { return string(n) }
func (notFound) Unwrap() error   { return ErrNotFound }
