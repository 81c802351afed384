package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/client"
)

type replaceKeyCmd struct {
	Yes bool `short:"y" help:"Do not ask first."`
	payingHome
}

func (*replaceKeyCmd) Help() string {
	return `Every other device is signed out, and the old key can do nothing more. Your history stays readable. ` +
		`Your contacts' devices follow the change, and tell them of it.

The new key is saved here before the server hears of it. If the command is cut off, the next one finishes the change.

Example:

	shinedm account replace-key
	shinedm whoami --recovery > somewhere-safe.txt`
}

const saveNewText = "The old recovery text no longer works. Keep a copy of what this prints: shinedm whoami --recovery"

func (r *replaceKeyCmd) Run(ctx context.Context) error {
	return r.changeKeys(ctx, func(keys *heldKeys) error {
		if !keys.replacing {
			if err := r.begin(ctx, keys); err != nil {
				return err
			}
		}
		err := r.finishReplacing(ctx, keys)
		if err != nil && !errors.Is(err, client.ErrKeyNotEverywhere) {
			return err
		}
		return errors.Join(r.report(ctx, keys.account), err)
	})
}

// begin saves the new key first: whichever key the server then has, this home holds it.
func (r *replaceKeyCmd) begin(ctx context.Context, keys *heldKeys) error {
	err := r.useAs(ctx, keys.account, func(c *client.Client) error { return c.CheckChangeable(ctx) })
	if err != nil {
		return err
	}
	const question = "Replace the key of %s? Every other device is signed out, and the old recovery text stops working."
	if err := insist(ctx, r.Yes, fmt.Sprintf(question, keys.account.Login)); err != nil {
		return err
	}
	if _, err := keys.addSpare(); err != nil {
		return err
	}
	keys.replacing = true
	if err := keys.save(); err != nil {
		return fmt.Errorf("saving the new key, so nothing was changed: %w", err)
	}
	return nil
}

func (r *replaceKeyCmd) report(ctx context.Context, account client.Account) error {
	if err := r.useAs(ctx, account, func(c *client.Client) error { return r.sync(ctx, c) }); err != nil {
		warn(fmt.Errorf("the key is replaced, but this device has not signed in with it yet: %w", err))
	}
	me := r.describe(account)
	defer r.note(saveNewText + "\n" + `On each device that you still have, give that text to "shinedm login".`)
	return r.print(me, fmt.Sprintf("The key of %s is replaced. Its fingerprint is now %s.", me.Login, me.Fingerprint))
}

// finishReplacing gives the server the key that replace-key has saved. The replacement stays
// unfinished in the key file unless it is certain that the server has that key, or has refused it.
func (h *home) finishReplacing(ctx context.Context, keys *heldKeys) error {
	next := keys.withKey(keys.spare[0])
	return h.useAs(ctx, keys.account, func(c *client.Client) error {
		err := c.ReplaceKey(ctx, next)
		if err == nil || errors.Is(err, client.ErrKeyNotEverywhere) {
			keys.account, keys.replacing = next, false
			return cmp.Or(keys.save(), err)
		}
		if isRefusedForGood(ctx, c, err) {
			keys.replacing = false
			return errors.Join(fmt.Errorf("the key was not replaced: %w", err), keys.save())
		}
		return fmt.Errorf("the key may not be replaced yet: %w (the new key is saved, and the next command finishes the change)", err)
	})
}

// isRefusedForGood reports whether err, from ReplaceKey, shows that the server does not have the new key.
func isRefusedForGood(ctx context.Context, c *client.Client, err error) bool {
	if errors.Is(err, client.ErrWrongKey) || errors.Is(err, client.ErrAccountDeleted) {
		return true
	}
	// An earlier try may have got through, so the server is asked whether it still has the old key.
	refusal, refused := errors.AsType[*client.ServerError](err)
	return refused && refusal.Status < 500 && c.CheckChangeable(ctx) == nil
}

// loadKeys is readKeys, after it has waited for a replacement that is running, or tried to finish one that was cut short.
func (h *home) loadKeys(ctx context.Context) (keyring, error) {
	ring, err := h.readKeys(ctx)
	if err != nil || !ring.replacing || h.offline {
		return ring, err
	}
	err = h.changeKeys(ctx, func(keys *heldKeys) error {
		if keys.replacing {
			if err := h.finishReplacing(ctx, keys); err != nil {
				warn(err)
			} else {
				warn(errors.New("a replacement of the key had been cut short, and is now finished. " + saveNewText))
			}
		}
		ring = keys.keyring
		return ctx.Err()
	})
	return ring, err
}
