package reconcile

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file compares the user's own record with what the device knows, and puts back what a server has lost.

// Package client documents these errors.
var (
	ErrOnChain     = errors.New("the account's record is changed on chain, and no server within reach pays for that")
	ErrKeyNotTaken = link.Errorf(link.ErrWrongKey, "the server still has an earlier key of this account: "+
		"either the replacement was never made, or the server was put back from a backup")
	ErrOldKeysMissing = errors.New("this account has had earlier keys, and what was encrypted to them cannot be read " +
		`without them: sign in with the whole recovery text, "retired:" lines included`)
)

const (
	// retiredLead is how long a replaced key still counts, since a block may be dated that far ahead.
	retiredLead = 5 * time.Minute
	// maxDirectoryHops bounds a chain of servers of which each names the next as its directory.
	maxDirectoryHops = 4
)

// Check implements [link.Keeper]. When all is well it makes one request.
func (l *Loop) Check(ctx context.Context, cn *link.Conn) error {
	known, err := history.Read(ctx, l.DB, (*history.Tx).Account)
	if err != nil {
		return err
	}
	record, err := cn.LookUp(ctx, l.Me.Login)
	if errors.Is(err, link.ErrNoUser) && !keepsRecords(cn) {
		record, err = cn.LookUpAfresh(ctx, l.Me.Login)
	}
	if err == nil && l.looksWrong(record, known) {
		record, err = l.lookCloser(ctx, cn, known, record)
	}
	if err == nil && record.Version < known.Version && isHolder(cn, known) {
		record, err = l.overtakeCaches(ctx, cn, known)
	}
	if errors.Is(err, link.ErrNoUser) {
		return link.Errorf(link.ErrUnknownAccount, "%s knows no user %s", cn.Server, l.Me.Login)
	}
	if err != nil {
		return err
	}
	if record.LeadsOnFrom(l.Me.PublicKey()) {
		return cmp.Or(l.DB.UpdateIfNeeded(ctx, (*history.Tx).SetKeyReplaced), l.judge(record, known))
	}
	if err := l.judge(record, known); err != nil {
		return err
	}
	if err := l.learn(ctx, cn, known, record); err != nil {
		return err
	}
	if _, err := l.Keys.Learn(ctx, record); err != nil {
		return err
	}
	return l.Met(ctx, cn)
}

// keepsRecords reports whether users' records are changed at cn's server, and not in a directory.
func keepsRecords(cn *link.Conn) bool { return cn.Info.Directory == "" }

func isHolder(cn *link.Conn, account history.Account) bool {
	return keepsRecords(cn) && wire.SameServer(account.Holder, cn.Server)
}

func (l *Loop) looksWrong(record link.Record, known history.Account) bool {
	return !record.Key.Equal(l.Me.PublicKey()) || record.Version < known.Confirmed.Version
}

// judge returns an error unless this device's key can act for the user who has that record.
func (l *Loop) judge(record link.Record, known history.Account) error {
	confirmed := known.Confirmed
	switch {
	case record.Deleted:
		return link.ErrAccountDeleted
	case record.Version < confirmed.Version && l.Me.SecretOf(confirmed.Key) == nil: // Another process on this store replaced it.
		return link.ErrKeyReplaced
	case record.Key.Equal(l.Me.PublicKey()):
		return nil
	case record.PreviousAt(l.Me.PublicKey()) >= 0:
		return link.ErrKeyReplaced
	case l.Me.SecretOf(record.Key) != nil:
		return ErrKeyNotTaken
	}
	return link.ErrWrongKey
}

// lookCloser returns the record as cn's server has it once its cache is fresh, and the record's holder is mended.
func (l *Loop) lookCloser(ctx context.Context, cn *link.Conn, known history.Account, record link.Record) (link.Record, error) {
	if cn.IsPlain() {
		return record, nil
	}
	if keepsRecords(cn) {
		return l.mend(ctx, cn)
	}
	record, err := cn.LookUpAfresh(ctx, l.Me.Login)
	if err != nil || !l.looksWrong(record, known) || l.Me.SecretOf(record.Key) == nil {
		return record, err
	}
	err = l.atHolderOf(ctx, cn, 0, func(holder *link.Conn) error {
		_, err := l.mend(ctx, holder)
		return err
	})
	if err != nil && !record.Key.Equal(l.Me.PublicKey()) {
		return record, err
	}
	return cn.LookUpAfresh(ctx, l.Me.Login)
}

