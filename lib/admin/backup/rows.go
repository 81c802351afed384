package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has the lines for a store's rows. Counters are left out, since they are counted again.

// rows writes the address host last of all, so that it is there if any exported block needs it.
func (e *exporter) rows(ctx context.Context) error {
	err := e.Store.EachRow(ctx, func(row store.Row) error {
		switch kind, owner := row.Owner(); kind {
		case store.InviteList:
			i := store.ParseInvite(row)
			return e.write("invite", &invite{i.Hash, i.UsesLeft, i.ExpiresMs, i.Label, i.Inviter})
		case store.RowsBlocks:
			return e.write("blocked", &blocked{Login: owner, Blocked: row.Name})
		case store.RowsAnswered:
			return e.write("answered", &answered{Login: owner, Other: row.Name})
		case store.RowsSuspended:
			return e.write("suspension", &suspension{Login: owner})
		case store.RowsMoved:
			return e.write("moved", &moved{Login: owner, Complete: row.RowKey == store.MoveCompleteRow(owner), TimeMs: row.Count})
		case store.AliasList:
			return e.write("alias", &alias{URL: row.Name})
		case store.RowsUndelivered:
			u, err := store.ParseUndelivered(row)
			if err != nil || u.HasExpired(e.now) {
				return err
			}
			return e.write("undelivered", &undelivered{u.Login, u.Key.String(), u.Server, u.Digest, u.MessageKey, u.Code, u.ExpiresMs})
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("exporting invitations, blocks, suspensions and moves: %w", err)
	}
	host, err := store.StoredHost(ctx, e.Store)
	if err != nil || host == "" {
		return err
	}
	return e.write("addressHost", &addressHost{Host: host})
}

// addRow leaves a row that is already there as it is.
func (im *importer) addRow(ctx context.Context, row store.Row) error {
	_, err := im.Store.AddRow(ctx, row)
	return err
}

func require(ok bool, need string) error {
	if !ok {
		return errors.New(need)
	}
	return nil
}

type invite struct {
	Hash      string `json:"hash"` // the SHA-256 of the code in upper case, in hex
	UsesLeft  int64  `json:"usesLeft"`
	ExpiresMs int64  `json:"expiresMs"`
	Label     string `json:"label,omitempty"`
	Inviter   string `json:"inviter,omitempty"`
}

func (i *invite) validate() error {
	return require(len(i.Hash) == 2*sha256.Size && i.UsesLeft >= 0 && i.ExpiresMs > 0, "an invitation needs a hash, a number of uses and an expiry")
}

func (i *invite) restore(ctx context.Context, im *importer) error {
	note := store.InviteNote{Label: i.Label, Inviter: i.Inviter}
	return im.addRow(ctx, store.Invite{Hash: i.Hash, UsesLeft: i.UsesLeft, ExpiresMs: i.ExpiresMs, InviteNote: note}.Row())
}

type blocked struct {
	Login   string `json:"login"`
	Blocked string `json:"blocked"`
}

func (b *blocked) validate() error {
	return require(envelope.ValidLogin(b.Login) && envelope.ValidUser(b.Blocked), "a block needs two users")
}

func (b *blocked) restore(ctx context.Context, im *importer) error {
	return im.addRow(ctx, store.Row{RowKey: store.BlockRow(b.Login, b.Blocked)})
}

// answered says that a user has written to the other, who is therefore no stranger to them.
type answered struct {
	Login string `json:"login"`
	Other string `json:"other"`
}

func (a *answered) validate() error {
	return require(envelope.ValidLogin(a.Login) && envelope.ValidUser(a.Other), "an answer needs two users")
}

func (a *answered) restore(ctx context.Context, im *importer) error {
	return im.addRow(ctx, store.Row{RowKey: store.AnsweredRow(a.Login, a.Other)})
}

type suspension struct {
	Login string `json:"login"`
}

func (s *suspension) validate() error {
	return require(envelope.ValidUser(s.Login), "a suspension needs a user")
}

func (s *suspension) restore(ctx context.Context, im *importer) error {
	if _, planned := im.changed[s.Login]; !planned {
		im.changed[s.Login] = 0 // The job closes their connections.
	}
	return im.addRow(ctx, store.Row{RowKey: store.SuspensionRow(s.Login)})
}

type undelivered struct {
	Login      string `json:"login"`
	Key        string `json:"key"`
	Server     string `json:"server"`
	Digest     string `json:"digest,omitempty"`
	MessageKey string `json:"messageKey"`
	Code       string `json:"code"`
	ExpiresMs  int64  `json:"expiresMs,omitempty"`
}

func (u *undelivered) validate() error {
	_, err := store.ParseKey(u.Key)
	return require(err == nil && envelope.ValidLogin(u.Login) && u.Server != "", "an undelivered block needs a login, a key and a server")
}

func (u *undelivered) restore(ctx context.Context, im *importer) error {
	key, _ := store.ParseKey(u.Key) // validate refuses one that does not parse.
	entry := store.Undelivered{
		Login: u.Login, Key: key, Server: u.Server, Digest: u.Digest, MessageKey: u.MessageKey, Code: u.Code, ExpiresMs: u.ExpiresMs,
	}
	if entry.HasExpired(im.now()) {
		return nil
	}
	return im.addRow(ctx, entry.Row())
}

// moved says that a user has left the server or, with Complete, that a device of theirs has carried everything away.
type moved struct {
	Login    string `json:"login"`
	Complete bool   `json:"complete,omitempty"`
	TimeMs   int64  `json:"timeMs"`
}

func (m *moved) validate() error {
	return require(envelope.ValidUser(m.Login) && m.TimeMs > 0, "a move needs a user and a time")
}

func (m *moved) restore(ctx context.Context, im *importer) error {
	key := store.LeftRow(m.Login)
	if m.Complete {
		key = store.MoveCompleteRow(m.Login)
	}
	return im.addRow(ctx, store.Row{RowKey: key, Count: m.TimeMs})
}

// alias is a URL that has led to the server itself.
type alias struct {
	URL string `json:"url"`
}

func (a *alias) validate() error {
	url, err := wire.ServerURL(a.URL)
	return require(err == nil && url == a.URL, "an alias needs a server's URL")
}

func (a *alias) restore(ctx context.Context, im *importer) error {
	return im.addRow(ctx, store.Row{RowKey: store.AliasRow(a.URL)})
}

// addressHost is the host at which an address in the export's blocks is a plain user.
type addressHost struct {
	Host string `json:"host"`
}

func (a *addressHost) validate() error {
	return require(envelope.ValidHost(a.Host), "the address host is no host")
}
