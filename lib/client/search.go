package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// searchPage is how many messages a search reads in one transaction.
const searchPage = 500

// Search returns the stored messages whose text or file names contain text, in any letter case, oldest
// first. With a peer it looks only in that conversation. It does not connect. It decrypts every message
// that it looks at: an index would be a readable copy of the history.
func (c *Client) Search(ctx context.Context, text, peer string) (found []Message, err error) {
	wanted := fold(strings.TrimSpace(text))
	if wanted == "" {
		return nil, errors.New("there is no text to search for")
	}
	peers := []string{peer}
	if peer == "" {
		peers, err = history.Read(ctx, c.db, (*history.Tx).Peers)
		if err != nil {
			return nil, err
		}
	}
	has := func(text string) bool { return strings.Contains(fold(text), wanted) }
	for _, peer := range peers {
		for page := (Page{Limit: searchPage}); ; {
			messages, err := c.HistoryPage(ctx, peer, page)
			if err != nil {
				return nil, err
			}
			for _, m := range slices.Backward(messages) {
				if has(m.Text) || slices.ContainsFunc(m.Files, func(f e2ee.File) bool { return has(f.Name) }) {
					found = append(found, m)
				}
			}
			if len(messages) < searchPage {
				break
			}
			page.Before = messages[0].ID
		}
	}
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b Message) int { return a.Time.Compare(b.Time) })
	return found, nil
}

// fold gives one spelling to texts that differ only in letter case, or in how an accent is encoded.
func fold(text string) string { return norm.NFC.String(cases.Fold().String(text)) }
