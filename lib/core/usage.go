package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file counts what signers store: their blocks, and the files that their warrants let in.

func (c *Core) getUsage(ctx context.Context, call *call) (any, error) {
	session, err := c.caller(ctx, call)
	if err != nil {
		return nil, err
	}
	usage := wire.Usage{Quota: c.config.Limits.Quota}
	if usage.Quota == 0 {
		return c.measure(ctx, session.Login)
	}
	rows, err := c.deps.Store.Rows(ctx, store.UsageRow(session.Login))
	if err != nil {
		return nil, doing("reading the usage", err)
	}
	usage.Bytes = max(rows[0].Count, 0)
	return usage, nil
}

// measuredEntries bounds the cost of measure.
const measuredEntries = 500

// measure adds up what a user has signed, from the first page of their mailbox. With no quota
// nothing is counted as it is stored, which spares every send a write.
func (c *Core) measure(ctx context.Context, login string) (wire.Usage, error) {
	if now := c.deps.Now(); !c.measurements.Allow(login, now, 1) {
		wait := c.measurements.Wait(login, now, 1)
		return wire.Usage{}, wire.RateLimited(wait, "the usage has been added up too often; try again later")
	}
	page, err := c.deps.Store.Mailbox(ctx, store.SessionID{Login: login}, store.WholeMailbox, measuredEntries)
	if err != nil {
		return wire.Usage{}, doing("adding up the usage", err)
	}
	keys := make([]store.Key, len(page))
	for i, entry := range page {
		keys[i] = entry.Key
	}
	records, err := store.Current(ctx, c.deps.Store, keys, c.deps.Now())
	if err != nil {
		return wire.Usage{}, doing("adding up the usage", err)
	}
	charges := store.Charges{}
	for i, record := range records {
		// A message to oneself has two entries, and counts once.
		if keys[i].From != keys[i].To || page[i].Stamp == max(record.ToStamp, record.FromStamp) {
			charges.Add(keys[i], record, 1)
		}
	}
	return wire.Usage{Bytes: charges[login], AtLeast: len(page) == measuredEntries}, nil
}

// charge counts an applied change against quotas. The files that it lists stop being held by the one who brought them.
// If that is not their signer, as in a restore, the whole change is charged to them until the next recount.
func (c *Core) charge(ctx context.Context, change store.Change, bringer string) (err error) {
	if !c.config.Limits.Counts() {
		return nil
	}
	charges, payer := store.Charges{}, store.PayerOf(bringer)
	for signer, bytes := range store.ChargesOf(change) {
		if bytes > 0 {
			signer = payer
		}
		charges[signer] += bytes
	}
	for _, file := range change.Files {
		if file.Needed && c.config.Limits.QuotaOf(payer) > 0 {
			hold, removeErr := c.deps.Store.RemoveRow(ctx, store.HoldRow(payer, file.Hash))
			charges[payer] -= hold.Count
			err = errors.Join(err, removeErr)
		}
	}
	for _, payer := range slices.Sorted(maps.Keys(charges)) {
		if charges[payer] != 0 && c.config.Limits.QuotaOf(payer) > 0 {
			_, addErr := c.deps.Store.Add(ctx, store.Row{RowKey: store.UsageRow(payer), Count: charges[payer]})
			err = errors.Join(err, addErr)
		}
	}
	return doing("counting the usage", err)
}

// Warrant implements files.Warrants. It checks a block as a submission would be checked, but for its files.
func (c *Core) Warrant(ctx context.Context, blobB64 string, file envelope.Attachment, stored bool) error {
	b, err := parseWarrant(blobB64, file)
	if err != nil {
		return err
	}
	blocks := []*envelope.Signed{b}
	users, err := c.admit(ctx, blocks, c.checkUsers)
	if code, _ := codeOf(err); code == wire.CodeBadSignature && stored {
		_, err := c.previewUnderPreviousKey(ctx, users, blocks, err)
		return err
	}
	if err != nil {
		return err
	}
	switch restriction, err := c.restriction(ctx, users.names.From, users.names.To); {
	case err != nil:
		return err
	case restriction != nil && (restriction.Code != wire.CodeQuotaExceeded || !stored):
		return restriction
	case stored:
		return nil
	}
	// Otherwise the recipient of a deleted message could use it to fill its signer's quota.
	switch change, err := c.preview(ctx, c.submission(blocks)); {
	case err != nil:
		return err
	case change.Outcome != rules.Applied && change.Outcome != rules.Duplicate:
		return wire.Refuse(wire.CodeBadWarrant, "the warrant's message has since been edited or deleted")
	}
	return c.hold(ctx, users.names.From, file)
}

func parseWarrant(blobB64 string, file envelope.Attachment) (*envelope.Signed, error) {
	blocks, err := parseBlocks(blockField{"blobB64", blobB64, envelope.Type.IsMessage})
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return nil, wire.Refuse(wire.CodeBadWarrant, "%s", refusal.Message)
	}
	if !slices.Contains(blocks[0].Attachments, file) {
		return nil, wire.Refuse(wire.CodeBadWarrant, "the warrant does not list this hash and size")
	}
	return blocks[0], nil
}

// hold charges a user for a file that they may now upload, or refuses if it does not fit. Asking again costs nothing more.
func (c *Core) hold(ctx context.Context, user string, file envelope.Attachment) error {
	payer := store.PayerOf(user)
	quota := c.config.Limits.QuotaOf(payer)
	if quota == 0 {
		return nil
	}
	row := store.Row{RowKey: store.HoldRow(payer, file.Hash), Count: int64(file.Size), Value: strconv.FormatInt(c.deps.Now().UnixMilli(), 10)}
	old, err := c.deps.Store.PutRow(ctx, row)
	if err != nil || old.Count == row.Count {
		return doing("holding room for a file", err)
	}
	// The sum is taken first and given back if it is too high, so that uploads which start together cannot all fit.
	usage := store.Row{RowKey: store.UsageRow(payer), Count: row.Count - old.Count}
	sum, err := c.deps.Store.Add(ctx, usage)
	if err != nil || sum <= quota {
		return doing("counting the usage", err)
	}
	usage.Count = -row.Count
	if _, err = c.deps.Store.RemoveRow(ctx, row.RowKey); err == nil {
		_, err = c.deps.Store.Add(ctx, usage)
	}
	if err != nil {
		return doing("giving room back", err)
	}
	return overQuota(payer, quota)
}
