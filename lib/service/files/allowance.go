package files

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// DefaultAnonymousUploads is the bytes a day that may be uploaded with no warrant.
const DefaultAnonymousUploads = 10 << 30

// addressesToUseItUp is how many addresses it takes to spend the whole allowance.
const addressesToUseItUp = 10

// Allowance bounds the uploads that come with no warrant. It is counted in the store, so it holds across restarts and instances.
type Allowance struct {
	Store interface {
		Add(ctx context.Context, delta store.Row) (int64, error)
	}
	// Daily is the bytes for the whole server. With 0, every upload needs a warrant.
	Daily int64
}

// spend takes size from today's allowance, and returns how to give it back. A nil *Allowance allows everything.
func (a *Allowance) spend(ctx context.Context, address string, size int64, now time.Time) (refund func() error, err error) {
	var spent []store.Row
	refund = func() (err error) {
		for _, row := range spent {
			row.Count = -size
			_, addErr := a.Store.Add(context.WithoutCancel(ctx), row)
			err = errors.Join(err, addErr)
		}
		return err
	}
	if a == nil {
		return refund, nil
	}
	if a.Daily == 0 {
		return nil, wire.Refuse(wire.CodeWarrantRequired, "this server takes a file only with the signed message that lists it; update the client or server that sends it")
	}
	for _, share := range []struct {
		counter, whose string
		limit          int64
	}{{"uploads " + address, "this address's", a.Daily / addressesToUseItUp}, {"uploads", "the server's", a.Daily}} {
		row := store.DailyCounter(share.counter, now, size)
		sum, err := a.Store.Add(ctx, row)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("counting an upload: %w", err), refund())
		}
		if spent = append(spent, row); sum > share.limit {
			return nil, errors.Join(refund(), wire.RateLimited(store.EndOfDay(now).Sub(now),
				"the file does not fit in %s allowance for uploads with no warrant today; update the client that sends it, or try tomorrow", share.whose))
		}
	}
	return refund, nil
}
