package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// arrival is a block whose signature holds.
type arrival struct {
	*envelope.Signed
	backlog bool
}

// verdicts is what became of a batch of arrivals.
type verdicts struct {
	accepted []arrival
	// acks covers the accepted and the rejected alike.
	acks []wire.Ack
	// undecided are those whose signer's key cannot be had just now, or waits for Trust.
	undecided []wire.Arrived
}

// errUndecided says that a block can be neither accepted nor rejected yet.
var errUndecided = errors.New("the signer's key is in doubt")

// signer is what one batch has found out about the keys of a user who signed some of it.
type signer struct {
	userKeys
	login string
	// asked counts the look-ups made. The second passes over the server's cache.
	asked int
	// unavailable says that a look-up failed.
	unavailable bool
}

// verify trusts nothing in an event but its block, and that only once its signature holds.
func (r *receiver) verify(ctx context.Context, arrivals []wire.Arrived) (v verdicts, err error) {
	signers := map[string]*signer{}
	for _, arrived := range arrivals {
		b, err := r.parse(arrived)
		if err != nil {
			v.acks = append(v.acks, r.reject(arrived, err))
			continue
		}
		login := r.plainIfMine(strings.ToLower(b.Signer()))
		if signers[login] == nil {
			keys, err := r.knownKeys(ctx, login)
			if err != nil {
				return v, err
			}
			signers[login] = &signer{userKeys: keys, login: login}
		}
		switch err := r.checkSignature(ctx, signers[login], b); {
		case errors.Is(err, errUndecided):
			v.undecided = append(v.undecided, arrived)
		case err != nil:
			v.acks = append(v.acks, r.reject(arrived, err))
		default:
			v.accepted = append(v.accepted, arrival{b, arrived.Backlog})
			v.acks = append(v.acks, wire.Ack{MessageKey: b.Key(), RevisionTimeMs: new(b.RevisionTimeMs), ReencryptedAtMs: new(b.ReencryptedAtMs)})
		}
	}
	return v, nil
}

// checkSignature returns nil to accept b, errUndecided, or the reason to reject it.
// A rejected block never comes again, so it rejects only after a look-up that no cache has answered.
func (r *receiver) checkSignature(ctx context.Context, s *signer, b *envelope.Signed) error {
	for !s.accepts(b) {
		if s.present != nil && b.Verify(s.present) {
			if r.options.StrictKeys || r.isMe(s.login) {
				return errUndecided
			}
			return nil
		}
		for _, previous := range s.Previous {
			if s.present != nil && previous.covers(b) && b.Verify(previous.Key) {
				r.warnOnce(&KeyChange{Login: s.login, Old: previous.Key, New: s.present, Earlier: true})
				return errUndecided
			}
		}
		switch {
		case s.unavailable:
			return errUndecided
		case s.asked == 2:
			return fmt.Errorf("it is not signed by %s", s.login)
		}
		r.fetchKeys(ctx, s)
	}
	return nil
}

// fetchKeys does not retry, as other senders' messages are waiting.
func (r *receiver) fetchKeys(ctx context.Context, s *signer) {
	ask := lookUp
	if s.asked++; s.asked > 1 {
		ask = lookUpAfresh
	}
	var record userRecord
	err := r.tryServers(ctx, func(cn *conn) (err error) {
		record, err = ask(ctx, cn, s.login)
		return err
	})
	if err == nil && s.asked > 1 && record.version <= s.Version {
		return // The first answer was up to date.
	}
	var keys userKeys
	if err == nil {
		keys, err = r.learnKeys(ctx, record)
	}
	if s.unavailable = err != nil; s.unavailable {
		if ctx.Err() == nil {
			r.warnOnce(fmt.Errorf("messages from %s wait on the server until their key can be fetched: %w", s.login, err))
		}
		return
	}
	s.userKeys = keys
	if change := keys.change(record.Login); change != nil {
		r.warnOnce(change)
	}
}

// warnOnce keeps a block that is tried again and again from repeating its warning.
func (r *receiver) warnOnce(warning error) {
	if !r.warned[warning.Error()] {
		r.warned[warning.Error()] = true
		r.options.Warn(warning)
	}
}

func (r *receiver) parse(arrived wire.Arrived) (*envelope.Signed, error) {
	raw, err := wire.DecodeBase64(arrived.BlobB64)
	if err != nil {
		return nil, err
	}
	b, err := envelope.Parse(raw)
	if err != nil {
		return nil, err
	}
	if mine := r.isMe(b.To) && !b.Type.IsOutgoing() || r.isMe(b.From) && !b.Type.IsIncoming(); !mine {
		return nil, errors.New("it belongs to another user")
	}
	return b, nil
}

func (r *receiver) reject(arrived wire.Arrived, why error) wire.Ack {
	r.options.Warn(fmt.Errorf("rejected the block %.160q from %s: %w", arrived.MessageKey, r.cn.server, why))
	return wire.Ack{MessageKey: arrived.MessageKey, RevisionTimeMs: new(arrived.RevisionTimeMs), ReencryptedAtMs: new(arrived.ReencryptedAtMs)}
}
