package client

import (
	"context"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
)

// searchPage is how many messages a search reads in one transaction.
const searchPage = 500

// Search returns the stored messages whose text and file names have every word of text, in any letter case,
// oldest first. With a peer it looks only in that conversation. It does not connect. It decrypts every message
// that it looks at: an index would be a readable copy of the history.
func (c *Client) Search(ctx context.Context, text, peer string) (found []Message, err error) {
	wanted := parseQuery(text)
	if len(wanted) == 0 {
		return nil, errors.New("there is no text to search for")
	}
	peers := []string{peer}
	if peer == "" {
		peers, err = history.Read(ctx, c.db, (*history.Tx).Peers)
		if err != nil {
			return nil, err
		}
	}
	for _, peer := range peers {
		for page := (Page{Limit: searchPage}); ; {
			messages, err := c.HistoryPage(ctx, peer, page)
			if err != nil {
				return nil, err
			}
			for _, m := range slices.Backward(messages) {
				if wanted.matches(searchable(m)) {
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

func searchable(m Message) string {
	text := m.Text
	for _, file := range m.Files {
		text += " " + file.Name
	}
	return text
}
