// Command cost prints the Lambda tables of docs/performance.md, measured on a local stack of its own.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/cost"
	"github.com/shine-dm/shinedm/localstack/template"
)

// starts is how often each function is started.
const starts = 21

func main() {
	cli := kong.Parse(&struct{}{}, kong.Name("cost"),
		kong.Description("Counts what the Lambda functions call, prices it, and measures their size and start."))
	cli.FatalIfErrorf(run())
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Fprintln(os.Stderr, "Building the functions for arm64 and for this machine. The first time takes some minutes.")
	arm64, err := localstack.BuildFor(ctx, "linux", "arm64")
	if err != nil {
		return err
	}
	t, err := template.Load("cost", nil)
	if err != nil {
		return err
	}
	model, err := cost.NewModel(t)
	if err != nil {
		return err
	}
	var meter cost.Meter
	stack, err := localstack.Start(ctx, meter.Options())
	if err != nil {
		return err
	}
	defer stack.Stop()
	people, err := cost.NewPeople(ctx, stack, &meter)
	if err != nil {
		return err
	}
	defer people.Close()
	steps, err := people.MeasureAll(ctx)
	if err != nil {
		return err
	}
	printSteps(model, steps)
	printPrices(model, steps)
	printIdle(model, steps.Sweep)
	printCommunities(model, steps)
	return printBinaries(stack, t, arm64)
}

func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func printSteps(model cost.Model, steps cost.Steps) {
	header("step", "calls", "write units", "read units", "WebSocket messages", "a million")
	row := func(name string, u cost.Usage) {
		var calls []string
		for _, operation := range slices.Sorted(maps.Keys(u.Calls)) {
			calls = append(calls, fmt.Sprint(u.Calls[operation], " ", operation))
		}
		fmt.Printf("| %s | %s | %g | %g | %g | $%.2f |\n", name, strings.Join(calls, ", "), u.WriteUnits, u.ReadUnits, u.SocketMessages, model.Million(u).Total())
	}
	row("a message and its ack", steps.Message)
	row(fmt.Sprintf("a note that %d are read, and its ack", cost.ReadAtOnce), steps.Read)
	row("a message that is also pushed", steps.Pushed)
	row("a message for another server", steps.Forwarded)
	row("a message with a file, which is downloaded", steps.File)
	row("connecting, logging in and leaving", steps.Connect)
	row("a Ping", steps.Ping)
	row("the scheduled functions, with nothing to do", steps.Sweep)
}

func printPrices(model cost.Model, steps cost.Steps) {
	header("a million messages", "WebSocket", "writes", "reads", "Lambda", "total")
	row := func(name string, p cost.Price) {
		fmt.Printf("| %s | $%.2f | $%.2f | $%.2f | $%.2f | **$%.2f** |\n", name, p.Sockets, p.Writes, p.Reads, p.Lambda, p.Total())
	}
	row("delivered and acknowledged one by one", model.Million(steps.Message))
	row(fmt.Sprintf("and also read, %d to a note", cost.ReadAtOnce), model.MillionRead(steps))
	fmt.Printf("\nAn idle tab, with a Ping every %v: $%.4f a month.\n", steps.PingInterval, model.IdleTab(steps))
}

func printCommunities(model cost.Model, steps cost.Steps) {
	header("users", "messages", "connections", "storage", "traffic", "idle stack", "a month", "nearest AWS quota, at the peak", "ThrottleRate used")
	for _, users := range []float64{100, 10_000, 1_000_000} {
		c := model.Community(steps, users)
		fmt.Printf("| %.f | $%.2f | $%.2f | $%.2f | $%.2f | $%.2f | **$%.2f** | %s: %.3g%% | %.3g%% |\n",
			users, c.Messages, c.Connections, c.Storage, c.Traffic, c.Idle, c.Total(), c.Quota, 100*c.QuotaUsed, 100*c.ThrottleUsed)
	}
}

func printIdle(model cost.Model, sweep cost.Usage) {
	header("an idle month", "list price", "after free allowances")
	var list, afterFree float64
	for _, c := range model.Idle(sweep) {
		fmt.Printf("| %s | $%.2f | $%.2f |\n", c.What, c.List, c.AfterFree)
		list, afterFree = list+c.List, afterFree+c.AfterFree
	}
	fmt.Printf("| total | **$%.2f** | **$%.2f** |\n", list, afterFree)
}

func printBinaries(stack *localstack.Stack, t *template.Template, arm64 string) error {
	header("function", "stripped, arm64", "start on this machine: median", "slowest")
	for _, id := range t.IDs(template.FunctionType) {
		var function struct{ CodeURI string }
		if err := t.Properties(id, &function); err != nil {
			return err
		}
		info, err := os.Stat(filepath.Join(arm64, filepath.Base(function.CodeURI)))
		if err != nil {
			return err
		}
		times := make([]time.Duration, starts)
		for i := range times {
			if times[i], err = stack.Functions()[id].TimeStart(); err != nil {
				return err
			}
		}
		slices.Sort(times)
		fmt.Printf("| %s | %.1f MB | %.1f ms | %.1f ms |\n", info.Name(), float64(info.Size())/1e6, times[starts/2].Seconds()*1e3, times[starts-1].Seconds()*1e3)
	}
	return nil
}
