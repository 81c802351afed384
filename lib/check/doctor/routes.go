package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// largeRequest is about the size of the longest message's pair, which clients send to /rpc.
const largeRequest = 50_000

func (s *server) examineRPC(ctx context.Context) {
	text := fmt.Sprintf("%-*s", largeRequest, `{"op":"Ping","requestId":"doctor","payload":{}}`)
	switch answer, err := s.fetch(ctx, http.MethodPost, s.web+"/rpc", strings.NewReader(text), largeRequest); {
	case err != nil:
		s.say("long messages", Problem, "%s/rpc gets no answer: %v.", s.web, err)
	case !answer.json.Bool("ok"):
		s.say("long messages", Problem, "/rpc answers %s. A proxy must pass on that path, with bodies of up to 128 KiB.", answer)
	default:
		s.say("long messages", OK, "/rpc takes them.")
	}
}

// examineUploads sends a file of the largest size under a hash that is not its own. If the
// refusal is the server's HASH_MISMATCH, every byte got through, and none was kept.
func (s *server) examineUploads(ctx context.Context) {
	size := s.info.Number("maxFileSize")
	query, limit := probe.File{Hash: envelope.Hash{}, Size: size}.Query(), humanize.IBytes(size)
	answer, err := s.fetch(ctx, http.MethodPost, s.web+"/upload-url"+query, nil, 0)
	if answer.json.Text("method") == http.MethodPut {
		s.say("uploads", OK, "Files of up to %s go straight to storage.", limit)
		return
	}
	if answer.json.Bool("ok") {
		answer, err = s.fetch(ctx, http.MethodPost, s.web+"/upload"+query, io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)), int64(size))
		if errors.Is(err, context.DeadlineExceeded) {
			s.say("uploads", Warning, "A file of %s was neither refused nor finished in %v. To be sure, try again from a faster link.", limit, patience)
			return
		}
	}
	switch code := answer.json.Text("error"); {
	case code == "HASH_MISMATCH":
		s.say("uploads", OK, "A file of %s, the server's limit, gets through.", limit)
	case code == wire.CodeWarrantRequired, code == wire.CodeRateLimited:
		s.say("uploads", Warning, "The size was not tried, since the server takes no such upload without a message (%s). Check that a proxy allows bodies of %s.", code, limit)
	case code != "":
		s.say("uploads", Problem, "The server refuses a file of %s: %s.", limit, cause(answer.json, nil))
	default:
		s.say("uploads", Problem, "A file of %s does not reach the server: %s. Raise the proxy's limit on bodies (in nginx, client_max_body_size), or lower --max-file-size.",
			limit, cause(nil, cmp.Or(err, errors.New(answer.String()))))
	}
}

// answer is an HTTP response. json is nil if its body is no JSON object.
type answer struct {
	status   int
	location string
	json     probe.Object
	tls      *tls.ConnectionState
}

func (a answer) String() string { return fmt.Sprintf("%d %s", a.status, http.StatusText(a.status)) }

func (s *server) fetch(ctx context.Context, method, url string, body io.Reader, size int64) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return answer{}, err
	}
	request.ContentLength = size
	response, err := s.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	object, _ := probe.ParseObject(text) // A proxy's own answers are not JSON.
	return answer{response.StatusCode, response.Header.Get("Location"), object, response.TLS}, err
}

// cause says why a request failed: err, or else the server's refusal.
func cause(reply probe.Object, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprintf("%.40s %.200q", reply.Text("error"), reply.Text("message")))
}
