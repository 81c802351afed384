package core

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// restoring is one RestoreHistory request.
type restoring struct {
	*Core
	conn    store.Conn
	reply   wire.Restored
	applied []store.Change
}

func (c *Core) restoreHistory(ctx context.Context, call *call, p *wire.Restore) (any, error) {
	if _, err := c.ownSession(ctx, call, ""); err != nil {
		return nil, err
	}
	conn, err := c.loggedIn(ctx, call)
	login, now := conn.Session.Login, c.deps.Now()
	switch {
	case err != nil:
		return nil, err
	case p.BlobsB64 == nil:
		return nil, wire.Missing("blobsB64")
	case len(p.BlobsB64) > wire.MaxRestored:
		return nil, wire.BadRequest("BAD_FIELDS", "blobsB64 takes at most %d", wire.MaxRestored)
	case !c.restores.Allow(login, now, len(p.BlobsB64)):
		return nil, wire.RateLimited(c.restores.Wait(login, now, len(p.BlobsB64)), "the history is coming too fast; try again in a moment")
	}
	restriction, err := c.restriction(ctx, login, login)
	if err != nil {
		return nil, err
	}
	r := &restoring{Core: c, conn: conn, reply: wire.Restored{Outcomes: []string{}}}
	call.afterReply = r.announce
	for _, text := range p.BlobsB64 {
		outcome, err := r.restore(ctx, text, restriction)
		if code, refused := codeOf(err); refused {
			outcome = rules.Outcome(code)
		} else if err != nil {
			return nil, errors.Join(err, r.announce(ctx))
		}
		r.reply.Outcomes = append(r.reply.Outcomes, string(outcome))
	}
	return r.reply, nil
}

func (r *restoring) restore(ctx context.Context, blobB64 string, restriction *wire.Error) (rules.Outcome, error) {
	blocks, err := parseBlocks(blockField{"blobsB64", blobB64, func(envelope.Type) bool { return true }})
	if err != nil {
		return "", err
	}
	b, sub := blocks[0], r.submission(blocks)
	if !r.belongsToCaller(b) {
		return "", wire.Forbidden(wire.CodeNotYours, "the block belongs to other users")
	}
	users, err := r.admit(ctx, blocks, r.checkRestored)
	if err != nil {
		return "", err
	}
	sub.AckedBy, sub.MaybeStored = r.conn.AckID(), true
	if isDeletion(b) {
		sub.Jobs = r.route(users, "").Forwards(sub.Key(), blocks, sub.Now)
	}
	if restriction != nil {
		switch change, err := r.preview(ctx, sub); {
		case err != nil || change.Outcome != rules.Applied:
			return change.Outcome, err
		case !isDeletion(b):
			return "", restriction
		case b.Type.IsTombstone() && change.Old.IsZero():
			if err := r.countStrayTombstone(ctx, r.conn.Session.Login); err != nil {
				return "", err
			}
		}
	}
	change, err := r.commit(ctx, sub)
	if code, _ := codeOf(err); code == wire.CodeFileNotFound {
		return "", cmp.Or(r.askForFiles(ctx, b), err)
	}
	if err == nil && change.Outcome == rules.Applied {
		r.applied = append(r.applied, change)
		r.wake(change.Jobs)
	}
	return change.Outcome, err
}

func (r *restoring) belongsToCaller(b *envelope.Signed) bool {
	me := r.conn.Session.Login
	return !b.Type.IsOutgoing() && r.localName(b.To) == me || !b.Type.IsIncoming() && r.localName(b.From) == me
}

// checkRestored is checkUsers for history: previous keys count, and so does a user who has left.
func (c *Core) checkRestored(users parties, blocks []*envelope.Signed) error {
	if b := blocks[0]; !c.signedBy(b, users.signer(b).KeysAt(&b.Block)...) {
		return badSignature(b)
	}
	return c.checkServed(users.from, users.to)
}

// askForFiles adds a target to the reply for each of a block's files that is not here.
func (r *restoring) askForFiles(ctx context.Context, b *envelope.Signed) error {
	for _, file := range b.Attachments {
		// A presigned target is long, and the reply must fit one message. The rest are named when the block comes again.
		asked := slices.ContainsFunc(r.reply.Uploads, func(u wire.MissingFile) bool { return u.Hash == file.Hash.String() })
		if asked || len(r.reply.Uploads) == maxRestoreUploads {
			continue
		}
		target, err := r.deps.Uploads.Target(ctx, file)
		if err != nil {
			return err
		}
		if !target.Exists {
			if err := r.hold(ctx, r.conn.Session.Login, file); err != nil {
				return err
			}
			r.reply.Uploads = append(r.reply.Uploads, wire.MissingFile{Hash: file.Hash.String(), UploadTarget: target})
		}
	}
	return nil
}

// maxRestoreUploads keeps a reply within API Gateway's 128 KB, at about 2 KB for a presigned target.
const maxRestoreUploads = 48

// announce posts the restored blocks to the other connected devices, and counts them.
func (r *restoring) announce(ctx context.Context) (err error) {
	var added []store.Delivery
	for _, change := range r.applied {
		added = append(added, change.Added...)
		err = errors.Join(err, r.charge(ctx, change, r.conn.Session.Login))
	}
	return errors.Join(err, r.post(ctx, r.postsOf(added, r.listenersOf(ctx, added), r.conn.Session)))
}
