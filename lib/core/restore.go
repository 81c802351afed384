package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// restoreTime is how long one request goes on starting blocks. API Gateway gives up on it after 29 seconds.
	restoreTime = 8 * time.Second
	// restorePause is the wait after a refusal that may pass, and that names no wait itself.
	restorePause = 5 * time.Second
	// longestRestoreTurn bounds the wait of a device that finds the server busy with other users' histories.
	longestRestoreTurn = time.Minute
	// maxRestoreUploads keeps a reply within API Gateway's 128 KB, at about 2 KB for a presigned target.
	maxRestoreUploads = 48
)

// restoring is one RestoreHistory request.
type restoring struct {
	*Core
	conn         store.Conn
	wholePairs   bool
	withoutFiles bool
	// restriction, if set, refuses the user's messages and receipts.
	restriction *wire.Error
	end         time.Time
	items       []restoreItem
	reply       wire.Restored
}

// restoreItem is one block of the request, and what became of it.
type restoreItem struct {
	block  *envelope.Signed
	change store.Change
	err    error
	// awaitsFiles says that the block was stored before, without its files.
	awaitsFiles bool
}

func (c *Core) restoreHistory(ctx context.Context, call *call, p *wire.Restore) (any, error) {
	if _, err := c.ownSession(ctx, call, ""); err != nil {
		return nil, err
	}
	conn, err := c.loggedIn(ctx, call)
	if err != nil {
		return nil, err
	}
	if p.BlobsB64 == nil {
		return nil, wire.Missing("blobsB64")
	}
	if len(p.BlobsB64) > wire.MaxRestored {
		return nil, wire.Refuse(wire.CodeBadFields, "blobsB64 takes at most %d", wire.MaxRestored)
	}
	login := conn.Session.Login
	if err := c.limitRestores(login, len(p.BlobsB64)); err != nil {
		return nil, err
	}
	r := &restoring{Core: c, conn: conn, wholePairs: p.WholePairs, withoutFiles: p.WithoutFiles, end: c.deps.Now().Add(restoreTime)}
	if r.restriction, err = c.restriction(ctx, login, login); err != nil {
		return nil, err
	}
	// A conversation's blocks go in order. Different conversations share no look-up and no write, so they need not wait.
	var tasks []func()
	for _, conversation := range r.parse(p.BlobsB64) {
		tasks = append(tasks, func() { r.restoreConversation(ctx, conversation) })
	}
	c.overlap(tasks)
	r.writeReply(ctx)
	call.afterReply = r.announce
	return r.reply, nil
}

// limitRestores takes blocks from the user's allowance and from the whole server's, or from neither.
func (c *Core) limitRestores(login string, blocks int) error {
	const everyone = ""
	now := c.deps.Now()
	if wait := c.restores.Wait(login, now, blocks); wait > 0 {
		return wire.RateLimited(wait, "the history is coming too fast; try again in a moment")
	}
	if !c.allRestores.Allow(everyone, now, blocks) {
		// Each device that is turned away gets a later turn than the last, so that a crowd does not come back at once.
		turn := c.restoreTurns.Queue(everyone, now, blocks, longestRestoreTurn)
		wait := c.allRestores.Wait(everyone, now, blocks) + turn
		return wire.RateLimited(wait, "the server is taking in many histories; try again in a moment")
	}
	c.restores.Charge(login, now, blocks)
	return nil
}

// parse makes the request's items, and returns those that hold a block of the caller's, by conversation.
func (r *restoring) parse(blobsB64 []string) (conversations [][]*restoreItem) {
	r.items = make([]restoreItem, len(blobsB64))
	places := map[string]int{}
	for i, text := range blobsB64 {
		item := &r.items[i]
		blocks, err := parseBlocks(blockField{"blobsB64", text, func(envelope.Type) bool { return true }})
		if err != nil {
			item.err = err
			continue
		}
		item.block = blocks[0]
		if !r.belongsToCaller(item.block) {
			item.err = wire.Refuse(wire.CodeNotYours, "the block belongs to other users")
			continue
		}
		name := r.submission(blocks).Key().Conversation()
		if _, known := places[name]; !known {
			places[name] = len(conversations)
			conversations = append(conversations, nil)
		}
		conversations[places[name]] = append(conversations[places[name]], item)
	}
	return conversations
}

// restoreConversation stops at a failure of the store or of a directory, which the next block would wait for again.
func (r *restoring) restoreConversation(ctx context.Context, items []*restoreItem) {
	var stop error
	for _, item := range items {
		if stop == nil && r.deps.Now().After(r.end) {
			stop = wire.RateLimited(0, "the request has taken too long; send the rest again")
		}
		if stop != nil {
			item.err = stop
			continue
		}
		item.err = recovering(func() (err error) {
			item.change, err = r.restore(ctx, item.block)
			if err == nil && !r.withoutFiles {
				item.awaitsFiles, err = r.awaitsFiles(ctx, item.block, item.change)
			}
			if item.awaitsFiles && item.change.Outcome == rules.Duplicate {
				return wire.Refuse(wire.CodeFileNotFound, "the server has the message without its files")
			}
			return err
		})
		if item.err == nil {
			continue
		}
		refusal := r.refusal(wire.OpRestoreHistory, item.err)
		item.err = refusal
		if refusal.Status >= 500 && refusal.Code != wire.CodeStorageFull {
			stop = refusal
		}
	}
}

