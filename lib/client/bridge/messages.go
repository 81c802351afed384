package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

const (
	usualPage = 100
	maxPage   = 500
)

// findMessage fetches what is waiting if the message is not stored yet.
func (b *Bridge) findMessage(ctx context.Context, id string) (client.Message, error) {
	m, err := b.client.Message(ctx, id)
	if !errors.Is(err, client.ErrNotFound) {
		return m, err
	}
	if err := b.client.Sync(ctx); err != nil {
		return client.Message{}, err
	}
	return b.client.Message(ctx, id)
}

// catchUp fetches what is waiting, unless the bridge is connected and so gets everything as it comes.
func (b *Bridge) catchUp(ctx context.Context) error {
	if b.client.Live() {
		return nil
	}
	return b.client.Sync(ctx)
}

// currentMessage is for giving out a message's content, which may have been deleted since it was stored.
func (b *Bridge) currentMessage(ctx context.Context, id string) (client.Message, error) {
	if err := b.catchUp(ctx); err != nil {
		return client.Message{}, err
	}
	return b.findMessage(ctx, id)
}

// currentPeer returns the user in the path, once what is stored about them is current.
func (b *Bridge) currentPeer(r *http.Request) (string, error) {
	peer, err := b.client.UserName(r.PathValue("peer"))
	if err != nil {
		return "", withStatus{http.StatusBadRequest, err}
	}
	return peer, b.catchUp(r.Context())
}

// numberIn returns a query parameter that must lie between least and most, or usual if it is missing.
func numberIn(r *http.Request, name string, usual, least, most int) (int, error) {
	typed := r.URL.Query().Get(name)
	if typed == "" {
		return usual, nil
	}
	number, err := strconv.Atoi(typed)
	if err != nil || number < least || number > most {
		return 0, badRequest("%s must be a whole number from %d to %d, not %.40q", name, least, most, typed)
	}
	return number, nil
}

func (b *Bridge) listChats(w http.ResponseWriter, r *http.Request) error {
	if err := b.catchUp(r.Context()); err != nil {
		return err
	}
	chats, err := b.client.Chats(r.Context())
	if err != nil {
		return err
	}
	listed := []form.Chat{}
	for _, chat := range chats {
		listed = append(listed, form.OfChat(chat))
	}
	answer(w, http.StatusOK, map[string][]form.Chat{"chats": listed})
	return nil
}

func (b *Bridge) showHistory(w http.ResponseWriter, r *http.Request) error {
	limit, err := numberIn(r, "limit", usualPage, 1, maxPage)
	if err != nil {
		return err
	}
	peer, err := b.currentPeer(r)
	if err != nil {
		return err
	}
	page := client.Page{Before: r.URL.Query().Get("before"), After: r.URL.Query().Get("after"), Limit: limit}
	messages, err := b.client.HistoryPage(r.Context(), peer, page)
	if err != nil {
		return err
	}
	listed := []*form.Message{}
	for _, m := range messages {
		listed = append(listed, form.OfMessage(m))
	}
	answer(w, http.StatusOK, map[string][]*form.Message{"messages": listed})
	return nil
}

func (b *Bridge) showMessage(w http.ResponseWriter, r *http.Request) error {
	m, err := b.currentMessage(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, form.OfMessage(m))
	return nil
}

// readText returns the text of a request that can take nothing else, in any of a message's forms.
func (b *Bridge) readText(w http.ResponseWriter, r *http.Request) (text string, err error) {
	err = b.withBody(w, r, func(content body) error {
		draft, to, err := readDraft(content)
		if err != nil {
			return err
		}
		if len(to) > 0 || len(draft.Files) > 0 || draft.ReplyTo != "" {
			return badRequest("this route takes only a text")
		}
		if draft.Text == "" {
			return badRequest("the text is empty")
		}
		text = draft.Text
		return checkLength(text)
	})
	return text, err
}

func (b *Bridge) edit(w http.ResponseWriter, r *http.Request) error {
	text, err := b.readText(w, r)
	if err != nil {
		return err
	}
	m, err := b.findMessage(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if !m.Outgoing {
		return withStatus{http.StatusForbidden, fmt.Errorf("only %s, who wrote this message, can change it", m.From)}
	}
	m, err = b.client.Edit(r.Context(), m.ID, text)
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, form.OfMessage(m))
	return nil
}

// onMessage does something to the message in the path, and answers with 204.
func (b *Bridge) onMessage(w http.ResponseWriter, r *http.Request, do func(ctx context.Context, id string) error) error {
	m, err := b.findMessage(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := do(r.Context(), m.ID); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (b *Bridge) delete(w http.ResponseWriter, r *http.Request) error {
	return b.onMessage(w, r, b.client.Delete)
}

func (b *Bridge) markRead(w http.ResponseWriter, r *http.Request) error {
	return b.onMessage(w, r, b.client.MarkRead)
}

func (b *Bridge) react(w http.ResponseWriter, r *http.Request) error {
	emoji, err := b.readText(w, r)
	if err != nil {
		return err
	}
	return b.onMessage(w, r, func(ctx context.Context, id string) error {
		return b.client.React(ctx, id, strings.TrimSpace(emoji))
	})
}

func (b *Bridge) takeBackReaction(w http.ResponseWriter, r *http.Request) error {
	return b.onMessage(w, r, func(ctx context.Context, id string) error { return b.client.React(ctx, id, "") })
}
