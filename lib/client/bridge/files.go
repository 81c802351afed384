package bridge

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/e2ee"
)

// serveFile names no file and no type in its headers, since both would be the sender's text.
func (b *Bridge) serveFile(w http.ResponseWriter, r *http.Request) error {
	m, err := b.currentMessage(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	index, err := strconv.Atoi(r.PathValue("index"))
	if err != nil || index < 0 || index >= len(m.Files) {
		return withStatus{http.StatusNotFound, fmt.Errorf("there is no such file: the message has %d, numbered from 0", len(m.Files))}
	}
	file := m.Files[index]
	if file.Encrypted.Size <= smallSize {
		return b.writeFile(w, r, file)
	}
	return b.inTurn(r.Context(), func() error { return b.writeFile(w, r, file) })
}

func (b *Bridge) writeFile(w http.ResponseWriter, r *http.Request, file e2ee.File) error {
	content, err := b.client.Download(r.Context(), file)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	connection := http.NewResponseController(w)
	defer func() { _ = connection.SetWriteDeadline(time.Time{}) }()
	for piece := range slices.Chunk(content, smallSize) {
		_ = connection.SetWriteDeadline(time.Now().Add(stallLimit)) // A caller that stalls must not keep the turn.
		if _, err := w.Write(piece); err != nil {
			break // The caller has gone, and there is nobody else to tell.
		}
	}
	return nil
}