// mend puts back the record that this device saw confirmed, or else finishes a change of key that it began.
// It never starts one. It returns the record that the holder then has.
func (l *Loop) mend(ctx context.Context, holder *link.Conn) (link.Record, error) {
	var wentBack bool
	record, err := l.updateRecord(ctx, holder, func(record link.Record) (*change, error) {
		var confirmed link.Record
		var begunHere bool
		err := l.DB.View(ctx, func(tx *history.Tx) {
			confirmed, begunHere = tx.Account().Confirmed, tx.ReplacedHere(l.Me.PublicKey()) != nil
		})
		if err != nil || record.Deleted || l.Me.SecretOf(record.Key) == nil || !l.canChange(holder) {
			return nil, err
		}
		own := l.Me.PublicKey()
		if record.Version < confirmed.Version && l.Me.SecretOf(confirmed.Key) != nil {
			wentBack = true
			// The debts come first, or a kill right after the update would leave no sign of the rollback.
			keys := l.Me.Keys[slices.IndexFunc(l.Me.Keys, isSecretOf(confirmed.Key)):]
			return &change{confirmed, keys}, l.DB.Update(ctx, func(tx *history.Tx) { oweRollback(tx, record) })
		}
		if begunHere && !confirmed.Key.Equal(own) && !record.Key.Equal(own) {
			return l.newKey(record, l.Me.Keys), nil
		}
		return nil, nil
	})
	if wentBack && link.Classify(err) == link.Final && record.Key.Equal(l.Me.PublicKey()) {
		l.Warn(fmt.Errorf("%s has gone back to an earlier list of access servers, and will not take the later one: %w", holder.Server, err))
		return record, nil
	}
	return record, err
}

// overtakeCaches is for a holder that has lost a change which this device knows only from another server's cache.
// A cache never takes a lower version, so the servers would disagree for good. Its word is not enough to sign its
// list, so the holder's list gets the next version. A device that has confirmed a later change still overrules that.
func (l *Loop) overtakeCaches(ctx context.Context, holder *link.Conn, known history.Account) (link.Record, error) {
	return l.updateRecord(ctx, holder, func(record link.Record) (*change, error) {
		onlyCached := known.Confirmed.Version <= record.Version && record.Version < known.Version
		believable := known.Version < int64(l.Me.Clock.NowMs())
		if !onlyCached || !believable || l.judge(record, known) != nil || !l.canChange(holder) {
			return nil, nil
		}
		record.Version = known.Version + 1
		return &change{record, l.Me.Keys}, l.DB.Update(ctx, func(tx *history.Tx) {
			for _, url := range link.Without(known.Servers, record.Servers...) {
				tx.Leave(url)
			}
		})
	})
}

func isSecretOf(public ed25519.PublicKey) func(ed25519.PrivateKey) bool {
	return func(key ed25519.PrivateKey) bool { return public.Equal(key.Public()) }
}

// oweRollback is for a holder that has gone back to old. The servers on that list may have been given messages since.
func oweRollback(tx *history.Tx, old link.Record) {
	for _, url := range tx.Listed() {
		tx.OweAll(url, rolledBack)
	}
	for _, url := range link.Without(old.Servers, tx.Listed()...) {
		tx.Leave(url)
	}
}

