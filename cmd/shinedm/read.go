package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

// markRead only warns if it fails: the messages have been shown, which was the job.
func markRead(ctx context.Context, c *client.Client, through client.Message) (marked bool) {
	err := c.MarkRead(ctx, through.ID)
	if err != nil && ctx.Err() == nil && !errors.Is(err, client.ErrNotFound) {
		warn(fmt.Errorf("could not send read receipts: %w", err))
	}
	return err == nil
}

// catchUp is the flag of the commands that can work from what is stored.
type catchUp struct {
	Offline bool `help:"Show what is stored here without asking the server."`
}

// thenShow runs show even if the server cannot be asked, and fails afterwards so that scripts notice.
func (u catchUp) thenShow(ctx context.Context, h *home, show func(c *client.Client, online bool) error) error {
	h.offline = u.Offline
	return h.use(ctx, func(c *client.Client) error {
		if u.Offline {
			return show(c, false)
		}
		syncErr := h.sync(ctx, c)
		if err := show(c, syncErr == nil); err != nil || syncErr == nil {
			return err
		}
		return fmt.Errorf("newer messages may be missing: %w", syncErr)
	})
}

type historyCmd struct {
	Peer       string `arg:"" help:"The other person's login or address."`
	Last       uint   `short:"n" placeholder:"N" help:"Show only the last N messages."`
	Since      string `placeholder:"WHEN" help:"Show only what was written since a date, a time or an age: 2026-05-28, \"2026-05-28 20:14\", 90m, 2d."`
	KeepUnread bool   `help:"Do not mark the conversation as read, and send no receipts."`
	catchUp
	home
}

func (*historyCmd) Help() string {
	return `It fetches what is new first. Each message has an id, which edit, delete and download take.

Examples:

	shinedm history bob
	shinedm history bob --last 20 --keep-unread
	shinedm history bob@b.example --since 2d`
}

func (h *historyCmd) Run(ctx context.Context) (err error) {
	var since time.Time
	if h.Since != "" {
		if since, err = parseSince(h.Since, time.Now()); err != nil {
			return codedError{err, exitUsage}
		}
	}
	return h.thenShow(ctx, &h.home, func(c *client.Client, online bool) error { return h.show(ctx, c, since, online) })
}

func (h *historyCmd) show(ctx context.Context, c *client.Client, since time.Time, online bool) error {
	page := client.Page{Since: since}
	if h.Last > 0 {
		page = client.Page{Limit: int(min(h.Last, math.MaxInt32))}
	}
	messages, err := c.HistoryPage(ctx, h.Peer, page)
	if err != nil {
		return err
	}
	messages = slices.DeleteFunc(messages, func(m client.Message) bool { return m.Time.Before(since) })
	chat, err := c.Chat(ctx, h.Peer)
	if err == nil && online && chat.Last == nil && chat.ClearedAt.IsZero() {
		_, err = c.Contact(ctx, h.Peer)
	}
	if err != nil {
		return err
	}
	reachesStart := h.Last == 0 || len(messages) < page.Limit
	if chat.ClearedAt.After(since) && reachesStart && !h.JSON {
		fmt.Println(clearedLine(chat.Peer, chat.ClearedAt))
	}
	changes, err := c.KeyChanges(ctx, chat.Peer)
	if err != nil {
		return err
	}
	if !reachesStart && len(messages) > 0 {
		since = messages[0].Time
	}
	notices := slices.DeleteFunc(noticesOf(chat, changes), func(n notice) bool { return n.at.Before(since) })
	if err := h.printInOrder(messages, notices); err != nil {
		return err
	}
	switch {
	case len(messages) == 0 && (online || h.Offline):
		h.note("No messages with %s.", chat.Peer)
	case len(messages) > 0 && online && !h.KeepUnread:
		markRead(ctx, c, messages[len(messages)-1])
	}
	return h.remind(ctx, c, chat.Peer)
}

// notice is a line of a history that is no message.
type notice struct {
	at   time.Time
	line string
}

// noticesOf returns, oldest first, a notice for each change of key and one for the present timer.
func noticesOf(chat client.Chat, changes []client.KeyChange) (notices []notice) {
	for _, change := range changes {
		notices = append(notices, notice{change.Time, keyChangeLine(change)})
	}
	if !chat.Timer.SetAt.IsZero() {
		notices = append(notices, notice{chat.Timer.SetAt, timerLine(chat.Peer, chat.Timer)})
	}
	slices.SortStableFunc(notices, func(a, b notice) int { return a.at.Compare(b.at) })
	return notices
}

// printInOrder puts the notices among the messages. JSON has only the messages.
func (h *historyCmd) printInOrder(messages []client.Message, notices []notice) error {
	if h.JSON {
		notices = nil
	}
	for _, m := range messages {
		for ; len(notices) > 0 && !notices[0].at.After(m.Time); notices = notices[1:] {
			fmt.Println(notices[0].line)
		}
		if err := h.print(form.OfMessage(m), messageLines(m)); err != nil {
			return err
		}
	}
	for _, n := range notices {
		fmt.Println(n.line)
	}
	return nil
}

// remind warns of what waits for the user, about peer or, with no peer, about anyone.
func (h *home) remind(ctx context.Context, c *client.Client, peer string) error {
	if _, err := h.remindOfHeldKeys(ctx, c, peer); err != nil {
		return err
	}
	return remindOfUnsent(ctx, c)
}

type chatsCmd struct {
	catchUp
	home
}

func (*chatsCmd) Help() string {
	return `Examples:

	shinedm chats
	shinedm chats --json`
}

func (k *chatsCmd) Run(ctx context.Context) error {
	return k.thenShow(ctx, &k.home, func(c *client.Client, online bool) error {
		chats, err := c.Chats(ctx)
		if err != nil {
			return err
		}
		if len(chats) == 0 && (online || k.Offline) {
			k.note("No conversations yet. To start one, run: shinedm send LOGIN TEXT")
		}
		if err := k.show(chats); err != nil {
			return err
		}
		return k.remind(ctx, c, "")
	})
}

func (k *chatsCmd) show(chats []client.Chat) error {
	width := 0
	for _, chat := range chats {
		width = max(width, utf8.RuneCountInString(chatName(chat)))
	}
	for _, chat := range chats {
		last := "(no messages)"
		if chat.Last != nil {
			last = fmt.Sprintf("%s  %s: %.48s", localTime(chat.Last.Time), chat.Last.From, preview(*chat.Last))
		}
		if err := k.print(form.OfChat(chat), fmt.Sprintf("%-*s %3d unread  %s", width, chatName(chat), chat.Unread, last)); err != nil {
			return err
		}
	}
	return nil
}

// chatName keeps the login first, since commands take that and not the nickname.
func chatName(chat client.Chat) string {
	if chat.Nickname == "" {
		return chat.Peer
	}
	return chat.Peer + " (" + oneLine(chat.Nickname) + ")"
}

func preview(m client.Message) string {
	switch {
	case m.Undelivered != nil:
		return "(not delivered) " + oneLine(m.Text)
	case m.Err != nil:
		return "(" + m.Err.Error() + ")"
	case m.Text == "" && len(m.Files) > 0:
		return "+ " + oneLine(m.Files[0].Name)
	}
	return oneLine(m.Text)
}
