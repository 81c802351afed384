package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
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
	Login         string   `json:"login"`
	PublicKey     []byte   `json:"publicKey"`
	Fingerprint   string   `json:"fingerprint"`
	AccessServers []string `json:"accessServers"`
	Deleted       bool     `json:"deleted,omitempty"`
}

func (k *contactCmd) Run(ctx context.Context) error {
	return k.use(ctx, func(c *client.Client) error {
		contact, err := c.Contact(ctx, strings.TrimSpace(k.Login))
		if err != nil {
			return err
		}
		fingerprint := e2ee.Fingerprint(contact.Key)
		if k.Trust != "" {
			keys := append([]ed25519.PublicKey{contact.Key}, contact.PreviousKeys...)
			i := slices.IndexFunc(keys, func(key ed25519.PublicKey) bool { return sameDigits(k.Trust, e2ee.Fingerprint(key)) })
			if i < 0 {
				return fmt.Errorf("the server's key for %s has another fingerprint, %s; do not trust it", contact.Login, fingerprint)
			}
			if err := c.Trust(ctx, contact.Login, keys[i]); err != nil {
				return err
			}
			if i == 0 {
				k.note("This key is trusted from now on.")
			} else {
				k.note("That is an earlier key of %s, not the present one. It is trusted for what it signed before it was replaced.", contact.Login)
			}
		}
		if contact.Deleted {
			k.note("This account has been deleted.")
		}
		return k.print(contactJSON{contact.Login, contact.Key, fingerprint, contact.AccessServers, contact.Deleted},
			fmt.Sprintf("login:       %s\nservers:     %s\nfingerprint: %s", contact.Login, oneLine(strings.Join(contact.AccessServers, " ")), fingerprint))
	})
}

func sameDigits(a, b string) bool {
	return strings.EqualFold(strings.Join(strings.Fields(a), ""), strings.Join(strings.Fields(b), ""))
}
