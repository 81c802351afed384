package store

import (
	"math"
	"slices"
	"strings"
	"time"
)

// Lane is a queue of jobs that succeed or fail together, such as those for one
// peer. Lanes run independently. The form "<kind> <target>" is stored; a target has no space.
type Lane string

// The kinds of lane.
const (
	LanePeer  = "peer"  // forwards to the server at the target URL
	LaneFiles = "files" // forwards to that server which list files, so that text never waits for them
	LanePush  = "push"  // Web Pushes to the target user's devices
	LaneErase = "erase" // erasing the target conversation below its boundary
	// LaneExpire erases blocks at their own expiry. Its target is a number, which only spreads the work.
	LaneExpire = "expire"
	// LaneAccount follows up a change of the target user's key, servers or standing.
	LaneAccount = "account"
	LaneMove    = "move"  // passing on, and then erasing, the copies of the target user, who has left this server
	LaneRelay   = "relay" // erasing the copies that this server has only passed on; there is one such lane
	// LaneResend finds the users of the server at the target URL, which has lost data, and has their blocks passed on again.
	LaneResend = "resend"
	// LaneReroute has the records that the server at the target URL has only relayed, and forwards them to the users' own.
	LaneReroute = "reroute"
)

// NewLane joins a kind and a target.
func NewLane(kind, target string) Lane { return Lane(kind + " " + target) }

// Kind returns one of the kinds of lane.
func (l Lane) Kind() string {
	kind, _, _ := strings.Cut(string(l), " ")
	return kind
}

// Target returns what the lane's jobs are for.
func (l Lane) Target() string {
	_, target, _ := strings.Cut(string(l), " ")
	return target
}

// IsForwarding reports whether the lane leads to another server.
func (l Lane) IsForwarding() bool { return l.Kind() == LanePeer || l.Kind() == LaneFiles }

// WaitsForDays reports whether the lane's jobs are due at set times, which may be days ahead.
func (l Lane) WaitsForDays() bool {
	return slices.Contains([]string{LaneExpire, LaneAccount, LaneMove, LaneRelay, LaneResend, LaneReroute}, l.Kind())
}

// Peer returns the URL of the server that the lane forwards to, or "" for a lane of another kind.
func (l Lane) Peer() string {
	if !l.IsForwarding() {
		return ""
	}
	return l.Target()
}

// Parked is the DueMs of a job that waits for an operator.
const Parked int64 = math.MaxInt64

// MaxEnqueued is the most jobs that one Outbox.Enqueue takes.
const MaxEnqueued = 20

// ThrottlePeriod is how long Outbox.Enqueue remembers a throttle.
const ThrottlePeriod = time.Minute

// Job names a record and holds none of its content: it acts on what is stored
// when it runs. Its JSON form is stored, so its names are fixed.
type Job struct {
	Lane Lane  `json:"lane"`
	ID   Stamp `json:"id"` // unique in its lane
	Key  Key   `json:"key"`
	// Pair says that the peer serves Key.From, and so may have the outgoing copy.
	Pair      bool   `json:"pair,omitempty"`
	CreatedMs int64  `json:"createdMs"`
	DueMs     int64  `json:"dueMs"`
	Attempts  int    `json:"attempts,omitempty"`
	LastError string `json:"lastError,omitempty"`
	// Signer is the user who signed the blocks for which a forward was made. A repair has none.
	Signer string `json:"signer,omitempty"`
	// ExpiresMs is the expiry of the blocks for which a forward or an expire job was made, if they have one.
	ExpiresMs int64 `json:"expiresMs,omitempty"`
	// Slots, if not 0, has a bit for each session that a push is meant for.
	Slots uint32 `json:"slots,omitempty"`
	// TriedMs is when a parked job was last tried.
	TriedMs int64 `json:"triedMs,omitempty"`

	// Moved says that an account job follows a change of access servers. FormerServers has the list from before it,
	// with spaces between.
	Moved         bool   `json:"moved,omitempty"`
	FormerServers string `json:"formerServers,omitempty"`
	// Erase says that a move job erases, and does not pass on. From is its place in the mailbox, and
	// Spared is the first entry that it has had to leave for later.
	Erase  bool  `json:"erase,omitempty"`
	From   Stamp `json:"from,omitempty"`
	Spared Stamp `json:"spared,omitempty"`
	// Records is the RecordsDigest of the users' records whose servers a relay job, or one that erases, has heard from.
	Records string `json:"records,omitempty"`
	// Host is the address host of a resend's users, and After is the last of them that it has reached.
	Host  string `json:"host,omitempty"`
	After string `json:"after,omitempty"`
}

// NewJob returns a job that is due at once, whatever the clock of the worker that finds it says.
func NewJob(lane Lane, key Key, now time.Time) Job {
	return Job{Lane: lane, Key: key, CreatedMs: now.UnixMilli()}
}

// HasExpired reports whether the blocks for which the job was made have expired.
func (j Job) HasExpired(now time.Time) bool { return reached(j.ExpiresMs, now) }

// Senders returns the users of this server who may be waiting for the job: it forwards a message or a
// deletion, and is not parked. If its signer is not known, that may be either of the two users.
func (j Job) Senders() []string {
	reported := j.Key.Kind == KindMessage || j.Key.Kind == KindBoundary
	if !reported || !j.Lane.IsForwarding() || j.DueMs == Parked {
		return nil
	}
	users := []string{j.Signer}
	if j.Signer == "" {
		users = slices.Compact([]string{j.Key.From, j.Key.To})
	}
	return slices.DeleteFunc(users, IsForeign)
}

// KeysOf returns the key of each job.
func KeysOf(jobs []Job) []Key {
	keys := make([]Key, len(jobs))
	for i, job := range jobs {
		keys[i] = job.Key
	}
	return keys
}

// Backoff holds a whole lane back after a failure. Its JSON form is stored.
type Backoff struct {
	Failures  int    `json:"failures"`
	UntilMs   int64  `json:"untilMs"`
	LastError string `json:"lastError"`
}
