package backup

import (
	"context"
	"errors"

	"github.com/shine-dm/shinedm/lib/store"
)

type job struct {
	Lane      string `json:"lane"`
	Key       string `json:"key"`
	Pair      bool   `json:"pair,omitempty"`
	CreatedMs int64  `json:"createdMs"`
	Parked    bool   `json:"parked,omitempty"`
	LastError string `json:"lastError,omitempty"`
}

func jobLine(j store.Job) *job {
	return &job{Lane: string(j.Lane), Key: j.Key.String(), Pair: j.Pair, CreatedMs: j.CreatedMs, Parked: j.DueMs == store.Parked, LastError: j.LastError}
}

// stored makes a job that is not parked due at once.
func (j *job) stored() store.Job {
	key, _ := store.ParseKey(j.Key) // validate refuses one that does not parse
	stored := store.Job{Lane: store.Lane(j.Lane), Key: key, Pair: j.Pair, CreatedMs: j.CreatedMs, LastError: j.LastError}
	if j.Parked {
		stored.DueMs = store.Parked
	}
	return stored
}

func (j *job) validate() error {
	if _, err := store.ParseKey(j.Key); err != nil || !exported(store.Lane(j.Lane)) {
		return errors.New("a job needs a key, and a peer or push lane")
	}
	return nil
}

// exported leaves out erasures and account jobs, since importing a boundary or a user starts its own.
func exported(lane store.Lane) bool {
	return lane.Target() != "" && (lane.IsForwarding() || lane.Kind() == store.LanePush)
}

func (e *exporter) jobs(ctx context.Context) error {
	return store.EachJob(ctx, e.Store, exported, func(j store.Job) error {
		e.summary.Jobs++
		return e.write("job", jobLine(j))
	})
}

// jobIdentity is the same for two jobs of one lane that would do the same.
type jobIdentity struct {
	key          store.Key
	pair, parked bool
}

func identityOf(j store.Job) jobIdentity { return jobIdentity{j.Key, j.Pair, j.DueMs == store.Parked} }

// restore skips a job that its lane already holds.
func (j *job) restore(ctx context.Context, im *importer) error {
	fresh := j.stored()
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
