// Package doctor tells an operator whether a server can be reached as its users will reach it.
// It registers nobody and stores nothing.
package doctor

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

// patience is how long one step may take.
const patience = 20 * time.Second

// Verdict is how serious a finding is.
type Verdict string

// The verdicts. After a Problem, something that users do will fail.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Problem Verdict = "problem"
)

// Finding is the answer to one question about a server.
type Finding struct {
	Server  string  `json:"server"`
	Topic   string  `json:"topic"`
	Verdict Verdict `json:"verdict"`
	// Text may quote the server, so it must be made safe for a terminal.
	Text string `json:"text"`
}

// Examine reports on the servers at these WebSocket URLs, and then on whether each can
// reach the others. It returns false if it could not talk to one of them.
func Examine(ctx context.Context, transport http.RoundTripper, urls []string, report func(Finding)) (reached bool) {
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var servers []*server
	for _, url := range urls {
		s := &server{url: url, web: wire.HTTPURL(url), client: client, report: report}
		if !s.examineAddress(ctx) || !s.examineSocket(ctx) {
			continue
		}
		defer func() { _ = s.socket.CloseNow() }()
		s.examinePublicURL()
		s.examineClock(ctx)
		s.examineRPC(ctx)
		s.examineUploads(ctx)
		s.examineAddressHost()
		s.examineSolana(ctx)
		servers = append(servers, s)
	}
	for _, from := range servers {
		for _, to := range servers {
			if from != to {
				from.examineLinkTo(ctx, to)
			}
		}
	}
	return len(servers) == len(urls)
}

// server is one that is being examined.
type server struct {
	url    string
	web    string // the base of its HTTP routes
	client *http.Client
	report func(Finding)

	socket *websocket.Conn
	info   probe.Object
}

func (s *server) say(topic string, verdict Verdict, format string, args ...any) {
	s.report(Finding{Server: s.url, Topic: topic, Verdict: verdict, Text: fmt.Sprintf(format, args...)})
}

// ask returns the whole reply to a request. With no login there are no events, so the next frame is that reply.
func (s *server) ask(ctx context.Context, op string, payload probe.Object) (probe.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	text, err := probe.Request{Op: op, Payload: payload}.Encode("doctor")
	if err == nil {
		err = s.socket.Write(ctx, websocket.MessageText, text)
	}
	if err == nil {
		_, text, err = s.socket.Read(ctx)
	}
	if err != nil {
		return nil, err
	}
	return probe.ParseObject(text)
}
