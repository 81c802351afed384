package federation

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// errExpired is the cause of a forward whose message this server's retention has erased.
var errExpired = &wire.Error{Code: wire.CodeExpired, Message: "the message expired here before the peer took it"}

// GiveUp implements jobs.Quitter. It records that the job's block was not delivered, and tells its signer.
func (f Forwarder) GiveUp(ctx context.Context, job store.Job, cause error) error {
	records, cleared, err := store.CurrentOrCleared(ctx, f.Store, []store.Key{job.Key}, f.Now())
	if err != nil {
		return fmt.Errorf("reading an undelivered record: %w", err)
	}
	u, wanted := store.NewUndelivered(job, records[0], f.Host)
	if !wanted || !u.Holds(records[0], cleared[0], f.Now()) || superseded(job, records[0]) {
		return nil
	}
	u.Code = codeOf(cause)
	old, err := f.Store.PutRow(ctx, u.Row())
	if err != nil {
		return fmt.Errorf("recording an undelivered block: %w", err)
	}
	if f.Tell != nil && old != u.Row() { // A deletion that fails again each day is told of once.
		f.Tell(ctx, u)
	}
	return nil
}

// superseded reports whether r has a later version than the job's, which has a job of its own that may yet succeed.
// A job has the stamp of its commit. That commit may have added just the outgoing copy, and may have begun before the incoming copy's.
func superseded(job store.Job, r store.Record) bool {
	completedPair := job.Pair && r.Incoming != nil && r.Outgoing != nil && r.Outgoing.Version == r.Incoming.Version && r.FromStamp < job.ID+store.StampsPerPlan
	return r.ToStamp > job.ID && !completedPair
}

// delivered takes back what GiveUp may have recorded of a job that has now succeeded.
func (f Forwarder) delivered(ctx context.Context, job store.Job, sent store.Record) (err error) {
	if job.LastError == "" {
		return nil
	}
	if u, wanted := store.NewUndelivered(job, sent, f.Host); wanted {
		_, err = f.Store.RemoveRow(ctx, u.Row().RowKey)
	}
	return err
}

var wellFormedCode = regexp.MustCompile(`^[A-Z0-9_]{1,64}$`)

// codeOf passes on a peer's code only if it looks like one, because users get to see it.
func codeOf(cause error) string {
	refusal, answered := errors.AsType[*wire.Error](cause)
	switch {
	case !answered:
		return wire.CodeUnreachable
	case !wellFormedCode.MatchString(refusal.Code):
		return wire.CodeRefused
	}
	return refusal.Code
}
