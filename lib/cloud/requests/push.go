package requests

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/sockets"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

// pushAtOnce returns core.Deps.Push, or nil if the stack sends no pushes. Waking a lane for a push would cost
// more than twice as much: two more invocations, a queued message and a lease.
func pushAtOnce(env *cloud.Env, table *dynamo.Store) func(context.Context, store.Job) error {
	keys, err := push.KeysFromSecret(env.PushSecret)
	if env.PushSecret == "" || err != nil { // serverInfo reports a bad secret.
		return nil
	}
	client := env.GuardedClient()
	notifier := &push.Notifier{
		Store: table, Connections: table.Connections(time.Now), Sockets: sockets.New(env),
		Client: client, Keys: keys, Contact: env.PublicURL, Now: time.Now, Log: env.Log,
	}
	return func(ctx context.Context, job store.Job) error {
		defer client.CloseIdleConnections()
		if _, err := notifier.Do(ctx, job.Lane, []store.Job{job}); err != nil {
			again := job
			again.DueMs, again.Attempts = 0, 0 // Such a job wakes its lane.
			return errors.Join(err, table.Reschedule(ctx, job, again))
		}
		return table.Finish(ctx, []store.Job{job})
	}
}
