package sockets

import (
	"bufio"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
)

// batchSize is how many bytes one system call writes at most. A reader has core.StallTimeout to take them.
const batchSize = 32 << 10

// readBufferSize holds a usual request. Every idle connection has this buffer, and a larger request goes past it.
const readBufferSize = 1152

var batchBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, batchSize) }}

// batchingConn lets several frames share one system call. The WebSocket library flushes after each.
type batchingConn struct {
	net.Conn
	mu     sync.Mutex
	buffer *bufio.Writer // during a batch
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer != nil {
		return c.buffer.Write(p)
	}
	return deadlineWriter{c.Conn}.Write(p)
}

// batch holds back what is written during run, and sends it together.
func (c *batchingConn) batch(run func() error) error {
	buffer := batchBuffers.Get().(*bufio.Writer)
	defer batchBuffers.Put(buffer)
	buffer.Reset(deadlineWriter{c.Conn})
	c.mu.Lock()
	c.buffer = buffer
	c.mu.Unlock()

	err := run()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = nil
	if err != nil {
		return err
	}
	return buffer.Flush()
}

// cut closes the connection at once. Closing TLS would first try to write.
func (c *batchingConn) cut() { _ = c.tcp().Close() }

// tcp returns the connection below any TLS.
func (c *batchingConn) tcp() net.Conn {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c.Conn
}

type deadlineWriter struct{ conn net.Conn }

func (w deadlineWriter) Write(p []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(core.StallTimeout)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}

// batchingHijacker gives the WebSocket library a batchingConn in place of the real one.
type batchingHijacker struct {
	http.ResponseWriter
	conn *batchingConn
}

func (h *batchingHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.conn = &batchingConn{Conn: conn}
	limitUnsent(h.conn.tcp())
	reader := buffers.Reader
	if reader.Buffered() == 0 {
		reader = bufio.NewReaderSize(conn, readBufferSize)
	}
	// The batch does the buffering, so this writer only has to hold a frame's header.
	return h.conn, bufio.NewReadWriter(reader, bufio.NewWriterSize(h.conn, 64)), nil
}
