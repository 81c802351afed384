package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

type listenCmd struct {
	Once     bool `help:"Show what is waiting, then exit."`
	MarkRead bool `help:"Mark what is shown as read, and tell its senders."`
	home
}

func (*listenCmd) Help() string {
	return `It starts with whatever no earlier "listen" has shown, and reconnects by itself. Ctrl-C ends it.

Examples:

	shinedm listen
	shinedm listen --once --json`
}

type eventJSON struct {
	Event client.EventKind `json:"event"`
	Peer  string           `json:"peer,omitempty"`
	*messageJSON
}

func (l *listenCmd) Run(ctx context.Context) error {
	errCaughtUp := errors.New("caught up")
	err := l.use(ctx, func(c *client.Client) error {
		// Listen waits for a server for ever, which a single pass should not.
		if l.Once {
			if err := c.Sync(ctx); err != nil {
				return err
			}
		}
		return c.Listen(ctx, func(event client.Event) error {
			if event.Kind == client.EventCaughtUp && l.Once {
				return errCaughtUp
			}
			if err := l.show(event); err != nil {
				return err
			}
			if l.MarkRead && event.Kind == client.EventMessage && !event.Message.Outgoing {
				markRead(ctx, c, event.Message)
			}
			return nil
		})
	})
	if errors.Is(err, errCaughtUp) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (l *listenCmd) show(event client.Event) error {
	value := eventJSON{event.Kind, event.Peer, toJSON(event.Message)}
	switch event.Kind {
	case client.EventMessage, client.EventEdited:
		return l.print(value, messageLines(event.Message))
	case client.EventDeleted, client.EventRead:
		return l.print(value, fmt.Sprintf("%s (%s)", heading(event.Message), event.Kind))
	case client.EventReaction, client.EventUndelivered:
	case client.EventCleared:
		return l.print(value, clearedLine(event.Peer, event.Message.Time))
	case client.EventCaughtUp:
		if l.JSON {
			return l.print(eventJSON{Event: event.Kind}, "")
		}
		l.note("Listening. Ctrl-C ends it.")
	}
	return nil
}

func clearedLine(peer string, at time.Time) string {
	return fmt.Sprintf("%s  (the conversation with %s was cleared up to here)", localTime(at), peer)
}

// markRead only warns if it fails: the messages have been shown, which was the job.
func markRead(ctx context.Context, c *client.Client, through client.Message) {
	if err := c.MarkRead(ctx, through.ID); err != nil && ctx.Err() == nil && !errors.Is(err, client.ErrNotFound) {
		complain(fmt.Errorf("warning: could not send read receipts: %w", err))
	}
}

// catchUp is the flag of the commands that can work from what is stored.
type catchUp struct {
	Offline bool `help:"Show what is stored here without asking the server."`
}

// thenShow runs show even if the server cannot be asked, and fails afterwards so that scripts notice.
func (u catchUp) thenShow(ctx context.Context, c *client.Client, show func(online bool) error) error {
	if u.Offline {
		return show(false)
	}
	syncErr := c.Sync(ctx)
	if err := show(syncErr == nil); err != nil || syncErr == nil {
		return err
	}
	return fmt.Errorf("newer messages may be missing: %w", syncErr)
}

type historyCmd struct {
	Peer       string `arg:"" help:"The other person's login."`
	Last       uint   `short:"n" placeholder:"N" help:"Show only the last N messages."`
	KeepUnread bool   `help:"Do not mark the conversation as read, and send no receipts."`
	catchUp
	home
}

func (*historyCmd) Help() string {
	return `It fetches what is new first. Each message has an id, which edit, delete and download take.

Examples:

	shinedm history bob
	shinedm history bob --last 20 --keep-unread`
}

func (h *historyCmd) Run(ctx context.Context) error {
	h.Peer = strings.TrimSpace(h.Peer)
	return h.use(ctx, func(c *client.Client) error {
		return h.thenShow(ctx, c, func(online bool) error { return h.show(ctx, c, online) })
	})
}

func (h *historyCmd) show(ctx context.Context, c *client.Client, online bool) error {
	messages, err := c.History(ctx, h.Peer, int(h.Last))
	if err != nil {
		return err
	}
	chats, err := c.Chats(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(chats, func(chat client.Chat) bool { return strings.EqualFold(chat.Peer, h.Peer) })
	if i < 0 && online {
		if _, err := c.Contact(ctx, h.Peer); err != nil {
			return err
		}
	}
	reachesStart := h.Last == 0 || len(messages) < int(h.Last)
	if i >= 0 && !chats[i].ClearedAt.IsZero() && reachesStart && !h.JSON {
		fmt.Println(clearedLine(chats[i].Peer, chats[i].ClearedAt))
	}
	for _, m := range messages {
		if err := h.print(toJSON(m), messageLines(m)); err != nil {
			return err
		}
	}
	if len(messages) == 0 {
		h.note("No messages with %s.", h.Peer)
	} else if online && !h.KeepUnread {
		markRead(ctx, c, messages[len(messages)-1])
	}
	return nil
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

type chatJSON struct {
	Peer      string       `json:"peer"`
	Unread    int          `json:"unread"`
	Last      *messageJSON `json:"last,omitempty"`
	ClearedAt time.Time    `json:"clearedAt,omitzero"`
}

func (k *chatsCmd) Run(ctx context.Context) error {
	return k.use(ctx, func(c *client.Client) error {
		return k.thenShow(ctx, c, func(bool) error {
			chats, err := c.Chats(ctx)
			if err != nil {
				return err
			}
			return k.show(chats)
		})
	})
}

func (k *chatsCmd) show(chats []client.Chat) error {
	if len(chats) == 0 {
		k.note("No conversations yet. To start one, run: shinedm send LOGIN TEXT")
	}
	width := 0
	for _, chat := range chats {
		width = max(width, len(chat.Peer))
	}
	for _, chat := range chats {
		value := chatJSON{Peer: chat.Peer, Unread: chat.Unread, ClearedAt: chat.ClearedAt.UTC()}
		last := "(no messages)"
		if chat.Last != nil {
			value.Last = toJSON(*chat.Last)
			last = fmt.Sprintf("%s  %s: %.48s", localTime(chat.Last.Time), chat.Last.From, preview(*chat.Last))
		}
		if err := k.print(value, fmt.Sprintf("%-*s %3d unread  %s", width, chat.Peer, chat.Unread, last)); err != nil {
			return err
		}
	}
	return nil
}

func preview(m client.Message) string {
	switch {
	case m.Err != nil:
		return "(" + m.Err.Error() + ")"
	case m.Text == "" && len(m.Files) > 0:
		return "+ " + oneLine(m.Files[0].Name)
	}
	return oneLine(m.Text)
}
