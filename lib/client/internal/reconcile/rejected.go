package reconcile

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/inbox"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
)

// askAboutRejected looks up the signers of dropped blocks, as often and for as long as a former server is asked.
// Then it catches up, since a signer who has turned out to have another key makes the history due again.
func (r *round) askAboutRejected(ctx context.Context, cn *link.Conn, receiver *inbox.Receiver) error {
	var due []string
	err := r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		due = nil
		for login, rejection := range tx.Rejections() {
			age := time.Duration(int64(rejection.AskedMs)-int64(rejection.SinceMs)) * time.Millisecond
			if r.thorough || age < formerKept && rejection.AskedMs <= r.Me.Clock.InMs(-returnAfter(age)) {
				rejection.AskedMs, due = r.Me.Clock.NowMs(), append(due, login)
				tx.SetRejection(login, rejection)
			}
		}
	})
	if err != nil {
		return err
	}
	for _, login := range due {
		record, err := cn.LookUpAfresh(ctx, login)
		if err != nil {
			continue // It has its next turn, and nothing waits for it.
		}
		if _, err := r.Keys.Learn(ctx, record); err != nil {
			return err
		}
	}
	return receiver.CatchUp(ctx, false)
}