// learn stores a record in which the user has this device's key. known is what was stored before it was fetched.
func (l *Loop) learn(ctx context.Context, cn *link.Conn, known history.Account, record link.Record) error {
	return l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.AdoptKey()
		account := tx.Account()
		if account.Holder == "" {
			account.Holder = holderNamedBy(cn)
		}
		atHolder := isHolder(cn, account)
		// A lower version is a cache's, or was fetched before another process stored the higher one.
		lags := record.Version < account.Version && (!atHolder || account.Version != known.Version)
		if lags || !atHolder && wire.Lists(tx.Former(), cn.Server) {
			tx.SetAccount(account)
			return
		}
		if atHolder {
			account.Confirmed = record
		} else if account.Holder != "" && (record.Version != account.Version || !record.Key.Equal(account.Key)) {
			tx.ChangeServer(account.Holder, func(s *history.Server) { s.VisitedMs = 0 }) // It has yet to confirm this.
		}
		storeRecord(tx, account, record)
	})
}

func holderNamedBy(cn *link.Conn) string {
	if keepsRecords(cn) {
		return cn.Server
	}
	if onChain(cn) {
		return ""
	}
	directory, _ := wire.ServerURL(cn.Info.Directory) // One that cannot be read is none.
	return directory
}

// storeRecord makes record the latest. A server that is new on its list is owed the whole history.
func storeRecord(tx *history.Tx, account history.Account, record link.Record) {
	before := tx.Listed()
	account.Servers, account.Version, account.Key = record.Servers, record.Version, record.Key
	tx.SetAccount(account)
	for _, url := range link.Without(tx.Listed(), before...) {
		tx.OweAll(url, history.Debt{Reason: history.Move})
	}
	for _, url := range link.Without(before, tx.Listed()...) {
		server := tx.Server(url)
		if server.Leaving != nil { // This device made the move, and first asks that server what it has.
			continue
		}
		tx.HandOver(url)
		// The device that made the move may never finish it. One that has skipped the backlog cannot tell when it is complete.
		// And if the holder lost the change that added the server, no other device knows that it was ever listed.
		if server.SessionOwner != nil && !server.Skipped && tx.Settled() || server.AddedHere {
			tx.Leave(url)
		}
	}
}

// change is a record as it should be, with the user's secret keys from that record's on, newest first.
type change struct {
	link.Record
	keys []ed25519.PrivateKey
}

// nextVersion is the time, so that it passes whatever other servers have cached from before a rollback.
func (l *Loop) nextVersion(record link.Record) link.Record {
	record.Version = max(int64(l.Me.Clock.NowMs()), record.Version+1)
	return record
}

// newKey returns the change that gives record the first of keys. keys must include the record's own.
func (l *Loop) newKey(record link.Record, keys []ed25519.PrivateKey) *change {
	next := l.nextVersion(record)
	next.Key, next.Previous = self.Public(keys[0]), nil
	retired := wire.Retired{UntilMs: int64(l.Me.Clock.InMs(retiredLead))}
	for _, key := range keys[1 : slices.IndexFunc(keys, isSecretOf(record.Key))+1] {
		next.Previous = append(next.Previous, wire.PreviousKey{ClientKey: wire.EncodeBase64(self.Public(key)), Retired: retired})
	}
	next.Previous = append(next.Previous, record.Previous...)
	return &change{next, keys}
}

// chain signs the steps from key to key afresh, newest first, down to oldest or, with nil, as far as it can.
// It leaves out the keys that the record does not list, such as one that the operator has dropped.
func (c *change) chain(oldest ed25519.PublicKey, nowMs int64) (steps []wire.PreviousKey) {
	next, untilMs := c.keys[0], nowMs
	for _, key := range c.keys[1:] {
		i, isOldest := c.PreviousAt(self.Public(key)), self.Public(key).Equal(oldest)
		if i >= 0 {
			untilMs = c.Previous[i].UntilMs
		}
		if isOldest || i >= 0 && len(steps) < wire.MaxPreviousKeys-1 {
			steps, next = append(steps, wire.Retire(c.Login, key, next, untilMs)), key
		}
		if isOldest {
			break
		}
	}
	return steps
}

