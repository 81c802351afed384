// Package lanes decides when the outbox's lanes run on Lambda. A Dispatcher wakes them,
// from the table's stream and on a schedule, and a Worker runs one that was woken.
package lanes

import (
	"context"
	"maps"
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
	// sweepLead is a little over the period of the sweep in template.yaml.
	sweepLead = 6 * time.Minute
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
	// A lane is woken for its earliest job. The worker that does that one has it woken for the next.
	earliest := map[store.Lane]time.Time{}
	for _, record := range event.Records {
		lane := store.Lane(textOf(record, dynamo.WakeAttribute))
		if lane == "" {
			continue
		}
		due := dynamo.DueOf(textOf(record, "doc"))
		if other, known := earliest[lane]; !known || due.Before(other) {
			earliest[lane] = due
		}
	}
	wake := func(lane store.Lane) error { return d.Waker.Wake(ctx, lane, earliest[lane]) }
	return cloud.None{}, each(slices.Sorted(maps.Keys(earliest)), wake)
}

func textOf(record events.DynamoDBEventRecord, attribute string) string {
	if value, ok := record.Change.NewImage[attribute]; ok && value.DataType() == events.DataTypeString {
		return value.String()
	}
	return ""
}

// sweep wakes the lanes whose work is due, in case their message was lost, and counts what is stuck.
// It also has a lane woken for a job whose set time comes before the next sweep.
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
		if ok && (!waiting || lane.WaitsForDays() && time.Until(due) < sweepLead) {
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
