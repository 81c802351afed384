package client

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
)

// MaxNickname is the most characters in a nickname.
const MaxNickname = 64

// SetNickname says what this user calls another, for Chat.Nickname on all of this user's devices. An empty one
// removes it. No server and no other user can read it. Blanks around it are dropped.
func (c *Client) SetNickname(ctx context.Context, user, nickname string) error {
	nickname = strings.TrimSpace(nickname)
	if !validNickname(nickname) {
		return link.Errorf(ErrBadDraft, "a nickname is one line of at most %d characters", MaxNickname)
	}
	pinned, err := c.pinnedName(ctx, user)
	if err != nil {
		return err
	}
	return c.loop.SetFact(ctx, history.FactNickname, pinned, nickname)
}

// pinnedName returns a user's name in lower case. It asks a server only about a user whom this device has never met.
func (c *Client) pinnedName(ctx context.Context, typed string) (string, error) {
	name, err := c.UserName(typed)
	if err != nil {
		return "", err
	}
	pin, err := c.keys.Pin(ctx, name)
	if err != nil || pin.Key != nil {
		return strings.ToLower(name), err
	}
	record, _, err := c.keys.LookUp(ctx, link.Route{}, typed)
	return strings.ToLower(record.Login), err
}

func validNickname(text string) bool {
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= MaxNickname && !strings.ContainsFunc(text, unicode.IsControl)
}

func nicknameOf(tx *history.Tx, peer string) string {
	if nickname := tx.Fact(history.FactNickname, strings.ToLower(peer)).Value; validNickname(nickname) {
		return nickname
	}
	return ""
}
