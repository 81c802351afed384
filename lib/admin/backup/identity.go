package backup

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// identity is a store.Identity without its generation, which no import may bring back.
type identity struct {
	ID   string   `json:"id"`
	URLs []string `json:"urls,omitempty"`
}

func (i *identity) validate() error {
	badURL := func(text string) bool {
		_, err := wire.ServerURL(text)
		return err != nil || strings.ContainsFunc(text, unicode.IsSpace)
	}
	sound := envelope.ValidLogin(i.ID) && !slices.ContainsFunc(i.URLs, badURL)
	return require(sound, "an identity needs an id of letters and digits, and servers' URLs")
}

func (e *exporter) identity(ctx context.Context) error {
	stored, err := store.ReadIdentity(ctx, e.Store)
	if err != nil || stored.ID == "" {
		return err
	}
	return e.write("identity", &identity{ID: stored.ID, URLs: stored.URLs})
}

// newGeneration comes last, so that the devices which notice it compare their state with all that was imported.
func (im *importer) newGeneration(ctx context.Context) error {
	return store.ImportIdentity(ctx, im.Store, store.Identity{ID: im.identity.ID, URLs: im.identity.URLs})
}
