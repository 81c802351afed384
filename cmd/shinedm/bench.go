package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"

	"github.com/shine-dm/shinedm/lib/check/bench"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

type benchCmd struct {
	URL         string  `arg:"" help:"The server, such as ws://127.0.0.1:7070/ws."`
	Connections int     `short:"c" default:"64" help:"Connections, each a new user who sends to the next."`
	Count       int     `short:"n" default:"20000" help:"Pairs to send, over all connections."`
	BodySize    int     `default:"200" help:"Bytes in each copy's body."`
	Rate        float64 `placeholder:"N" help:"Offer this many pairs a second, instead of as many as are answered."`
	ServerPID   int     `name:"server-pid" placeholder:"PID" help:"Also measure the CPU time of this process (Linux, same machine)."`
	Invite      string  `placeholder:"CODE" help:"For a closed server: an invitation with a use for each connection."`
	JSON        bool    `name:"json" help:"Print the result as JSON."`
}

func (*benchCmd) Help() string {
	return `Sends pre-signed pairs and measures the waits for their replies and deliveries. The users and
messages stay on the server, so give it one of its own:

	shinedm serve --data /tmp/bench --rate-limit 0
	shinedm bench ws://127.0.0.1:7070/ws
	shinedm bench ws://127.0.0.1:7070/ws --rate 500 --count 5000 --json`
}

// benchReport adds to a result what only the local machine can tell.
type benchReport struct {
	bench.Result
	BaselineUs  float64 `json:"baselineUs"`
	ServerCPUUs float64 `json:"serverCpuUsPerPair,omitempty"`
}

func (c *benchCmd) Run(ctx context.Context) error {
	report, err := c.measure(ctx)
	if refusal, ok := errors.AsType[*probe.Refusal](err); ok && (refusal.Status == 429 || refusal.Status == 403) {
		return fmt.Errorf("%w; a benchmark needs a server with --rate-limit 0, and --registration open or an --invite", err)
	}
	if err != nil {
		return withProbeCode(err)
	}
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	fmt.Printf("%d pairs with %d-byte bodies over %d connections in %.2f s\n", report.Pairs, report.BodySize, report.Connections, report.Seconds)
	fmt.Printf("throughput  %.0f pairs a second\n", report.PairsPerSecond)
	const latency = "%-11s p50 %.2f ms, p99 %.2f ms, max %.2f ms\n"
	fmt.Printf(latency, "reply", report.Reply.P50Ms, report.Reply.P99Ms, report.Reply.MaxMs)
	fmt.Printf(latency, "delivery", report.Delivery.P50Ms, report.Delivery.P99Ms, report.Delivery.MaxMs)
	fmt.Printf("baseline    %.0f µs for a pair's two signature checks on this machine\n", report.BaselineUs)
	if c.ServerPID != 0 {
		fmt.Printf("server CPU  %.0f µs a pair, %.2f times the baseline\n", report.ServerCPUUs, report.ServerCPUUs/report.BaselineUs)
	}
	return nil
}

func (c *benchCmd) measure(ctx context.Context) (report benchReport, err error) {
	url, err := wire.TypedServerURL(c.URL)
	invite, inviteErr := inviteCode(c.Invite)
	options := bench.Options{URL: url, Invite: invite, Connections: c.Connections, Count: c.Count, BodySize: c.BodySize, Rate: c.Rate}
	_, processErr := c.serverCPUSeconds()
	if err := cmp.Or(err, inviteErr, options.Validate(), processErr); err != nil {
		return report, codedError{err, exitUsage}
	}
	load, err := bench.Prepare(ctx, options)
	if err != nil {
		return report, err
	}
	defer load.Close()
	report.BaselineUs = float64(bench.Baseline(c.BodySize).Microseconds())

	var bar progress
	defer bar.finish()
	before, beforeErr := c.serverCPUSeconds()
	if report.Result, err = load.Run(ctx, func(answered int) { bar.show("sending", int64(answered), int64(c.Count)) }); err != nil {
		return report, err
	}
	after, afterErr := c.serverCPUSeconds()
	report.ServerCPUUs = (after - before) * 1e6 / float64(c.Count)
	return report, errors.Join(beforeErr, afterErr)
}

// serverCPUSeconds is 0 if no process was named.
func (c *benchCmd) serverCPUSeconds() (float64, error) {
	if c.ServerPID == 0 {
		return 0, nil
	}
	process, err := procfs.NewProc(c.ServerPID)
	if err != nil {
		return 0, fmt.Errorf("--server-pid: %w", err)
	}
	stat, err := process.Stat()
	return stat.CPUTime(), err
}
