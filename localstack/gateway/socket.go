package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

// API Gateway's limits. AWS does not say whether its "128 KB" is decimal, so this takes the lower.
const (
	maxFrame    = 32 << 10
	maxMessage  = 128_000
	maxIdle     = 10 * time.Minute
	maxLifetime = 2 * time.Hour
)

const (
	// sendQueue and sendPatience say when a reader counts as stalled. AWS gives no figure.
	sendQueue    = 64
	sendPatience = time.Second
	closeTimeout = 5 * time.Second
)

var (
	errGone     = errors.New("the connection is gone")
	errStalled  = errors.New("the client's buffer is full")
	errTooLarge = errors.New("the message is too large")
	errBinary   = errors.New("the message is not text")
)

// socket is the server's end of one WebSocket, read frame by frame.
type socket struct {
	conn   net.Conn
	reader io.Reader
	queue  chan []ws.Frame

	closeOnce  sync.Once
	closing    chan struct{}
	closeFrame ws.Frame
}

func newSocket(conn net.Conn, reader io.Reader) *socket {
	return &socket{conn: conn, reader: reader, queue: make(chan []ws.Frame, sendQueue), closing: make(chan struct{})}
}

// run passes on each message until the connection or ctx ends.
func (s *socket) run(ctx context.Context, onMessage func([]byte)) {
	defer s.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = s.conn.Close() })()
	var writer sync.WaitGroup
	writer.Go(s.write)
	defer writer.Wait()

	goAway := func() { _ = s.close(ws.StatusGoingAway, "Going away") }
	idle := time.AfterFunc(maxIdle, goAway)
	defer idle.Stop()
	defer time.AfterFunc(maxLifetime, goAway).Stop()

	frames := &wsutil.Reader{Source: s.reader, State: ws.StateServerSide, CheckUTF8: true, MaxFrameSize: maxFrame, OnIntermediate: s.control}
	var err error
	for err == nil {
		var message []byte
		// AWS does not promise that an empty message reaches a function.
		if message, err = s.read(frames); len(message) > 0 && !s.isClosing() {
			onMessage(message)
		}
		idle.Reset(maxIdle)
	}

	switch {
	case errors.Is(err, io.EOF):
		_ = s.close(ws.StatusNormalClosure, "")
		return
	case errors.Is(err, wsutil.ErrFrameTooLarge), errors.Is(err, errTooLarge):
		_ = s.close(ws.StatusMessageTooBig, "Message too big")
	case errors.Is(err, errBinary):
		_ = s.close(ws.StatusUnsupportedData, "Binary is not supported")
	case errors.Is(err, wsutil.ErrInvalidUTF8):
		_ = s.close(ws.StatusInvalidFramePayloadData, "Invalid UTF-8")
	default:
		_ = s.close(ws.StatusProtocolError, "")
	}
	_, _ = io.Copy(io.Discard, s.reader) // closing on unread bytes would reset the connection and lose the code
}

// read returns the next message, or nil after a control frame.
func (s *socket) read(frames *wsutil.Reader) ([]byte, error) {
	header, err := frames.NextFrame()
	switch {
	case err != nil:
		return nil, err
	case header.OpCode.IsControl():
		return nil, s.control(header, frames)
	case header.OpCode != ws.OpText:
		return nil, errBinary
	}
	message, err := io.ReadAll(io.LimitReader(frames, maxMessage+1))
	if err == nil && len(message) > maxMessage {
		err = errTooLarge
	}
	if err != nil {
		return nil, err
	}
	return message, nil
}

func (s *socket) control(header ws.Header, r io.Reader) error {
	payload, err := io.ReadAll(r)
	switch {
	case err != nil:
		return err
	case header.OpCode == ws.OpClose:
		if code, _ := ws.ParseCloseFrameData(payload); code != 0 {
			_ = s.close(code, "")
		}
		return io.EOF
	case header.OpCode == ws.OpPing:
		_ = s.enqueue(ws.NewPongFrame(payload)) // a stalled reader would not see it anyway
	}
	return nil
}

// send queues a text message, cut into frames of maxFrame.
func (s *socket) send(message []byte) error {
	var frames []ws.Frame
	for part := range slices.Chunk(message, maxFrame) {
		frames = append(frames, ws.NewFrame(ws.OpContinuation, false, part))
	}
	if len(frames) > 0 {
		frames[0].Header.OpCode = ws.OpText
		frames[len(frames)-1].Header.Fin = true
	}
	return s.enqueue(frames...)
}

func (s *socket) enqueue(frames ...ws.Frame) error {
	if s.isClosing() {
		return errGone
	}
	select {
	case s.queue <- frames:
		return nil
	case <-s.closing:
		return errGone
	case <-time.After(sendPatience):
		return errStalled
	}
}

// close ends the connection after what is queued. It returns errGone if it is already ending.
func (s *socket) close(code ws.StatusCode, reason string) error {
	err := errGone
	s.closeOnce.Do(func() {
		s.closeFrame = ws.NewCloseFrame(ws.NewCloseFrameBody(code, reason))
		_ = s.conn.SetDeadline(time.Now().Add(closeTimeout))
		close(s.closing)
		err = nil
	})
	return err
}

func (s *socket) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// write ignores errors: the reader meets the same broken connection, and closes.
func (s *socket) write() {
	put := func(frames ...ws.Frame) {
		for _, frame := range frames {
			_, _ = s.conn.Write(ws.MustCompileFrame(frame))
		}
	}
	for {
		select {
		case frames := <-s.queue:
			put(frames...)
		case <-s.closing:
			for range len(s.queue) {
				put(<-s.queue...)
			}
			put(s.closeFrame)
			if tcp, ok := s.conn.(*net.TCPConn); ok {
				_ = tcp.CloseWrite()
			}
			return
		}
	}
}
