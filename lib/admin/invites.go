package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxLabelLength, in characters, keeps the operator's lists readable.
const maxLabelLength = 80

// Invite is an invitation as the operator sees it. Scripts read its JSON form, so its names are fixed.
type Invite struct {
	ID string `json:"id"`
	// Code and Link are known only when the invitation is made.
	Code      string `json:"code,omitempty"`
	Link      string `json:"link,omitempty"`
	Uses      int64  `json:"uses"`
	ExpiresMs int64  `json:"expiresMs"`
	store.InviteNote
}

func inviteOf(stored store.Invite) Invite {
	return Invite{ID: stored.ID(), Uses: stored.UsesLeft, ExpiresMs: stored.ExpiresMs, InviteNote: stored.InviteNote}
}

// Invite makes an invitation. Given the server's address, it also makes a link.
func (d Data) Invite(ctx context.Context, uses int64, expires time.Time, server string, note store.InviteNote) (Invite, error) {
	if err := d.checkTakesInvites(ctx); err != nil {
		return Invite{}, err
	}
	note, err := d.checkNote(ctx, note)
	if err != nil {
		return Invite{}, err
	}
	code := rand.Text()
	stored := store.Invite{Hash: store.InviteHash(code), UsesLeft: uses, ExpiresMs: expires.UnixMilli(), InviteNote: note}
	invite := inviteOf(stored)
	invite.Code = code
	if server != "" {
		url, err := wire.TypedServerURL(server)
		if err != nil {
			return Invite{}, err
		}
		invite.Link = wire.InviteLink(wire.HTTPURL(url), code, note.Inviter)
	}
	if _, err := d.Store.PutRow(ctx, stored.Row()); err != nil {
		return Invite{}, fmt.Errorf("storing the invitation: %w", err)
	}
	return invite, nil
}

// checkNote returns the note with its inviter spelt as they registered.
func (d Data) checkNote(ctx context.Context, note store.InviteNote) (store.InviteNote, error) {
	note.Label = strings.TrimSpace(note.Label)
	notText := !utf8.ValidString(note.Label) || strings.ContainsFunc(note.Label, unicode.IsControl)
	if notText || utf8.RuneCountInString(note.Label) > maxLabelLength {
		return note, fmt.Errorf("a label is one line of at most %d characters", maxLabelLength)
	}
	if note.Inviter == "" {
		return note, nil
	}
	name, err := d.nameOf(ctx, note.Inviter)
	if err != nil {
		return note, err
	}
	inviter, err := d.Store.User(ctx, name)
	if errors.Is(err, store.ErrNotFound) || inviter.Deleted || store.IsForeign(name) {
		return note, fmt.Errorf("the inviter must be a user of this server, and %s is not", name)
	}
	note.Inviter = inviter.Login
	return note, err
}

// Invites lists the invitations that can still be used.
func (d Data) Invites(ctx context.Context, now time.Time) ([]Invite, error) {
	invites := []Invite{}
	err := store.EachRowIn(ctx, d.Store, store.InviteList, func(row store.Row) error {
		if stored := store.ParseInvite(row); stored.Open(now.UnixMilli()) {
			invites = append(invites, inviteOf(stored))
		}
		return nil
	})
	return invites, err
}

// CancelInvite takes an invitation's ID, code or link. The row stays until it
// expires, with no use left, so that importing an older export cannot bring it back.
func (d Data) CancelInvite(ctx context.Context, typed string) error {
	code, _, err := wire.TypedInvite(typed)
	if err != nil {
		code = strings.TrimSpace(typed) // It may be an ID.
	}
	found := false
	err = store.EachRowIn(ctx, d.Store, store.InviteList, func(row store.Row) (err error) {
		if row.Name == store.InviteHash(code) || strings.EqualFold(store.ParseInvite(row).ID(), code) {
			row.Count, found = 0, true
			_, err = d.Store.PutRow(ctx, row)
		}
		return err
	})
	if err == nil && !found {
		return errors.New("there is no such invitation; `shinedm admin invite list` shows those that are open")
	}
	return err
}
