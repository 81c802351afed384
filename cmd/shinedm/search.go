package main

import (
	"context"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

type searchCmd struct {
	Text []string `arg:"" help:"What to look for in texts and file names, in any letter case."`
	With string   `placeholder:"PEER" help:"Look only in the conversation with this person."`
	catchUp
	home
}

func (*searchCmd) Help() string {
	return `Examples:

	shinedm search invoice
	shinedm search "at eight" --with bob --json`
}

func (s *searchCmd) Run(ctx context.Context) error {
	return s.thenShow(ctx, &s.home, func(c *client.Client, _ bool) error {
		found, err := c.Search(ctx, strings.Join(s.Text, " "), s.With)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			s.note("No message has that text.")
		}
		for _, m := range found {
			if err := s.print(form.OfMessage(m), messageLines(m)); err != nil {
				return err
			}
		}
		return nil
	})
}
