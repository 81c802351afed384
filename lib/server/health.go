package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// healthLife is how long /healthz repeats an answer, so that calling it cannot keep the disk busy.
const healthLife = time.Second

// checkWritable really writes. Permissions alone say nothing of a full disk or one that has turned read-only.
func (d *data) checkWritable(ctx context.Context) error {
	if _, err := d.store.PutRow(ctx, store.Row{RowKey: store.ServerRow("lastWrite"), Count: time.Now().UnixMilli()}); err != nil {
		return fmt.Errorf("the database in %s cannot be written; check its owner, its permissions and the free space: %w", d.path, err)
	}
	if err := d.blobs.CheckWritable(); err != nil {
		return fmt.Errorf("no file can be stored in %s; check its owner, its permissions and the free space: %w", d.path, err)
	}
	return nil
}

// health serves GET /healthz.
type health struct {
	data *data
	log  *slog.Logger

	mu        sync.Mutex
	checkedAt time.Time
	err       error
}

func (h *health) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body := `{"ok":true}`
	if h.check(context.WithoutCancel(r.Context())) != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		body = `{"ok":false,"error":"STORAGE_FAILED","message":"the server cannot write its data; its log has the cause"}`
	}
	_, _ = w.Write([]byte(body)) // It fails only if the client has left.
}

func (h *health) check(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.checkedAt) > healthLife {
		err := h.data.checkWritable(ctx)
		if err != nil && h.err == nil {
			h.log.Error("the server is not healthy", "error", err)
		}
		h.checkedAt, h.err = time.Now(), err
	}
	return h.err
}
