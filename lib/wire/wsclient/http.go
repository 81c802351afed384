package wsclient

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/shine-dm/shinedm/lib/wire"
)

// CodeHTTPError is the code of a refusal that is not in the protocol's form, such as a proxy's or S3's.
const CodeHTTPError = "HTTP_ERROR"

// HTTPRefusal reads the refusal in a response whose status is not a success. The wait
// comes from the payload's retryAfterMs, or else from a Retry-After header in seconds.
func HTTPRefusal(response *http.Response) *wire.Error {
	var body struct {
		Error, Message string
		Payload        wire.Details
	}
	if response.Body != nil {
		_ = json.NewDecoder(io.LimitReader(response.Body, wire.MaxFrameSize)).Decode(&body) // A body of another shape leaves the fields empty.
	}
	seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32) // No number is no wait.
	body.Payload.RetryAfterMs = cmp.Or(body.Payload.RetryAfterMs, seconds*1000)
	return &wire.Error{
		Status:  response.StatusCode,
		Code:    cmp.Or(body.Error, CodeHTTPError),
		Message: cmp.Or(body.Message, http.StatusText(response.StatusCode)),
		Details: body.Payload,
	}
}
