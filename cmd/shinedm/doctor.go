package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/doctor"
	"github.com/shine-dm/shinedm/lib/wire"
)

type doctorCmd struct {
	URLs []string `arg:"" name:"url" sep:"none" help:"The server, as its users would type it. With more than one, it also asks whether they reach each other."`
	JSON bool     `name:"json" help:"Print one JSON object for each finding."`
}

func (*doctorCmd) Help() string {
	return `Says whether a server's address, certificate, proxy, upload size and clock are right, and how to
mend what is not. Run it on another computer than the server's. It registers nobody and stores
nothing, but it does send one file of the server's largest size.

Examples:

	shinedm doctor chat.example
	shinedm doctor a.example b.example`
}

func (c *doctorCmd) Run(ctx context.Context) error {
	urls, err := wire.TypedServerURLs(c.URLs)
	if err != nil {
		return codedError{err, exitUsage}
	}
	problems, heading := 0, ""
	reached := doctor.Examine(ctx, http.DefaultTransport, urls, func(f doctor.Finding) {
		if ctx.Err() != nil {
			return
		}
		if f.Verdict == doctor.Problem {
			problems++
		}
		if c.JSON {
			_ = json.NewEncoder(os.Stdout).Encode(f) // As with Printf, a closed stdout has no reader to tell.
			return
		}
		if heading != f.Server {
			heading = f.Server
			fmt.Println(heading)
		}
		fmt.Printf("  %-8s %s: %s\n", strings.Replace(string(f.Verdict), "problem", "PROBLEM", 1), f.Topic, oneLine(f.Text))
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !reached:
		return failWith(exitTryLater, "a server cannot be reached, so its other checks were left out")
	case problems > 0:
		return fmt.Errorf("problems found: %d", problems)
	}
	return nil
}
