package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/store"
)

type job struct {
	Lane      string `json:"lane"`
	Key       string `json:"key"`
	Pair      bool   `json:"pair,omitempty"`
	CreatedMs int64  `json:"createdMs"`
	Parked    bool   `json:"parked,omitempty"`
	LastError string `json:"lastError,omitempty"`
	Signer    string `json:"signer,omitempty"`
	ExpiresMs int64  `json:"expiresMs,omitempty"`
	// The rest are for the move and relay lanes.
	DueMs   int64  `json:"dueMs,omitempty"`
	Erase   bool   `json:"erase,omitempty"`
	Records string `json:"records,omitempty"`
}

func jobLine(j store.Job) *job {
	line := &job{
		Lane: string(j.Lane), Key: j.Key.String(), Pair: j.Pair, CreatedMs: j.CreatedMs, Parked: j.DueMs == store.Parked,
		LastError: j.LastError, Erase: j.Erase, Records: j.Records, ExpiresMs: j.ExpiresMs, Signer: j.Signer,
	}
	if j.Lane.WaitsForDays() && !line.Parked {
		line.DueMs = j.DueMs
	}
	return line
}

// stored makes a forward or a push that is not parked due at once. A move starts again at the top of its mailbox.
func (j *job) stored() store.Job {
	key, _ := store.ParseKey(j.Key) // validate refuses one that does not parse
	stored := store.Job{
		Lane: store.Lane(j.Lane), Key: key, Pair: j.Pair, CreatedMs: j.CreatedMs, LastError: j.LastError,
		DueMs: j.DueMs, Erase: j.Erase, Records: j.Records, ExpiresMs: j.ExpiresMs, Signer: j.Signer,
	}
	if j.Parked {
		stored.DueMs = store.Parked
	}
	return stored
}

func (j *job) validate() error {
	if _, err := store.ParseKey(j.Key); err != nil || !exported(store.Lane(j.Lane)) {
		return errors.New("a job needs a key, and a peer, files, push, move, relay or reroute lane")
	}
	return nil
}

// exported leaves out erasures and account jobs, since importing a boundary, a block that expires or a user starts its own.
func exported(lane store.Lane) bool {
	kinds := []string{store.LanePeer, store.LaneFiles, store.LanePush, store.LaneMove, store.LaneRelay, store.LaneReroute}
	return lane.Target() != "" && slices.Contains(kinds, lane.Kind())
}

func (e *exporter) jobs(ctx context.Context) error {
	return store.EachJob(ctx, e.Store, exported, func(j store.Job) error {
		e.summary.Jobs++
		return e.write("job", jobLine(j))
	})
}

// jobIdentity is the same for two jobs of one lane that would do the same.
type jobIdentity struct {
	key                 store.Key
	pair, parked, erase bool
}

func identityOf(j store.Job) jobIdentity {
	return jobIdentity{j.Key, j.Pair, j.DueMs == store.Parked, j.Erase}
}

// restore skips a job that its lane already holds.
func (j *job) restore(ctx context.Context, im *importer) error {
	fresh := j.stored()
	if fresh.Erase { // Its user may have come back since the export, and their devices get time to say so.
		fresh.DueMs = max(fresh.DueMs, im.now().Add(store.MoveGrace).UnixMilli())
	}
	if fresh.Lane != im.lane {
		im.lane, im.queued = fresh.Lane, map[jobIdentity]bool{}
		err := store.EachJobIn(ctx, im.Store, fresh.Lane, func(have store.Job) error {
			im.queued[identityOf(have)] = true
			return nil
		})
		if err != nil {
			return err
		}
	}
	if im.queued[identityOf(fresh)] {
		return nil
	}
	im.queued[identityOf(fresh)] = true
	im.summary.Jobs++
	_, err := im.Store.Enqueue(ctx, "", im.now(), []store.Job{fresh})
	return err
}
