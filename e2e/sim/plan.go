package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Trouble is a kind of thing that goes wrong, or that changes an account. A schedule has a few kinds.
type Trouble string

// The troubles.
const (
	Outages       Trouble = "outages"        // servers and devices are killed and cut off
	Blocks        Trouble = "blocks"         // users block and unblock each other
	Revocations   Trouble = "revocations"    // a device is lost, and signed out from another
	NewKeys       Trouble = "keys"           // users replace their keys
	Moves         Trouble = "moves"          // users change their access servers, and one of those closes for good
	Leaving       Trouble = "leaving"        // a user deletes the account
	DeviceBackups Trouble = "device-backups" // a device's store is put back
	ServerBackups Trouble = "server-backups" // a server's data is put back, by an import or as a copy
	Thieves       Trouble = "thieves"        // somebody else has a key, until its owner replaces it
	Lies          Trouble = "lies"           // an operator sets a key of their own on an account, for a while
	Crowds        Trouble = "crowds"         // a user has more contacts than the limits let a server look up at once
	Timers        Trouble = "timers"         // users have their messages disappear
)

// AllTroubles lists every trouble.
var AllTroubles = []Trouble{
	Outages, Blocks, Revocations, NewKeys, Moves, Leaving, DeviceBackups, ServerBackups, Thieves, Lies, Crowds, Timers,
}

func (t Trouble) among(troubles []Trouble) bool { return slices.Contains(troubles, t) }

// likelihood is the share of schedules that have the trouble.
func (t Trouble) likelihood() float64 {
	unusual := map[Trouble]float64{Outages: 0.7, ServerBackups: 0.4, Moves: 0.35, Leaving: 0.1, Lies: 0.15, Thieves: 0.15, Crowds: 0.004, Timers: 0.15}
	if p, ok := unusual[t]; ok {
		return p
	}
	return 0.25
}

type action func(*world, *rand.Rand)

// step is an action that begins a pause after the one before it began. With a short pause the two overlap.
type step struct {
	pause time.Duration
	run   action
}

var chatting = []action{
	(*world).send, (*world).send, (*world).send, (*world).send, (*world).queue, (*world).edit, (*world).edit,
	(*world).delete, (*world).delete, (*world).delete, (*world).clear, (*world).open, (*world).open, (*world).addDevice,
}

// plots has, for each trouble, runs of actions that happen in their order, with anything in between.
var plots = map[Trouble][][]action{
	Outages:       {{(*world).crashServer}, {(*world).crashServer}, {(*world).partition}, {(*world).killDevice}, {(*world).cutDevice}},
	Blocks:        {{(*world).block}, {(*world).block, (*world).block}},
	Revocations:   {{(*world).revoke}},
	NewKeys:       {{(*world).replaceKey}, {(*world).replaceKey}, {(*world).crashServer, (*world).delete, (*world).replaceKey}},
	Moves:         {{(*world).move}, {(*world).move}, {(*world).closeServer, (*world).send, (*world).move}},
	Leaving:       {{(*world).leave}, {(*world).crashServer, (*world).send, (*world).leave}},
	DeviceBackups: {{(*world).backUpDevice, (*world).putBackDevice}},
	ServerBackups: {{(*world).backUpServer, (*world).putBackServer}},
	Thieves:       {{(*world).steal, (*world).actAsThief, (*world).answerTheft, (*world).actAsThief}},
	Timers:        {{(*world).setTimer}, {(*world).setTimer, (*world).queue, (*world).edit}},
	Lies:          {{(*world).lie, (*world).actAsLiar, (*world).send, (*world).endLie}},
}

// plan returns some chatting with one or two plots of each of the schedule's troubles in it.
func (w *world) plan(random *rand.Rand) (steps []step) {
	actions := []action{(*world).send}
	for range 4 + random.IntN(8) {
		actions = append(actions, pick(random, chatting...))
	}
	for _, trouble := range w.troubles {
		for n := 1 + random.IntN(2); n > 0 && plots[trouble] != nil; n-- {
			actions = weave(random, actions, pick(random, plots[trouble]...))
		}
	}
	for _, run := range actions {
		longest := pick(random, 0, 200*time.Millisecond, 3*time.Second, 3*time.Second, 10*time.Second, 10*time.Second, time.Minute)
		if chance(random, 0.02) {
			longest = 10 * time.Minute
		}
		steps = append(steps, step{pause: upTo(random, longest), run: run})
	}
	return steps
}

// weave puts a plot's actions at random places, in their order.
func weave(random *rand.Rand, actions, plot []action) []action {
	places := make([]int, len(plot))
	for i := range places {
		places[i] = random.IntN(len(actions) + 1)
	}
	slices.Sort(places)
	for i, place := range places {
		actions = slices.Insert(actions, place+i, plot[i])
	}
	return actions
}
