package sim

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// httpClient returns a program's way to the network. If it is honest, the tap hears what it sends.
func (w *world) httpClient(from *endpoint, honest bool) *http.Client {
	t := tapped{RoundTripper: w.network.transport(from), sent: func(host string, request []byte) {
		if honest {
			w.tap.hear(from.machine, request)
		}
		w.trace(from.machine+" > "+host, request)
	}}
	if w.options.Verbose != nil {
		t.received = func(host string, frame []byte) { w.trace(from.machine+" < "+host, frame) }
	}
	return &http.Client{Transport: t}
}

var longBase64 = regexp.MustCompile(`[A-Za-z0-9+/=]{43,}`)

// trace logs a frame, with each block's name in place of its bytes.
func (w *world) trace(who string, frame []byte) {
	if w.options.Verbose == nil {
		return
	}
	frame = longBase64.ReplaceAllFunc(frame, func(text []byte) []byte {
		if b := parseBlock(string(text)); b != nil {
			return fmt.Append(nil, b.Key(), b.Version)
		}
		return text[:4:4]
	})
	fmt.Fprintf(w.options.Verbose, "%9.3f      %s %s\n", time.Since(w.began).Seconds(), who, bytes.ReplaceAll(frame, []byte(`"`), nil))
}

// parseBlock returns nil if text is no block.
func parseBlock(text string) *envelope.Signed {
	raw, _ := base64.StdEncoding.DecodeString(text) // Parse refuses what is cut short.
	b, err := envelope.Parse(raw)
	if err != nil {
		return nil
	}
	return b
}

// tapped is a transport that reports the protocol's requests and, if received is set, what its sockets bring.
type tapped struct {
	http.RoundTripper
	sent, received func(host string, frame []byte)
}

func (t tapped) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/rpc" {
		request, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		t.sent(r.URL.Host, request)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(request))
	}
	response, err := t.RoundTripper.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		response.Body = &tappedSocket{
			ReadWriteCloser: response.Body.(io.ReadWriteCloser),
			up:              frames{host: r.URL.Host, report: t.sent},
			down:            frames{host: r.URL.Host, report: t.received},
		}
	}
	return response, err
}

type tappedSocket struct {
	io.ReadWriteCloser
	up, down frames
}

func (s *tappedSocket) Write(p []byte) (int, error) {
	s.up.add(p)
	return s.ReadWriteCloser.Write(p)
}

func (s *tappedSocket) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	s.down.add(p[:n])
	return n, err
}

// frames reads one direction of a WebSocket (RFC 6455, section 5.2). The protocol's frames are under 64 KiB.
type frames struct {
	host            string
	report          func(host string, message []byte)
	unread, message []byte
}

func (f *frames) add(p []byte) {
	if f.report == nil {
		return
	}
	f.unread = append(f.unread, p...)
	for f.takeOne() {
	}
}

// takeOne reports false if no whole frame is left.
func (f *frames) takeOne() bool {
	const finalBit, maskBit, longForm = 0x80, 0x80, 126
	if len(f.unread) < 4 {
		return false
	}
	size, start := int(f.unread[1]&^maskBit), 2
	if size == longForm {
		size, start = int(binary.BigEndian.Uint16(f.unread[2:])), 4
	}
	var mask [4]byte
	if f.unread[1]&maskBit != 0 {
		copy(mask[:], f.unread[start:])
		start += len(mask)
	}
	if len(f.unread) < start+size {
		return false
	}
	for i, masked := range f.unread[start : start+size] {
		f.message = append(f.message, masked^mask[i%len(mask)])
	}
	if f.unread[0]&finalBit != 0 {
		f.report(f.host, f.message)
		f.message = f.message[:0]
	}
	f.unread = f.unread[start+size:]
	return true
}
