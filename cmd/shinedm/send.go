package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

const (
	// forwardWait is how long send waits to hear whether another server took a message.
	forwardWait = 3 * time.Second
	// pipeWait is how long it watches a silent pipe, which many programs leave open to those that they start.
	pipeWait = time.Second
)

type sendCmd struct {
	To       string   `arg:"" help:"The recipient's login or address. Join several with commas."`
	Text     *string  `arg:"" optional:"" help:"The message. \"-\", or none and no file, reads standard input."`
	File     []string `short:"f" sep:"none" placeholder:"PATH" help:"Attach a file; repeat it for up to 12."`
	Reply    string   `placeholder:"ID" help:"Answer this message."`
	Original bool     `help:"Send pictures as they are, with the place, time and device that they name."`
	home
}

func (*sendCmd) Help() string {
	return `It succeeds once the server has stored the message. With the recovery text in SHINEDM_RECOVERY it needs no home and makes no session.

Examples:

	shinedm send bob "See you at eight"
	shinedm send bob,carol@c.example "The photos" --file one.jpg --file two.jpg
	shinedm send bob "Yes" --reply 5c1e09ab
	df -h | shinedm send bob
	echo "The backup failed" | shinedm send bob - --file backup.log
	shinedm send bob -- "-5 degrees outside"`
}

func (s *sendCmd) Run(ctx context.Context) error {
	draft := client.Draft{ReplyTo: s.Reply, Originals: s.Original}
	sendsInput := false
	for _, path := range s.File {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		draft.Files, sendsInput = append(draft.Files, file), sendsInput || isStandardInput(file)
	}
	if s.Text == nil && len(draft.Files) > 0 && !sendsInput {
		if err := refusePipedText(ctx); err != nil {
			return err
		}
	}
	return s.use(ctx, func(c *client.Client) (err error) {
		if s.Text != nil || len(draft.Files) == 0 {
			if draft.Text, err = messageText(ctx, s.Text); err != nil {
				return err
			}
		}
		if len(draft.Text) > e2ee.MaxTextSize {
			return fmt.Errorf("the message is %d bytes long and the limit is %d; send it with --file instead", len(draft.Text), e2ee.MaxTextSize)
		}
		stale := s.fetchTimers(ctx, c)
		if err := s.fetchAnswered(ctx, c); err != nil {
			return err
		}
		results, err := c.SendDraft(ctx, draft, form.Recipients(s.To)...)
		if errors.Is(err, client.ErrBadPhoto) {
			return fmt.Errorf("%w. Save it as a JPEG, or send it as it is with --original", err)
		}
		if err != nil {
			return err
		}
		if stale != nil && slices.ContainsFunc(results, func(r client.Result) bool { return r.Err == nil }) {
			warn(fmt.Errorf("could not check for a new timer before sending: %w", stale))
		}
		s.awaitForwards(ctx, c, results)
		return s.report(results)
	})
}

func isStandardInput(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	input, err := os.Stdin.Stat()
	return err == nil && os.SameFile(info, input)
}

// refusePipedText keeps a text from being dropped because a file was given too.
func refusePipedText(ctx context.Context) error {
	const choice = `to send standard input as the message's text, add "-" after the recipient; to send the file alone, add ""`
	select {
	case piped := <-watchInput():
		if piped {
			return failWith(exitUsage, "nothing was sent, because there is text on standard input: %s", choice)
		}
	case <-time.After(pipeWait):
		warn(fmt.Errorf("standard input is open, but is not read: %s", choice))
	case <-ctx.Done():
	}
	return ctx.Err()
}

// fetchTimers catches up, since another of the user's devices may have answered a timer that this one has yet to hear of.
// A home that only sends makes no session for it.
func (s *sendCmd) fetchTimers(ctx context.Context, c *client.Client) error {
	keeps, err := c.KeepsHistory(ctx)
	if err != nil || !keeps {
		return err
	}
	return s.sync(ctx, c)
}

// fetchAnswered sees to it that a short id can be looked up.
func (s *sendCmd) fetchAnswered(ctx context.Context, c *client.Client) error {
	if s.Reply == "" || isBaseKey(s.Reply) {
		return nil
	}
	if _, err := c.Message(ctx, s.Reply); !errors.Is(err, client.ErrNotFound) {
		return err
	}
	if recoveryIsSet() {
		return failWith(exitUsage, "with %s there is no history to look %s up in; give the message's baseKey, as --json prints it", recoveryVariable, s.Reply)
	}
	if err := s.sync(ctx, c); err != nil {
		return err
	}
	_, err := findMessage(ctx, c, s.Reply)
	return err
}

// awaitForwards adds to results what other servers soon say. Only a person or a file is worth the
// wait, and the session that it takes. What fails later shows in history and listen.
func (s *sendCmd) awaitForwards(ctx context.Context, c *client.Client, results []client.Result) {
	forwarded := slices.ContainsFunc(results, func(r client.Result) bool { return r.Forwarded })
	if !forwarded || recoveryIsSet() || len(s.File) == 0 && !isTerminal(os.Stdout) {
		return
	}
	if _, err := c.AwaitForwards(ctx, forwardWait); err != nil {
		return // The messages are stored, which is all that send promises.
	}
	for i, result := range results {
		if m, err := c.Message(ctx, result.Message.ID); result.Err == nil && err == nil {
			results[i].Message = m
		}
	}
}

func (s *sendCmd) report(results []client.Result) error {
	var failures []error
	for _, result := range results {
		m, err := result.Message, result.Err
		switch {
		case errors.Is(err, client.ErrNotFound) && !errors.Is(err, client.ErrUnknownAccount):
			err = fmt.Errorf("%w; check the spelling", err)
		case m.Undelivered != nil:
			err = fmt.Errorf("%s was not delivered: %s%s", m.ShortID(), m.Undelivered.Cause(), textAloneHint(m))
			if s.JSON {
				err = errors.Join(err, s.print(form.OfMessage(m), ""))
			}
		case err == nil:
			err = s.print(form.OfMessage(m), fmt.Sprintf("Sent %s to %s.", m.ShortID(), m.To))
		}
		if err != nil && len(results) > 1 {
			err = fmt.Errorf("to %s: %w", result.To, err)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
