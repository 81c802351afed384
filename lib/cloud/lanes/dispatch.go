// Package lanes decides when the outbox's lanes run on Lambda. A Dispatcher wakes them,
// from the table's stream and on a schedule, and a Worker runs one that was woken.
package lanes

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

const (
	parallelLanes = 16
	// maxCounted bounds what a sweep reads to count one peer's parked forwards.
	maxCounted = 100
)

// Waker has a lane run at a time, or at once if that has passed. Package queue has it.
type Waker interface {
	Wake(ctx context.Context, lane store.Lane, at time.Time) error
}

// Dispatcher wakes lanes.
type Dispatcher struct {
	Outbox store.Outbox
	Waker  Waker
	// Count records a metric.
	Count func(metric string, n int)
}

// Handle wakes each lane that has a new job in a batch of stream records. The
// schedule's event has no records, and starts a sweep.
func (d Dispatcher) Handle(ctx context.Context, event events.DynamoDBEvent) (cloud.None, error) {
	if len(event.Records) == 0 {
		return cloud.None{}, d.sweep(ctx)
	}
	var lanes []store.Lane
	for _, record := range event.Records {
		if wake, ok := record.Change.NewImage[dynamo.WakeAttribute]; ok && wake.DataType() == events.DataTypeString {
			lanes = append(lanes, store.Lane(wake.String()))
		}
	}
	slices.Sort(lanes)
	return cloud.None{}, each(slices.Compact(lanes), func(lane store.Lane) error { return d.Waker.Wake(ctx, lane, time.Time{}) })
}

// sweep wakes the lanes whose work is due, in case their message was lost, and counts what is stuck.
func (d Dispatcher) sweep(ctx context.Context) error {
	lanes, err := d.Outbox.Lanes(ctx)
	if err != nil {
		return err
	}
	runner := jobs.Runner{Outbox: d.Outbox}
	var parked, failing atomic.Int64
	err = each(lanes, func(lane store.Lane) error {
		due, ok, err := runner.Next(ctx, lane, time.Now())
		waiting := ok && due.After(time.Now())
		if ok && !waiting {
			err = d.Waker.Wake(ctx, lane, due)
		}
		if err != nil || !lane.IsForwarding() {
			return err
		}
		if waiting {
			failing.Add(1)
		}
		jobs, err := d.Outbox.Jobs(ctx, lane, store.Job{DueMs: store.Parked}, maxCounted)
		parked.Add(int64(len(jobs)))
		return err
	})
	d.Count("ParkedForwards", int(parked.Load()))
	d.Count("FailingPeers", int(failing.Load()))
	return err
}

// each visits every lane, even after one has failed.
func each(lanes []store.Lane, visit func(store.Lane) error) error {
	var group errgroup.Group
	group.SetLimit(parallelLanes)
	for _, lane := range lanes {
		group.Go(func() error { return visit(lane) })
	}
	return group.Wait()
}
