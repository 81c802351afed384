package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/shine-dm/shinedm/lib/client"
)

// findMessage fetches what is waiting if the message is not stored yet. With a webhook the bridge is always up to date.
func (b *Bridge) findMessage(ctx context.Context, id string) (client.Message, error) {
	m, err := b.client.Message(ctx, id)
	if errors.Is(err, client.ErrNotFound) && b.options.Webhook == "" {
		if err = b.client.Sync(ctx); err == nil {
			m, err = b.client.Message(ctx, id)
		}
	}
	return m, err
}

// serveFile names no file and no type in its headers, since both would be the sender's text.
func (b *Bridge) serveFile(w http.ResponseWriter, r *http.Request) error {
	if b.options.Webhook == "" { // The message may have been deleted since it was stored.
		if err := b.client.Sync(r.Context()); err != nil {
			return err
		}
	}
	m, err := b.client.Message(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	index, err := strconv.Atoi(r.PathValue("index"))
	if err != nil || index < 0 || index >= len(m.Files) {
		return withStatus{http.StatusNotFound, fmt.Errorf("there is no such file: the message has %d, numbered from 0", len(m.Files))}
	}
	content, err := b.client.Download(r.Context(), m.Files[index])
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content) // The caller has gone, and there is nobody else to tell.
	return nil
}
