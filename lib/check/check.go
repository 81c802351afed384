// Package check checks a server against the protocol, knowing only its URL.
// The cases are written from the protocol and spell its names themselves, so they
// share no mistake with the server. They give it no cause to dial any address.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

const (
	// parallel is how many cases run at once, beside the slow ones, which mostly sleep.
	parallel = 6
	// patience is how long one reply or event may take.
	patience = 60 * time.Second
	// longestLag is more than the minute by which a server's caches and counts may lag.
	longestLag = 90 * time.Second
)

// Case is one claim about a server.
type Case struct {
	Topic string `json:"topic"`
	Name  string `json:"name"`
	// Ours says that the case relies on a decision of this project, marked [D] in
	// the protocol. Another SHiNE server may fail it and be right.
	Ours bool `json:"ownDecision"`
	// Slow says that it may wait for 30 real seconds or more.
	Slow bool `json:"slow"`
	// Feature, if set, names an addition of this project's. The case is skipped on a plain SHiNE server.
	Feature string `json:"feature,omitempty"`

	run func(*trial)
}

// Cases is the whole suite.
var Cases = slices.Concat(
	topic("transport", transportCases), topic("users", userCases), topic("login", loginCases),
	topic("sessions", sessionCases), topic("blocks", blockCases), topic("refusals", refusalCases),
	topic("outcomes", outcomeCases), topic("conversations", conversationCases),
	topic("delivery", deliveryCases), topic("acks", ackCases), topic("files", fileCases),
	feature("history", historyCases), feature("invites", inviteCases), feature("blocking", blockingCases),
	feature("usage", usageCases), feature("warrants", warrantCases), feature("user-updates", accountCases),
	feature("addresses", addressCases), feature("undelivered", undeliveredCases), feature("user-updates", recordCases),
	feature("user-updates", moveCases), feature("timers", timerCases),
)

func topic(name string, cases []Case) []Case {
	for i := range cases {
		cases[i].Topic = name
	}
	return cases
}

// feature is topic for the cases of a feature, all of which are this project's own.
func feature(name string, cases []Case) []Case {
	for i := range cases {
		cases[i].Feature, cases[i].Ours = name, true
	}
	return topic(name, cases)
}

// Quick returns the cases that are not Slow.
func Quick() []Case {
	return slices.DeleteFunc(slices.Clone(Cases), func(c Case) bool { return c.Slow })
}

// Result is how a case went.
type Result struct {
	Case
	// Err is nil if it passed, and wraps ErrNoUsers if it could not be tried. It is ErrNotOffered if it was skipped.
	Err  error
	Took time.Duration
}

// ErrNoUsers says that a case needs a user whom the server would not register.
var ErrNoUsers = errors.New("the server would not register a user for the test")

// ErrNotOffered says that a case does not apply: the server has none of this project's additions, no address host, or no rate limit.
var ErrNotOffered = errors.New("the server does not offer this feature")

// Run tries cases on the server at a WebSocket URL and calls report, one call at a time,
// as each ends. invite, unless empty, is the code with which users register. It fails if the server cannot be reached, or if ctx ends first.
func Run(ctx context.Context, url, invite string, cases []Case, report func(Result)) error {
	target, err := reach(ctx, url)
	if err != nil {
		return err
	}
	target.invite = invite
	var (
		running   sync.WaitGroup
		reporting sync.Mutex
		slots     = make(chan struct{}, parallel)
	)
	try := func(index int) {
		start := time.Now()
		err := newTrial(ctx, target, index).try(cases[index])
		reporting.Lock()
		defer reporting.Unlock()
		if ctx.Err() == nil {
			report(Result{Case: cases[index], Err: err, Took: time.Since(start)})
		}
	}
	for i, c := range cases {
		if c.Slow {
			running.Go(func() { try(i) })
		}
	}
	for i, c := range cases {
		if !c.Slow {
			slots <- struct{}{}
			running.Go(func() { try(i); <-slots })
		}
	}
	running.Wait()
	return ctx.Err()
}

// target is what the cases of one run share.
type target struct {
	url    string
	invite string
	info   probe.Object
	http   probe.HTTP
	cast   cast
}

func reach(ctx context.Context, url string) (*target, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := probe.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	s := &target{url: url, cast: cast{prefix: probe.NewUser("Check-").Login + "."}}
	if s.info, err = conn.Do(ctx, probe.Request{Op: "GetServerInfo"}); err == nil {
		delete(s.info, "ts") // All else stays the same from one answer to the next.
		s.http, err = conn.HTTP(ctx, url)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not answer as a SHiNE server: %w", url, err)
	}
	return s, nil
}
