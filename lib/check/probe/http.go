package probe

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// maxAnswer is more than the largest file that a server takes by default.
const maxAnswer = 128 << 20

// File is an attachment. A block lists its Hash and Size, which a test may set wrong.
type File struct {
	Hash  envelope.Hash
	Size  uint64
	Bytes []byte
}

// NewFile returns a file of random bytes.
func NewFile(size int) File {
	content := make([]byte, size)
	_, _ = rand.Read(content) // never fails
	return File{Hash: sha256.Sum256(content), Size: uint64(size), Bytes: content}
}

// Query returns "?hash=...&size=...".
func (f File) Query() string { return fmt.Sprintf("?hash=%s&size=%d", f.Hash, f.Size) }

// HTTP is the base URL of a server's /rpc, /f and /upload.
type HTTP string

// HTTPOf returns the base that goes with a WebSocket URL unless the server names another.
func HTTPOf(url string) HTTP {
	return HTTP("http" + strings.TrimSuffix(strings.TrimPrefix(url, "ws"), "/ws"))
}

// HTTP asks the server where its HTTP routes are. url is the one that was dialled.
func (c *Conn) HTTP(ctx context.Context, url string) (HTTP, error) {
	info, err := c.Do(ctx, Request{Op: "GetServerInfo"})
	return cmp.Or(HTTP(strings.TrimSuffix(info.Text("httpUrl"), "/")), HTTPOf(url)), err
}

// Answer is an HTTP response, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// JSON returns the body as an object, or nil if it is none.
func (a Answer) JSON() Object {
	o, _ := ParseObject(a.Body)
	return o
}

// Fetch makes one HTTP request on a connection of its own, and follows redirects.
func Fetch(ctx context.Context, method, url string, header Object, body []byte) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	for name := range header {
		request.Header.Set(name, header.Text(name))
	}
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return Answer{Status: response.StatusCode, Header: response.Header, Body: content}, err
}

// Call sends a request to /rpc and returns its reply. A refusal is no error.
func (h HTTP) Call(ctx context.Context, r Request) (Frame, error) {
	text, err := r.Encode("rpc")
	if err != nil {
		return Frame{}, err
	}
	return h.Exchange(ctx, text)
}

// Exchange posts any text to /rpc. It fails unless the reply comes under its own status.
func (h HTTP) Exchange(ctx context.Context, text []byte) (Frame, error) {
	answer, err := Fetch(ctx, http.MethodPost, string(h)+"/rpc", Object{"Content-Type": "application/json"}, text)
	if err != nil {
		return Frame{}, err
	}
	reply, err := ParseFrame(answer.Body)
	if err != nil || reply.Status != answer.Status {
		return reply, fmt.Errorf("/rpc answered HTTP %d with %.200q", answer.Status, answer.Body)
	}
	return reply, nil
}

// Upload posts a file to /upload.
func (h HTTP) Upload(ctx context.Context, f File) error {
	answer, err := Fetch(ctx, http.MethodPost, string(h)+"/upload"+f.Query(), nil, f.Bytes)
	if err == nil && answer.Status != http.StatusOK {
		return fmt.Errorf("/upload answered HTTP %d with %.200q", answer.Status, answer.Body)
	}
	return err
}

// Download gets /f/<hash>.
func (h HTTP) Download(ctx context.Context, hash envelope.Hash) (Answer, error) {
	return Fetch(ctx, http.MethodGet, string(h)+"/f/"+hash.String(), nil, nil)
}
