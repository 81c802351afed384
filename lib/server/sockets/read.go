package sockets

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/core"
)

const (
	// maxInFlight is how many of a connection's requests run at once. The next is not read until one ends.
	maxInFlight = 64
	// requestTimeout is how long a request may take to arrive, once it has begun.
	requestTimeout = 30 * time.Second
	// maxReusedBuffer keeps a few large requests from making every buffer large.
	maxReusedBuffer = 8 << 10
)

var requestBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readRequests runs until the connection ends.
func (h *Hub) readRequests(s *socket) {
	inFlight := make(chan struct{}, maxInFlight)
	caller := core.Caller{ConnID: s.id}
	reply := func(_ int, frame []byte) { s.post(frame) }
	for {
		inFlight <- struct{}{}
		request, err := s.read()
		if err != nil {
			return
		}
		if !h.beginRequest() { // the client sends it again once it has reconnected
			<-inFlight
			continue
		}
		h.runners.run(func() {
			defer h.requests.Done()
			s.handler.Handle(context.Background(), caller, request.Bytes(), reply)
			if request.Cap() <= maxReusedBuffer {
				requestBuffers.Put(request)
			}
			<-inFlight
		})
	}
}

func (s *socket) read() (*bytes.Buffer, error) {
	kind, body, err := s.ws.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	if kind != websocket.MessageText {
		_ = s.ws.Close(websocket.StatusUnsupportedData, "requests are JSON text")
		return nil, io.EOF
	}
	slow := time.AfterFunc(requestTimeout, s.drop)
	defer slow.Stop()
	request := requestBuffers.Get().(*bytes.Buffer)
	request.Reset()
	if _, err = request.ReadFrom(body); err != nil {
		// Past the size limit the library has sent 1009. Hanging up on unread
		// bytes would reset the connection, and the client might never see it.
		_ = s.conn.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, s.conn)
	}
	return request, err
}
