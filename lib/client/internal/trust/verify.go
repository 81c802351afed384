package trust

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire/verify"
)

// longestRest is the most time between two look-ups of a signer whose blocks wait.
const longestRest = 5 * time.Minute

// Verdict is what becomes of a block.
type Verdict int

const (
	// Rejected is for a block that no key of its signer fits.
	Rejected Verdict = iota
	// Undecided is for one whose signer's key cannot be had just now, or waits for a person.
	Undecided
	// Accepted is for one that was signed with a key which was its signer's at the time.
	Accepted
)

// Verifier checks the signatures of what one connection brings. It is not safe for concurrent use.
type Verifier struct {
	keys *Keys
	// tables makes a backlog's many signatures by one key cheaper to check.
	tables *verify.Cache
	// rests keeps blocks that are tried again and again from having their signer looked up each time.
	rests  map[string]*rest
	warned map[string]bool
}

type rest struct {
	pauses *link.Pauses
	until  time.Time
}

// signer is what one batch has found out about a user who signed some of it.
type signer struct {
	login string
	pin   history.Pin
	// asked counts the look-ups made. The second passes over the server's cache.
	asked int
	// unavailable says that there will be no more look-ups for this batch.
	unavailable bool
	undecided   bool
	rejected    bool
}

// NewVerifier returns a Verifier for one connection.
func (k *Keys) NewVerifier() *Verifier {
	return &Verifier{keys: k, tables: verify.NewCache(), rests: map[string]*rest{}, warned: map[string]bool{}}
}

// Verify returns a verdict for each block.
func (v *Verifier) Verify(ctx context.Context, blocks []*envelope.Signed) (verdicts []Verdict, err error) {
	signers := map[string]*signer{}
	for _, b := range blocks {
		login := v.keys.me.Canonical(b.Signer())
		if signers[login] == nil {
			pin, err := v.keys.Pin(ctx, login)
			if err != nil {
				return nil, err
			}
			resting := v.rests[login] != nil && time.Now().Before(v.rests[login].until)
			signers[login] = &signer{login: login, pin: pin, unavailable: resting}
		}
		verdict, err := v.check(ctx, signers[login], b)
		if err != nil {
			return nil, err
		}
		signers[login].undecided = signers[login].undecided || verdict == Undecided
		verdicts = append(verdicts, verdict)
	}
	for login, s := range signers {
		if s.undecided && s.asked > 0 {
			v.rest(login)
		}
	}
	return verdicts, nil
}

func (v *Verifier) rest(login string) {
	if v.rests[login] == nil {
		v.rests[login] = &rest{pauses: link.NewPauses(longestRest)}
		v.rests[login].pauses.InitialInterval = time.Second
	}
	v.rests[login].until = time.Now().Add(v.rests[login].pauses.NextBackOff())
}

// check rejects only after a look-up that no cache has answered, since a rejected block is acknowledged.
func (v *Verifier) check(ctx context.Context, s *signer, b *envelope.Signed) (Verdict, error) {
	for {
		verdict := v.judge(s.pin, b)
		switch {
		case verdict == Accepted:
			return Accepted, nil
		case verdict == Undecided && (s.asked > 0 || s.unavailable):
			return Undecided, v.noteDoubt(ctx, s, b)
		case s.unavailable:
			return Undecided, nil
		case s.asked == 2:
			return Rejected, v.noteRejection(ctx, s)
		}
		if err := v.ask(ctx, s); err != nil {
			return Undecided, err
		}
	}
}

// judge goes by what is stored alone.
func (v *Verifier) judge(pin history.Pin, b *envelope.Signed) Verdict {
	message, signature := b.Split()
	if len(pin.Key) == ed25519.PublicKeySize && v.tables.Verify(pin.Key, message, signature) {
		if pin.Held == nil {
			return Accepted
		}
		// The held record may be true, and the pinned key stolen.
		i := pin.Held.PreviousAt(pin.Key)
		if i >= 0 && !(history.PreviousKey{UntilMs: uint64(max(0, pin.Held.Previous[i].UntilMs))}).Covers(b) {
			return Undecided
		}
		return Accepted
	}
	if i := signedEarlier(pin, b); i >= 0 {
		if pin.Previous[i].Proven {
			return Accepted
		}
		return Undecided
	}
	if pin.Held != nil && (b.Verify(pin.Held.Key) || slices.ContainsFunc(pin.Held.PreviousKeys(), b.Verify)) {
		return Undecided
	}
	return Rejected
}

// signedEarlier returns which of pin's previous keys has signed b within its time, or -1.
func signedEarlier(pin history.Pin, b *envelope.Signed) int {
	return slices.IndexFunc(pin.Previous, func(p history.PreviousKey) bool { return p.Covers(b) && b.Verify(p.Key) })
}

// ask does not retry, as other senders' messages are waiting. It fails only if the device cannot go on.
func (v *Verifier) ask(ctx context.Context, s *signer) error {
	s.asked++
	var record link.Record
	err := v.keys.link.Reach(ctx, link.Route{Once: true}, func(cn *link.Conn) (err error) {
		if s.asked == 1 {
			record, err = cn.LookUp(ctx, s.login)
		} else {
			record, err = cn.LookUpAfresh(ctx, s.login)
		}
		return err
	})
	if err == nil && v.keys.me.Is(s.login) && !record.Key.Equal(s.pin.Key) {
		err = errors.New("the server has another key for this account")
	}
	if err == nil {
		s.pin, err = v.keys.learn(ctx, record, history.Provisional)
		return err
	}
	if link.Classify(err) == link.Stopping {
		return err
	}
	s.unavailable = true
	v.warnOnce(fmt.Errorf("messages from %s wait on the server until their key can be fetched: %w", s.login, err))
	return nil
}

// noteDoubt tells the user which key b waits for.
func (v *Verifier) noteDoubt(ctx context.Context, s *signer, b *envelope.Signed) error {
	i := signedEarlier(s.pin, b)
	if i < 0 {
		v.warnOnce(HeldChange(s.pin))
		return nil
	}
	change := &history.KeyChange{Login: b.Signer(), Old: s.pin.Previous[i].Key, New: s.pin.Key, Earlier: true}
	defer v.warnOnce(change)
	return v.keys.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		pin := tx.Pin(s.login)
		if i := pin.PreviousAt(change.Old); i >= 0 && !pin.Previous[i].Doubted {
			pin.Previous[i].Doubted = true
			tx.AnnounceKeyChange(change)
			tx.SetPin(s.login, pin)
		}
	})
}

// noteRejection writes once for each signer in a batch.
func (v *Verifier) noteRejection(ctx context.Context, s *signer) error {
	if s.rejected {
		return nil
	}
	s.rejected = true
	return v.keys.db.Update(ctx, func(tx *history.Tx) { tx.Reject(s.login) })
}

// warnOnce keeps a block that is tried again and again from repeating its warning.
func (v *Verifier) warnOnce(warning error) {
	if !v.warned[warning.Error()] {
		v.warned[warning.Error()] = true
		v.keys.warn(warning)
	}
}
