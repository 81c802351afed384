package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// rpc sends a request that is too large for a WebSocket frame.
func (c *Client) rpc(ctx context.Context, cn *conn, op string, payload, reply any) error {
	request, err := json.Marshal(wire.Request{Op: op, RequestID: "rpc", Payload: payload})
	if err != nil {
		return err
	}
	var frame wire.Frame
	if err := c.post(ctx, cn, "/rpc", request, &frame); err != nil {
		return err
	}
	if err := frame.Err(); err != nil {
		return err
	}
	if err := json.Unmarshal(frame.Payload, reply); err != nil {
		return fmt.Errorf("%w to %s: %w", wsclient.ErrMalformed, op, err)
	}
	return nil
}

// post makes a small exchange of JSON with one of the server's HTTP routes.
func (c *Client) post(ctx context.Context, cn *conn, route string, body []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cn.httpURL()+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	return c.exchange(cn.httpURL(), request, func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, wire.MaxRequestSize)).Decode(reply)
	})
}

// exchange sends request and gives a successful answer's body to read. Any other answer is a *ServerError.
func (c *Client) exchange(server string, request *http.Request, read func(io.Reader) error) error {
	response, err := c.options.HTTPClient.Do(request)
	if err != nil {
		return unreachable(server, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return wsclient.HTTPRefusal(response)
	}
	if err := read(response.Body); err != nil {
		return unreachable(server, err)
	}
	return nil
}
