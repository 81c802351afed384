package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/wire"
)

// The rows of an [Identity]. The URLs are kept with spaces between them.
var (
	identityRow   = ServerRow("identity")
	generationRow = ServerRow("generation")
	urlsRow       = ServerRow("urls")
)

// Identity tells a store from every other, whatever its server is called.
type Identity struct {
	// ID is random. It is made once, and an export and import keep it.
	ID string
	// Generation changes with every import.
	Generation string
	// URLs are the public URLs under which the store has been served, the latest first.
	URLs []string
}

// ReadIdentity returns the stored identity. Its ID is empty until [ClaimIdentity] or an import has made one.
func ReadIdentity(ctx context.Context, from Rows) (Identity, error) {
	// On DynamoDB one read of the whole short list costs a third of what three rows of it do.
	values := map[RowKey]string{}
	err := EachRowIn(ctx, from, identityRow.List, func(row Row) error {
		values[row.RowKey] = row.Value
		return nil
	})
	if err != nil {
		return Identity{}, fmt.Errorf("reading the store's identity: %w", err)
	}
	return Identity{
		ID: values[identityRow], Generation: cmp.Or(values[generationRow], "0"), URLs: strings.Fields(values[urlsRow]),
	}, nil
}

// ClaimIdentity returns the identity of a store that is served at url, which is then the first of its URLs.
// It writes only if the store is new, or was last served at another URL.
func ClaimIdentity(ctx context.Context, in Rows, url string) (Identity, error) {
	identity, err := ReadIdentity(ctx, in)
	if err != nil {
		return Identity{}, err
	}
	if identity.ID == "" {
		stored, err := in.AddRow(ctx, Row{RowKey: identityRow, Value: rand.Text()})
		if err != nil {
			return Identity{}, fmt.Errorf("storing the store's identity: %w", err)
		}
		identity.ID = stored.Value
	}
	if len(identity.URLs) > 0 && identity.URLs[0] == url {
		return identity, nil
	}
	identity.URLs = latestURLs([]string{url}, identity.URLs)
	if _, err := in.PutRow(ctx, Row{RowKey: urlsRow, Value: strings.Join(identity.URLs, " ")}); err != nil {
		return Identity{}, fmt.Errorf("storing the server's URL: %w", err)
	}
	return identity, nil
}

// ImportIdentity gives the store an export's identity, if that has one, and starts a new generation.
func ImportIdentity(ctx context.Context, in Rows, exported Identity) error {
	here, err := ReadIdentity(ctx, in)
	if err != nil {
		return err
	}
	rows := []Row{
		{RowKey: identityRow, Value: cmp.Or(exported.ID, here.ID, rand.Text())},
		{RowKey: urlsRow, Value: strings.Join(latestURLs(here.URLs, exported.URLs), " ")},
		{RowKey: generationRow, Value: rand.Text()},
	}
	for _, row := range rows {
		if _, err := in.PutRow(ctx, row); err != nil {
			return fmt.Errorf("storing the store's %s: %w", row.Name, err)
		}
	}
	return nil
}

// latestURLs joins two lists. It names no server twice, and keeps the present URL and the former ones that are shown.
func latestURLs(newer, older []string) (urls []string) {
	for _, url := range slices.Concat(newer, older) {
		if len(urls) <= wire.MaxFormerURLs && !wire.Lists(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls
}
