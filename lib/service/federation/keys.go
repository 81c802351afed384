package federation

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// tellOfNewKeys has the peer look up the signers who have replaced the key that one of these records is under.
// It could otherwise go by its cache, and take what a thief left waiting. It returns an error for each record
// that must wait because the peer could not do that just now.
func (r *round) tellOfNewKeys(ctx context.Context, keys []store.Key, records []store.Record) ([]error, error) {
	waits, signers, told := make([]error, len(keys)), map[string]store.User{}, map[string]error{}
	for i, record := range records {
		blocks := record.Blocks()
		if len(blocks) == 0 {
			continue
		}
		name := keys[i].Name(blocks[0].Signer())
		signer, known := signers[name]
		if !known {
			var err error
			if signer, err = r.Store.User(ctx, name); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("reading the record of %s: %w", name, err)
			}
			signers[name] = signer
		}
		if len(signer.PreviousKeys) == 0 || signer.HasSigned(blocks[0]) {
			continue
		}
		login := blocks[0].Signer()
		if _, asked := told[login]; !asked {
			told[login] = r.link.Submit(ctx, []Request{{Op: wire.OpRefreshUser, Payload: wire.Login{Login: login}, Conversation: login}})[0]
		}
		if refusal, refused := errors.AsType[*wire.Error](told[login]); !refused || refusal.Retryable() {
			waits[i] = told[login]
		}
	}
	return waits, nil
}
