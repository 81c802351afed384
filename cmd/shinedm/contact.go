package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/wire"
)

type contactCmd struct {
	Login string `arg:"" help:"The user's login or address."`
	Trust string `placeholder:"FINGERPRINT" help:"Accept the user's key from now on, if it has this fingerprint."`
	home
}

func (*contactCmd) Help() string {
	return `Keys come from the server. To be sure of one, compare its fingerprint with what "shinedm whoami" shows its owner.

Examples:

	shinedm contact bob
	shinedm contact bob --trust "3F2A 9C01 77B4 E5D8 0A61 C2F3 4B9E 18D7"`
}

type contactJSON struct {
	Login         string           `json:"login"`
	PublicKey     []byte           `json:"publicKey"`
	Fingerprint   string           `json:"fingerprint"`
	AccessServers []string         `json:"accessServers"`
	Deleted       bool             `json:"deleted,omitempty"`
	KeyChanges    []form.KeyChange `json:"keyChanges,omitempty"`
	// Held says that a key of the user's waits to be trusted.
	Held bool `json:"held,omitempty"`
}

func (k *contactCmd) Run(ctx context.Context) error {
	return k.use(ctx, func(c *client.Client) error {
		if k.Trust != "" {
			if err := k.trust(ctx, c); err != nil {
				return err
			}
		}
		return k.show(ctx, c)
	})
}

// trust goes on to fetch and carry what has waited for the key.
func (k *contactCmd) trust(ctx context.Context, c *client.Client) error {
	k.hidesHeldKeys.Store(true)
	earlier, err := c.TrustFingerprint(ctx, k.Login, k.Trust)
	k.hidesHeldKeys.Store(false)
	if err != nil {
		return err
	}
	if earlier {
		k.note("That is an earlier key, not the one that the server gives now. " +
			"It is trusted only for what it signed before it was replaced.")
	} else if !recoveryIsSet() {
		k.note("This key is trusted from now on.")
	}
	if err := k.sync(ctx, c); err != nil {
		warn(fmt.Errorf("what has waited for the key is not fetched yet: %w", err))
	}
	return nil
}

func (k *contactCmd) show(ctx context.Context, c *client.Client) error {
	contact, err := c.Contact(ctx, k.Login)
	if err != nil {
		return err
	}
	changes, err := c.KeyChanges(ctx, contact.Login)
	if err != nil {
		return err
	}
	held, err := k.remindOfHeldKeys(ctx, c, contact.Login)
	if err != nil {
		return err
	}
	value := contactJSON{
		Login: contact.Login, PublicKey: contact.Key, Fingerprint: e2ee.Fingerprint(contact.Key),
		AccessServers: contact.AccessServers, Deleted: contact.Deleted, Held: held,
	}
	text := fmt.Sprintf("login:       %s\nservers:     %s\nfingerprint: %s",
		contact.Login, oneLine(strings.Join(contact.AccessServers, " ")), value.Fingerprint)
	for _, change := range changes {
		value.KeyChanges = append(value.KeyChanges, form.OfKeyChange(change))
		text += "\n" + keyChangeLine(change)
	}
	if contact.Deleted {
		k.note("This account has been deleted.")
	}
	return k.print(value, text)
}

// remindOfHeldKeys warns of each key that waits to be trusted: those of peer, or with no peer, everyone's.
func (h *home) remindOfHeldKeys(ctx context.Context, c *client.Client, peer string) (held bool, err error) {
	changes, err := c.HeldKeys(ctx)
	for _, change := range changes {
		if peer == "" || strings.EqualFold(peer, change.Login) {
			held = true
			h.warnOnce(&change)
		}
	}
	return held, err
}

// warnOnce is warn, but tells of each change of key only once in a command.
func (h *home) warnOnce(err error) {
	change, isChange := errors.AsType[*client.KeyChange](err)
	if !isChange {
		warn(err)
		return
	}
	if !change.Followed && h.hidesHeldKeys.Load() {
		return
	}
	if _, told := h.warned.LoadOrStore(err.Error(), true); told {
		return
	}
	if change.Followed {
		complain(fmt.Errorf("notice: %w", err))
	} else {
		warn(err)
	}
}

func keyChangeAdvice(change *client.KeyChange) string {
	if change.Followed {
		return ""
	}
	const trust = `shinedm contact %[1]s --trust "THEIR FINGERPRINT"`
	if change.Earlier {
		return fmt.Sprintf("If %[1]s confirms, by phone or in person, that they had that key, run: "+trust, change.Login)
	}
	return fmt.Sprintf("Someone else may be posing as %[1]s, so nothing is sent to the new key or taken from it. "+
		`Ask %[1]s, by phone or in person, for the fingerprint that "shinedm whoami" shows them, and run: `+trust, change.Login)
}

// confirmKey lets a person trust a changed key on the spot.
func confirmKey(ctx context.Context, change *client.KeyChange) error {
	err := confirm(ctx, fmt.Sprintf("The key of %[1]s has changed, so someone else may read this.\n  before: %[2]s\n  now:    %[3]s\n"+
		`Ask %[1]s, by phone or in person, what "shinedm whoami" shows. Is it the new key?`,
		change.Login, e2ee.Fingerprint(change.Old), e2ee.Fingerprint(change.New)))
	if errors.Is(err, errDeclined) || errors.Is(err, errNoTerminal) {
		return client.ErrKeyChanged
	}
	return err
}

// tellContactLines gives a run with no home, which remembers nothing, the lines that would protect the next one.
func tellContactLines(ctx context.Context, c *client.Client, known map[string]ed25519.PublicKey) {
	pinned, err := c.PinnedKeys(ctx)
	if err != nil {
		return // The command was interrupted, and has said so.
	}
	for _, login := range slices.Sorted(maps.Keys(pinned)) {
		if known[login].Equal(pinned[login]) {
			continue
		}
		advice := "to notice if the key of %s is swapped, add this line to %s:\n"
		if known[login] != nil {
			advice = "the line for %s in %s is out of date; replace it with:\n"
		}
		fmt.Fprintf(os.Stderr, "shinedm: "+advice+"contact: %[1]s %[3]s\n", login, recoveryVariable, wire.EncodeBase64(pinned[login]))
	}
}
