package emulator

import (
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/shine-dm/shinedm/localstack/internal/loopback"
)

// split puts one endpoint in front of two emulators: e's own for DynamoDB and its streams, and other for the rest.
func (e *Emulator) split(other string) (err error) {
	if e.front, err = loopback.Listen(loopback.AnyPort); err != nil {
		return err
	}
	dynamo := e.url
	e.front.Serve(&httputil.ReverseProxy{Transport: e.transport, Rewrite: func(r *httputil.ProxyRequest) {
		target := other
		if strings.HasPrefix(r.In.Header.Get("X-Amz-Target"), "DynamoDB") {
			target = dynamo
		}
		// The Host and the query stay as they are, since presigned URLs sign them.
		r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", strings.TrimPrefix(target, "http://"), r.In.URL.RawQuery
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}})
	e.url = "http://" + e.front.Host()
	return nil
}
