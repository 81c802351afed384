package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/reconcile"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Unfinished is what the user's servers still lack. It is stored, and every Sync and Listen goes on with it.
type Unfinished struct {
	// Blocks counts the messages, deletions and notes that have yet to be given to a server, once for each server.
	Blocks int
	// Facts counts the blocked users and the sign-outs that a server or the other devices have yet to be told.
	Facts int
	// Held counts the blocks on a former server that cannot be carried until their signer's key is trusted or found.
	Held int
	// Waiting are the blocks that a server does not take for now. Left are those that were given up. Both stay on this device.
	Waiting, Left []LeftBehind
	// Former are the servers that the user has left, and that have not yet been told to erase the user's copies.
	// They are asked again from time to time, for 30 days.
	Former []string
}

// Done reports whether all is done that can be. Look at Left too.
func (u Unfinished) Done() bool { return u.Blocks+u.Facts+u.Held+len(u.Waiting) == 0 }

// LeftBehind is a block that a server could not be given.
type LeftBehind struct {
	// ID is that of the Message that the block is, or deletes.
	ID string
	// Code is that of the refusal. FILE_NOT_FOUND means that no server has one of the message's files any more.
	Code     string
	Deletion bool
	Server   string
	// TextKept says that Server has the message without its files.
	TextKept bool
}

// ShortID returns what Message.ShortID does.
func (b LeftBehind) ShortID() string { return history.ShortID(b.ID) }

// Cause says in plain words why the server does not have the block.
func (b LeftBehind) Cause() string {
	if cause, ok := leftCauses[b.Code]; ok {
		return cause
	}
	return fmt.Sprintf("the server refused it as %.40q", b.Code)
}

var leftCauses = map[string]string{
	wire.CodeFileNotFound:         "no server has its file any more",
	reconcile.CodeFilesOutOfReach: "the server that has its file cannot be reached just now",
	wire.CodeTooLarge:             "its file is too large for the server",
	wire.CodeQuotaExceeded:        "you have no room left on the server",
	wire.CodeStorageFull:          "the server is out of room",
	wire.CodeUserSuspended:        "the server has suspended you",
	wire.CodeUserNotFound:         "the server does not know the other user",
	wire.CodeDirectoryUnavailable: "the server cannot look the other user up just now",
	wire.CodeHostNotAllowed:       "the server does not deal with the other user's host",
	wire.CodeBadSignature:         "the server does not know the key that signed it",
	wire.CodeBadBlock:             "the server cannot read it, and may be too old for messages that disappear",
	wire.CodeTimeInFuture:         "it is dated ahead of the server's clock",
	reconcile.CodeKeyHeld:         "the other user's key has changed, and is not trusted yet",
}

// Restored reports what one server was given.
type Restored struct {
	Server string
	// Messages counts those that the server now has, whether or not it had them before.
	Messages int
	// Left are the messages and deletions that it does not have whole. They stay on this device.
	Left []LeftBehind
}

// Sync stores all that the server holds for this device, gives the user's servers what they lack, and returns.
// If only the giving cannot be finished, it warns with ErrUnfinished. Listen still reports
// what Sync has fetched, whether it is running now or starts later.
//
// A new device gets the newest first, so History is of use while Sync is still running.
func (c *Client) Sync(ctx context.Context) error {
	_, err := c.sync(ctx, false)
	if errors.Is(err, ErrUnfinished) {
		c.options.Warn(err)
		return nil
	}
	return err
}

// KeepsHistory reports whether this device has ever fetched its whole history, and so is not one that only
// sends or that started FromNow. Such a device should Sync before it sends, to learn of timers. It does not connect.
func (c *Client) KeepsHistory(ctx context.Context) (bool, error) {
	return history.Read(ctx, c.db, func(tx *history.Tx) bool {
		return tx.Settled() && !slices.ContainsFunc(tx.Listed(), func(url string) bool { return tx.Server(url).Skipped })
	})
}

