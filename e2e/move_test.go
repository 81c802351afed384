package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// BenchmarkRestoreHistory gives a server with the default limits 10,000 messages, each with a receipt, that a
// user has had from 1,000 contacts at another host. The server has to look each contact up.
func BenchmarkRestoreHistory(b *testing.B) {
	const contacts, messages = 1000, 10_000
	for range b.N {
		b.StopTimer()
		flags := []string{rig.PrivatePeers, "--federate-with=*"}
		here, there := rig.StartServer(b, flags...), rig.StartServer(b, flags...)
		mover := rig.Dial(b, here.URL()).Register("mover", here.URL())
		addressed := probe.User{Login: mover.Login + "@" + wire.HostPort(here.URL()), Key: mover.Key}
		theirStore, senders := there.OpenStore(), make([]probe.User, contacts)
		for i := range senders {
			senders[i] = probe.NewUser("contact")
			rig.Must(b, theirStore.AddUser(b.Context(), store.User{Login: senders[i].Login, ClientKey: senders[i].Key.Public()}))
			senders[i].Login += "@" + wire.HostPort(there.URL())
		}
		var blocks [][]byte
		for i := range messages {
			receipt := probe.NewMessage(addressed, senders[i%contacts], "read")
			receipt.Receipt = true
			blocks = append(blocks, probe.NewMessage(senders[i%contacts], addressed, "text").Incoming(), receipt.Outgoing())
		}
		device := rig.LogIn(b, here.URL(), mover)
		b.StartTimer()
		for batch := range slices.Chunk(blocks, wire.MaxRestored) {
			for len(batch) > 0 {
				batch = restoreOrWait(b, device, batch)
			}
		}
	}
}

// restoreOrWait sends blocks once, waits as long as it is told to, and returns those that are still to go.
func restoreOrWait(b *testing.B, device rig.Client, blocks [][]byte) (left [][]byte) {
	reply, err := device.Call(rig.Soon(b), probe.Restore(blocks...))
	rig.Must(b, err)
	time.Sleep(time.Duration(reply.Payload.Number("retryAfterMs")) * time.Millisecond)
	if reply.Code == wire.CodeRateLimited {
		return blocks
	}
	rig.Must(b, reply.Err())
	for i, outcome := range reply.Payload["outcomes"].([]any) {
		if wire.MayPass(outcome.(string)) {
			left = append(left, blocks[i])
		} else if outcome != string(rules.Applied) {
			b.Fatalf("a block got %v", outcome)
		}
	}
	return left
}