func (r *restoring) restore(ctx context.Context, b *envelope.Signed) (store.Change, error) {
	blocks := []*envelope.Signed{b}
	users, err := r.admit(ctx, blocks, r.checkRestored)
	if err != nil {
		return store.Change{}, err
	}
	sub := r.submission(blocks)
	sub.AckedBy, sub.MaybeStored = r.conn.AckID(), true
	// An awaited file is charged for, so one that could never come is not awaited.
	sub.WithoutFiles = r.withoutFiles && r.config.Info.TakesFiles(b.Attachments)
	if isDeletion(b) {
		sub.Jobs = r.route(users, "").Forwards(sub.Key(), blocks, sub.Now)
	}
	needsPair := r.wholePairs && b.Type.IsOutgoing()
	if needsPair || r.restriction != nil {
		change, err := r.preview(ctx, sub)
		if err != nil {
			return store.Change{}, err
		}
		unpaired := needsPair && !store.Record{Incoming: change.Old.Incoming, Outgoing: b}.Paired()
		switch {
		case unpaired && change.Outcome == rules.Applied:
			return store.Change{Outcome: wire.Unpaired}, nil
		case unpaired && change.Outcome == rules.Duplicate:
			return store.Change{Outcome: wire.Alone, Old: change.Old}, nil
		case change.Outcome != rules.Applied:
			return change, nil
		}
		if err := r.checkRestriction(ctx, b, change); err != nil {
			return store.Change{}, err
		}
	}
	// What the caller brings of others' blocks goes to nobody who did not ask for it or sign it.
	if signer, _ := users.signerAndOther(b); signer == r.conn.Session.Login {
		if err := r.limitUnseen(ctx, users, sub); err != nil {
			return store.Change{}, err
		}
	}
	change, err := r.commit(ctx, sub)
	if err != nil {
		return store.Change{}, err
	}
	r.wake(change.Jobs)
	return change, nil
}

// awaitsFiles reports whether b was stored before, and its files have yet to come. A device that can get them is asked to.
func (r *restoring) awaitsFiles(ctx context.Context, b *envelope.Signed, change store.Change) (bool, error) {
	if len(b.Attachments) == 0 || change.Outcome != rules.Duplicate && change.Outcome != wire.Alone {
		return false, nil
	}
	stored := change.Old.Incoming
	if b.Type.IsOutgoing() {
		stored = change.Old.Outgoing
	}
	if !slices.Equal(b.Attachments, stored.Attachments) { // Its author gave this server the text alone.
		return false, nil
	}
	all, err := r.deps.Files.Adopt(ctx, store.ListedFiles(b))
	return err == nil && !all, doing("looking for the attachments", err)
}

// checkRestriction lets only the deletions of a restricted user through.
func (r *restoring) checkRestriction(ctx context.Context, b *envelope.Signed, planned store.Change) error {
	switch {
	case r.restriction == nil:
		return nil
	case !isDeletion(b):
		return r.restriction
	case b.Type.IsTombstone() && planned.Old.IsZero():
		return r.countStrayTombstone(ctx, r.conn.Session.Login)
	}
	return nil
}

// writeReply names the shortest of the waits, so that a block which must wait long holds up no other.
func (r *restoring) writeReply(ctx context.Context) {
	r.reply.Outcomes = make([]string, len(r.items))
	var waits []int64
	for i, item := range r.items {
		if code, _ := codeOf(item.err); code == wire.CodeFileNotFound || item.awaitsFiles {
			item.err = cmp.Or(r.askForFiles(ctx, item), item.err)
		}
		refusal := r.refusal(wire.OpRestoreHistory, item.err)
		if refusal == nil {
			r.reply.Outcomes[i] = string(item.change.Outcome)
			continue
		}
		r.reply.Outcomes[i] = refusal.Code
		if wire.MayPass(refusal.Code) {
			waits = append(waits, cmp.Or(refusal.RetryAfterMs, restorePause.Milliseconds()))
		}
	}
	if len(waits) > 0 {
		r.reply.RetryAfterMs = slices.Min(waits)
	}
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
	return users.checkServed()
}

// askForFiles adds a target to the reply for each of a block's files that is not here.
func (r *restoring) askForFiles(ctx context.Context, item restoreItem) error {
	for _, file := range item.block.Attachments {
		// A presigned target is long, and the reply must fit one message. The rest are named when the block comes again.
		asked := slices.ContainsFunc(r.reply.Uploads, func(u wire.MissingFile) bool { return u.Hash == file.Hash.String() })
		if asked || len(r.reply.Uploads) == maxRestoreUploads {
			continue
		}
		target, err := r.deps.Uploads.Target(ctx, file)
		if err != nil {
			return err
		}
		if target.Exists {
			continue
		}
		if !item.awaitsFiles { // Those are charged for already.
			if err := r.hold(ctx, r.conn.Session.Login, file); err != nil {
				return err
			}
		}
		r.reply.Uploads = append(r.reply.Uploads, wire.MissingFile{Hash: file.Hash.String(), UploadTarget: target})
	}
	return nil
}

// announce posts the restored blocks to the other connected devices, and counts them.
func (r *restoring) announce(ctx context.Context) (err error) {
	var added []store.Delivery
	for _, item := range r.items {
		if item.change.Outcome == rules.Applied {
			added = append(added, item.change.Added...)
			err = errors.Join(err, r.charge(ctx, item.change, r.conn.Session.Login))
		}
	}
	return errors.Join(err, r.post(ctx, r.postsOf(added, r.listenersOf(ctx, added), r.conn.Session)))
}