// Reconcile is a thorough Sync. It visits every server now, where Sync looks at those beside the first only hourly, and it
// waits for failures that may pass. If the result is not Done, the error is ErrUnfinished.
func (c *Client) Reconcile(ctx context.Context) (Unfinished, error) { return c.sync(ctx, true) }

func (c *Client) sync(ctx context.Context, thorough bool) (Unfinished, error) {
	trouble, syncErr := c.loop.Sync(ctx, thorough)
	left, err := c.Unfinished(context.WithoutCancel(ctx))
	switch {
	case syncErr != nil:
		return left, syncErr
	case err != nil:
		return left, err
	case !left.Done() && trouble != nil:
		return left, fmt.Errorf("%w: %w", ErrUnfinished, trouble)
	case !left.Done():
		return left, ErrUnfinished
	case trouble != nil:
		c.options.Warn(trouble)
	}
	return left, nil
}

// Unfinished returns what the user's servers still lack. It does not connect.
func (c *Client) Unfinished(ctx context.Context) (Unfinished, error) {
	status, err := c.loop.Status(ctx)
	return Unfinished{
		Blocks: status.Blocks, Facts: status.Facts, Held: status.Held, Former: status.Former,
		Waiting: leftBehind(status.Waiting), Left: leftBehind(status.Left),
	}, err
}

func leftBehind(all []reconcile.LeftBehind) (converted []LeftBehind) {
	for _, one := range all {
		converted = append(converted, LeftBehind(one))
	}
	return converted
}

// SetAccessServers changes where the user's messages are sent, and then runs Reconcile, which gives each new server the
// history, its files and the block list. The old servers may be gone, as long as the one with the user's record is not.
// It returns a report for each new server. If it is cut short after the change, any Sync or Listen goes on with it.
func (c *Client) SetAccessServers(ctx context.Context, servers ...string) ([]Restored, error) {
	servers, err := wire.TypedServerURLs(servers)
	if err != nil {
		return nil, err
	}
	if len(servers) == 0 {
		return nil, errors.New("name at least one access server")
	}
	before, err := c.loop.SetServers(ctx, servers)
	if err != nil {
		return nil, err
	}
	added := link.Without(servers, before...)
	err = c.db.View(ctx, func(tx *history.Tx) {
		for _, url := range tx.Listed() {
			if tx.HasDebts(url) && len(tx.Former()) > 0 { // An earlier call was cut short.
				added = link.Distinct(added, []string{url})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return c.reconcileAndReport(ctx, added)
}

// Restore is Reconcile that offers each access server the whole history, with what was given up before.
// A device notices by itself when a server has lost data, so it is seldom needed. It is safe to repeat.
func (c *Client) Restore(ctx context.Context) ([]Restored, error) {
	// Logging in brings the list of access servers up to date.
	err := c.link.Reach(ctx, link.Route{Login: true}, func(cn *link.Conn) error { return cn.NeedAdditions("take a history") })
	if err != nil {
		return nil, err
	}
	if err := c.loop.Reopen(ctx); err != nil {
		return nil, err
	}
	listed, err := history.Read(ctx, c.db, (*history.Tx).Listed)
	if err != nil {
		return nil, err
	}
	return c.reconcileAndReport(ctx, listed)
}

func (c *Client) reconcileAndReport(ctx context.Context, servers []string) (reports []Restored, err error) {
	left, failure := c.Reconcile(ctx)
	if failure != nil && !errors.Is(failure, ErrUnfinished) {
		if link.Classify(failure) == link.Passing {
			failure = fmt.Errorf("%w: %w", ErrUnfinished, failure)
		}
		return nil, failure
	}
	err = c.db.View(ctx, func(tx *history.Tx) {
		for _, url := range tx.Listed() {
			if !wire.Lists(servers, url) {
				continue
			}
			elsewhere := func(b LeftBehind) bool { return b.Server != url }
			reports = append(reports, Restored{
				Server: url, Messages: tx.MessagesAt(url), Left: slices.DeleteFunc(slices.Concat(left.Left, left.Waiting), elsewhere),
			})
		}
	})
	return reports, errors.Join(failure, err)
}