// updateRecord makes the changes that want asks for, one after another, until it returns nil. It returns the last record.
func (l *Loop) updateRecord(ctx context.Context, holder *link.Conn, want func(link.Record) (*change, error)) (link.Record, error) {
	for range link.MaxRounds {
		record, err := holder.LookUpAfresh(ctx, l.Me.Login)
		if err != nil {
			return record, err
		}
		if err := l.checkNotBehindChain(ctx, holder, record); err != nil {
			return record, err
		}
		next, err := want(record)
		if err != nil || next == nil {
			return record, err
		}
		if !l.canChange(holder) {
			return record, ErrOnChain
		}
		if err := l.publish(ctx, holder, record, next); err != nil && link.Code(err) != wire.CodeVersionConflict {
			return record, err
		}
	}
	return link.Record{}, errors.New("another device keeps changing the account; try again")
}

// publish signs an update with the key that the holder has now, and stores its result as confirmed.
func (l *Loop) publish(ctx context.Context, holder *link.Conn, record link.Record, next *change) error {
	signer := self.SecretOf(next.keys, record.Key)
	if signer == nil {
		return link.ErrWrongKey
	}
	update := wire.UpdateUser{
		Login: record.Login, Version: next.Version, ClientKey: wire.EncodeBase64(next.Key), AccessServers: next.Servers, Deleted: next.Deleted,
	}
	if !next.Key.Equal(record.Key) {
		steps := next.chain(record.Key, int64(l.Me.Clock.NowMs()))
		update.PassedKeys, update.Retired = steps[:len(steps)-1], &steps[len(steps)-1].Retired
	}
	update.SignatureB64 = wire.EncodeBase64(ed25519.Sign(signer, update.SignedText()))
	if err := l.sendUpdate(ctx, holder, record.Key, update); err != nil {
		return err
	}
	return l.confirm(ctx, holder, next.Record)
}

// confirm stores a record that holder has accepted from this device.
func (l *Loop) confirm(ctx context.Context, holder *link.Conn, record link.Record) error {
	return l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		account := tx.Account()
		if record.Version < account.Confirmed.Version {
			return
		}
		if record.Version > account.Confirmed.Version {
			account.Holder = holderNamedBy(holder)
		}
		account.Confirmed = record
		storeRecord(tx, account, record)
	})
}

// atHolder runs do on a connection to the server that holds the user's record, or reads it from Solana.
// It finds that one through the servers that the device knows, and then through others.
func (l *Loop) atHolder(ctx context.Context, others []string, do func(*link.Conn) error) error {
	return link.Retry(ctx, l.Link.RetryFor, func() (failure error) {
		known, err := history.Read(ctx, l.DB, func(tx *history.Tx) []string { return append([]string{tx.Account().Holder}, tx.Listed()...) })
		if err != nil {
			return err
		}
		var unpaid bool
		for _, server := range link.Distinct(known, []string{l.Me.Server}, others) {
			var reached bool
			err := l.Link.Reach(ctx, link.Route{Server: server, Once: true}, func(cn *link.Conn) error {
				return l.atHolderOf(ctx, cn, 0, func(holder *link.Conn) error {
					reached = true
					return do(holder)
				})
			})
			// On Solana any server will do, and the next one may have a payer.
			if reached && !errors.Is(err, link.ErrUnknownAccount) && !errors.Is(err, ErrOnChain) {
				return err
			}
			failure, unpaid = link.MostHopeful(failure, err), unpaid || errors.Is(err, ErrOnChain)
		}
		if unpaid && !errors.Is(failure, ErrOnChain) { // The user need not wait for a server that may be gone.
			return errors.Join(failure, ErrOnChain)
		}
		return failure
	})
}

// atHolderOf follows cn's directory, which is that many hops from where the search began.
func (l *Loop) atHolderOf(ctx context.Context, cn *link.Conn, hops int, do func(*link.Conn) error) error {
	if err := cn.NeedAdditions("change an account"); err != nil {
		return err
	}
	if keepsRecords(cn) || onChain(cn) {
		return do(cn)
	}
	directory := holderNamedBy(cn)
	if directory == "" || hops == maxDirectoryHops {
		return fmt.Errorf("no server holds the account's record: %s names %.120q as its directory", cn.Server, cn.Info.Directory)
	}
	return l.Link.Reach(ctx, link.Route{Server: directory, Once: true}, func(next *link.Conn) error {
		return l.atHolderOf(ctx, next, hops+1, do)
	})
}
