package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Edit replaces the text of one of the user's own messages, and keeps its files and what it answers.
func (c *Client) Edit(ctx context.Context, id, text string) (Message, error) {
	return c.edit(ctx, id, func(_ string, files []e2ee.File) (string, []e2ee.File) { return text, files })
}

// DropFiles takes the files off one of the user's own messages, for both users. So its
// text can still reach someone whose server refused a file.
func (c *Client) DropFiles(ctx context.Context, id string) (Message, error) {
	return c.edit(ctx, id, func(text string, _ []e2ee.File) (string, []e2ee.File) { return text, nil })
}

func (c *Client) edit(ctx context.Context, id string, change func(string, []e2ee.File) (string, []e2ee.File)) (Message, error) {
	stored, err := c.find(ctx, id)
	if err != nil {
		return Message{}, err
	}
	recipient, err := c.recipient(ctx, stored.To)
	if err != nil {
		return Message{}, err
	}
	now, err := c.serverNowMs(ctx)
	if err != nil {
		return Message{}, err
	}
	return c.revise(ctx, stored.BaseKey(), recipient.Key, func(draft *envelope.Block, old string) (string, error) {
		old, answered := e2ee.SplitReply(old, draft.ID)
		text, files := change(e2ee.Split(old, draft.Attachments))
		if text == "" && len(files) == 0 {
			return "", errEmpty
		}
		if len(files) == 0 {
			draft.Attachments = nil
		}
		draft.Version = envelope.Version{RevisionTimeMs: max(now, draft.RevisionTimeMs+1, draft.TimeMs)}
		return e2ee.ComposeReply(e2ee.Compose(text, files), answered), nil
	})
}

// Reencrypt encrypts the user's own stored messages to peer afresh, to peer's current
// key, and returns how many it did. Only its author can re-encrypt a message.
// Messages that this device cannot read are left alone.
//
// After a KeyChange it fails until Trust is called: a server that lied about the key would get the whole history.
func (c *Client) Reencrypt(ctx context.Context, peer string) (done int, err error) {
	contact, err := c.Contact(ctx, peer)
	if err != nil {
		return 0, err
	}
	if expected, err := c.expectedKey(ctx, contact.Login); err != nil {
		return 0, err
	} else if !expected.Equal(contact.Key) {
		return 0, fmt.Errorf("the new key of %s is not trusted yet", contact.Login)
	}
	history, err := c.History(ctx, peer, 0)
	if err != nil {
		return 0, err
	}
	var own []string
	for _, m := range history {
		if m.Outgoing && m.Err == nil {
			own = append(own, m.ID)
		}
	}
	for i, id := range own {
		_, err := c.revise(ctx, id, contact.Key, c.sameText)
		if err == nil {
			done++
		} else if !errors.Is(err, ErrNotFound) {
			return done, err
		}
		c.options.Progress(peer, int64(i+1), int64(len(own)))
	}
	return done, nil
}

// A revision raises draft's version, and returns the plaintext that follows old.
type revision func(draft *envelope.Block, old string) (string, error)

// sameText is the revision that only encrypts and signs afresh.
func (c *Client) sameText(draft *envelope.Block, old string) (string, error) {
	draft.ReencryptedAtMs = max(c.clock.nowMs(), draft.ReencryptedAtMs+1)
	return old, nil
}

// revise sends the version that change makes of a stored message. If a server
// has a newer one, it fetches that and starts again from it.
func (c *Client) revise(ctx context.Context, id string, recipient ed25519.PublicKey, change revision) (Message, error) {
	for range maxRounds {
		stored, err := c.find(ctx, id)
		if err != nil {
			return Message{}, err
		}
		p, err := c.nextVersion(stored.Signed, recipient, change)
		if err != nil {
			return Message{}, err
		}
		var reply submission
		if err := c.withServer(ctx, func(cn *conn) error { return c.submitAt(ctx, cn, p, nil, &reply) }); err != nil {
			return Message{}, err
		}
		switch reply.Outcome {
		case rules.Deleted, rules.ConversationDeleted:
			return Message{}, notFound("the message has been deleted")
		case rules.Stale, rules.Duplicate: // A duplicate may be another device's text under the same version.
			if err := c.Sync(ctx); err != nil {
				return Message{}, err
			}
		case rules.Applied, "": // A server without this project's additions names no outcome.
			c.keep(ctx, p.outgoing)
			stored.Signed, stored.undelivered = p.outgoing, nil
			return c.open(stored), nil
		}
	}
	return Message{}, errors.New("another device keeps changing the message; try again")
}

