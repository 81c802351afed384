package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/service/units"
)

type timerCmd struct {
	Peer string  `arg:"" help:"The other person's login or address."`
	Age  *string `arg:"" optional:"" help:"How long new messages last, from 5s to 1y, or \"off\". With none, it shows the timer."`
	catchUp
	home
}

func (*timerCmd) Help() string {
	return `Either person sets it for both. It counts from sending, so a message can disappear unread. A conversation's first timer waits until the other person's app has answered it.

Examples:

	shinedm timer bob 1d
	shinedm timer bob
	shinedm timer bob off`
}

func (t *timerCmd) Run(ctx context.Context) error {
	if t.Age == nil {
		return t.thenShow(ctx, &t.home, func(c *client.Client, online bool) error { return t.show(ctx, c, online) })
	}
	age, err := parseTimer(*t.Age)
	if err != nil {
		return codedError{err, exitUsage}
	}
	if t.Offline {
		return failWith(exitUsage, "a timer cannot be set with --offline")
	}
	return t.useCaughtUp(ctx, func(c *client.Client) error {
		if err := c.SetTimer(ctx, t.Peer, age); err != nil {
			return err
		}
		return t.show(ctx, c, true)
	})
}

func (t *timerCmd) show(ctx context.Context, c *client.Client, online bool) error {
	peer, err := c.UserName(t.Peer)
	if err != nil {
		return err
	}
	timer, err := c.Timer(ctx, peer)
	if err != nil {
		return err
	}
	if !timer.SetAt.IsZero() {
		return t.print(form.OfTimer(timer), timerLine(peer, timer))
	}
	if online { // The name may be mistyped.
		if _, err := c.Contact(ctx, peer); err != nil {
			return err
		}
	}
	return t.print(form.OfTimer(timer), fmt.Sprintf("The conversation with %s has no timer.", peer))
}

func parseTimer(typed string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(typed), "off") {
		return 0, nil
	}
	age, err := units.ParseAge(typed)
	if age == client.MaxTimer+units.Day && !strings.Contains(typed, "366") { // ParseAge takes a year at its longest.
		age = client.MaxTimer
	}
	if err != nil || age != 0 && (age < client.MinTimer || age > client.MaxTimer) {
		return 0, fmt.Errorf(`a timer is "off", or an age from 5s to 1y such as 30s, 10min, 12h, 7d or 2w, and not %.40q`, typed)
	}
	return age, nil
}

func timerLine(peer string, timer client.Timer) string {
	messages := "messages with " + peer
	if strings.EqualFold(timer.By, peer) {
		messages = "messages with you"
	}
	text := fmt.Sprintf("%s set %s to disappear after %s", timer.By, messages, units.AgeInWords(timer.Age))
	if timer.Age == 0 {
		text = fmt.Sprintf("%s turned off the timer for %s", timer.By, messages)
	}
	if timer.Waiting {
		text += fmt.Sprintf("; it is waiting, and none does until the app of %s has answered", peer)
	}
	return fmt.Sprintf("%s  (%s)", localTime(timer.SetAt), text)
}
