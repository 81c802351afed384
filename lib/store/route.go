package store

import (
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Route is the access servers of a record's two users, and says which of them must hear of it.
type Route struct {
	From, To []string
	Self     string
	// Source is the server that says it sent the block. Anyone can say so, so it only ever chooses who gets a repair.
	Source string
	// Excluded are the servers of a host that this server no longer deals with. Their forwards are parked from the start.
	Excluded []string
}

// Has reports whether either user lists a server.
func (r Route) Has(server string) bool { return wire.Lists(r.From, server) || wire.Lists(r.To, server) }

// AfterDeletions is the DueMs of a forward of types 1 to 4. It is due at once, but a deletion's 0 sorts before it.
const AfterDeletions = 1

// Forwards returns the jobs that pass on blocks which are stored under key.
func (r Route) Forwards(key Key, blocks []*envelope.Signed, now time.Time) []Job {
	if len(blocks) == 1 && blocks[0].Type.IsIncoming() {
		r.From = nil
	}
	jobs := r.jobs(key, now, func(server string) bool { return true })
	for i, job := range jobs {
		jobs[i].Signer = key.Name(blocks[0].Signer())
		if t := blocks[0].Type; t.IsMessage() || t.IsReceipt() {
			jobs[i].DueMs, jobs[i].ExpiresMs = AfterDeletions, ExpiresMs(blocks[0])
		}
		if len(ListedFiles(blocks...)) > 0 {
			jobs[i].Lane = NewLane(LaneFiles, job.Lane.Target())
		}
	}
	return jobs
}

// Repairs returns the jobs that a block which was not applied calls for, and the throttle that they run under.
func (r Route) Repairs(sub Submission, outcome rules.Outcome) (throttle string, jobs []Job) {
	key, t := sub.Key(), sub.Blocks[0].Type
	switch {
	case outcome == rules.ConversationDeleted && (t.IsMessage() || t.IsReceipt()):
		return key.Conversation(), r.jobs(key.Boundary(), sub.Now, func(string) bool { return true })
	case outcome == rules.Deleted || outcome == rules.Stale:
		// Each lagging server has its own throttle, or the first would use up the second's repair.
		if jobs = r.jobs(key, sub.Now, func(server string) bool { return wire.SameServer(server, r.Source) }); len(jobs) > 0 {
			throttle = key.String() + " " + jobs[0].Lane.Target()
		}
	}
	return throttle, jobs
}

// jobs returns one forward of key for each wanted access server other than this one.
func (r Route) jobs(key Key, now time.Time, wanted func(server string) bool) (jobs []Job) {
	seen := []string{r.Self}
	for i, server := range slices.Concat(r.From, r.To) {
		if wire.Lists(seen, server) || !wanted(server) {
			continue
		}
		seen = append(seen, server)
		job := NewJob(NewLane(LanePeer, server), key, now)
		job.Pair = i < len(r.From)
		if wire.Lists(r.Excluded, server) {
			job.DueMs, job.LastError = Parked, "the other user's host is excluded"
		}
		jobs = append(jobs, job)
	}
	return jobs
}