func (c *Client) nextVersion(stored *envelope.Signed, recipient ed25519.PublicKey, change revision) (pair, error) {
	if !c.isMe(stored.From) {
		return pair{}, fmt.Errorf("only %s, who wrote this message, can change it", stored.From)
	}
	old, err := c.account.open(stored)
	if err != nil {
		return pair{}, err
	}
	draft := stored.Block
	draft.Format = envelope.Format11
	plaintext, err := change(&draft, old)
	if err != nil {
		return pair{}, err
	}
	return c.sealPair(draft, recipient, plaintext)
}

// Delete deletes a message, the user's own or a received one, for both users and for good.
func (c *Client) Delete(ctx context.Context, id string) error {
	stored, err := c.find(ctx, id)
	if err != nil {
		return err
	}
	if _, err := c.serverNowMs(ctx); err != nil {
		return err
	}
	return c.deleteMessage(ctx, stored.ID)
}

func (c *Client) deleteMessage(ctx context.Context, id envelope.ID) error {
	return c.submitDeletion(ctx, wire.OpDeleteMessage, c.tombstone(id))
}

// tombstone returns the block with which this user deletes the message id.
func (c *Client) tombstone(id envelope.ID) envelope.Block {
	b := envelope.Block{ID: id, Type: envelope.MessageDeletedByRecipient, Version: envelope.Version{RevisionTimeMs: c.clock.nowMs()}}
	if c.isMe(id.From) {
		b.Type = envelope.MessageDeletedBySender
	}
	return b
}

// boundaryLeadMs stays within the 30 seconds that a boundary may be ahead of a server's clock.
const boundaryLeadMs = 20_000

// Clear deletes the conversation with peer up to now, for both users and for good.
// That covers every stored message, even one dated by a clock that runs ahead.
func (c *Client) Clear(ctx context.Context, peer string) error {
	now, err := c.serverNowMs(ctx)
	if err != nil {
		return err
	}
	if peer, err = c.spelling(ctx, peer); err != nil {
		return err
	}
	reach := now + boundaryLeadMs
	boundary := envelope.Block{Type: envelope.ConversationDeletedByFrom}
	boundary.ID = envelope.ID{From: c.nameFor(peer), To: peer, TimeMs: now, Nonce: rand.Uint32()}
	var beyond []envelope.ID
	err = c.view(ctx, func(l *ledger) {
		boundary.TimeMs = max(boundary.TimeMs, l.afterLast(peer, boundary.TimeMs, reach))
		for _, place := range l.between(inMessages, placeAt(peer, boundary.TimeMs), placesEnd(peer)) {
			if b := l.block(place); b != nil {
				beyond = append(beyond, b.ID)
			}
		}
	})
	if err != nil {
		return err
	}
	// No server would take a boundary late enough for these.
	for _, id := range beyond {
		if err := c.deleteMessage(ctx, id); err != nil {
			return err
		}
	}
	return c.submitDeletion(ctx, wire.OpDeleteConversation, boundary)
}

// spelling returns a user's name as blocks spell it. It asks a server only about a user with whom there is no conversation.
func (c *Client) spelling(ctx context.Context, typed string) (string, error) {
	chat, err := c.Chat(ctx, typed)
	if err != nil || !chat.activeAt().IsZero() {
		return chat.Peer, err
	}
	contact, err := c.Contact(ctx, typed)
	if err != nil {
		return "", err
	}
	return contact.Login, c.checkAddressable(contact.Login)
}

// submitDeletion need not look at the outcome: after any of them, the content is gone.
func (c *Client) submitDeletion(ctx context.Context, op string, b envelope.Block) error {
	signed, err := envelope.Sign(b, c.account.Key)
	if err != nil {
		return err
	}
	if err := c.call(ctx, op, wire.Submit{BlobB64: wire.EncodeBase64(signed.Raw)}, nil); err != nil {
		return err
	}
	c.keep(ctx, signed)
	return nil
}
