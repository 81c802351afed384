package core

import (
	"slices"

	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// route is the access servers of a block's two users, and says which of them must hear of it.
type route struct {
	fromServers, toServers []string
	self                   string
	// source is the server that says it sent the block. It is only ever compared, never dialled.
	source string
}

func newRoute(from, to store.User, self, source string) route {
	r := route{fromServers: from.AccessServers, toServers: to.AccessServers, self: self}
	if source != "" {
		r.source, _ = wire.ServerURL(source) // a hint that makes no sense is no hint
	}
	return r
}

// forwards returns the jobs that pass sub on, should it be applied.
func (r route) forwards(sub store.Submission) []store.Job {
	incomingAlone := len(sub.Blocks) == 1 && sub.Blocks[0].Type.IsIncoming()
	if incomingAlone {
		r.fromServers = nil
	}
	return r.jobs(sub, sub.Key(), func(server string) bool { return !wire.SameServer(server, r.source) })
}

// repairs returns the jobs that a block which was not applied calls for, and the throttle that they run under.
func (r route) repairs(sub store.Submission, outcome rules.Outcome) (throttle string, jobs []store.Job) {
	key, t := sub.Key(), sub.Blocks[0].Type
	switch {
	case outcome == rules.ConversationDeleted && (t.IsMessage() || t.IsReceipt()):
		return key.Conversation(), r.jobs(sub, key.Boundary(), func(string) bool { return true })
	case outcome == rules.Deleted || outcome == rules.Stale:
		// Each lagging server has its own throttle, or the first would use up the second's repair.
		if jobs = r.jobs(sub, key, func(server string) bool { return wire.SameServer(server, r.source) }); len(jobs) > 0 {
			throttle = key.String() + " " + jobs[0].Lane.Target()
		}
	}
	return throttle, jobs
}

// jobs returns one forward of key for each wanted access server other than this one.
func (r route) jobs(sub store.Submission, key store.Key, wanted func(server string) bool) (jobs []store.Job) {
	seen := []string{r.self}
	for i, server := range slices.Concat(r.fromServers, r.toServers) {
		if lists(seen, server) || !wanted(server) {
			continue
		}
		seen = append(seen, server)
		job := store.NewJob(store.NewLane(store.LanePeer, server), key, sub.Now)
		job.Pair = i < len(r.fromServers)
		jobs = append(jobs, job)
	}
	return jobs
}

func lists(servers []string, server string) bool {
	return slices.ContainsFunc(servers, func(listed string) bool { return wire.SameServer(listed, server) })
}
