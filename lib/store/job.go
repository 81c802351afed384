package store

import (
	"math"
	"strings"
	"time"
)

// Lane is a queue of jobs that succeed or fail together, such as those for one
// peer. Lanes run independently. The form "<kind> <target>" is stored; a target has no space.
type Lane string

// The kinds of lane.
const (
	LanePeer  = "peer"  // forwards to the server at the target URL
	LanePush  = "push"  // Web Pushes to the target user's devices
	LaneErase = "erase" // erasing the target conversation below its boundary
	// LaneAccount ends the sessions of the target user's replaced key, and erases their copies after a deletion.
	LaneAccount = "account"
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

// Parked is the DueMs of a job that waits for an operator.
const Parked int64 = math.MaxInt64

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
}

// NewJob returns a job that is due at once, whatever the clock of the worker that finds it says.
func NewJob(lane Lane, key Key, now time.Time) Job {
	return Job{Lane: lane, Key: key, CreatedMs: now.UnixMilli()}
}

// Backoff holds a whole lane back after a failure. Its JSON form is stored.
type Backoff struct {
	Failures  int    `json:"failures"`
	UntilMs   int64  `json:"untilMs"`
	LastError string `json:"lastError"`
}
