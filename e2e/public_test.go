package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestAFloodStaysWithinTheLimitsWhileOthersChat(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		const quota, allowance, size, flooders = 100_000, 1_000_000, 8000, 3
		s := start(t, "--quota=100000", "--anonymous-uploads=1000000")
		c, files := rig.Dial(t, s.URL()), probe.HTTPOf(s.URL())
		alice, bob, mallory := c.Register("alice"), c.Register("bob"), c.Register("mallory")
		reader := rig.LogIn(t, s.URL(), bob)

		// Each flooder goes on until it is refused, and reports how many bytes got in.
		signed, uploaded := make(chan int), make(chan int)
		flood := func(taken chan<- int, size int, refusal string, once func() error) {
			total, err := 0, once()
			for ; err == nil; err = once() {
				total += size
			}
			if !strings.Contains(err.Error(), refusal) {
				t.Errorf("a flood ended with: %v", err)
			}
			taken <- total
		}
		for range flooders {
			flooder := rig.Dial(t, s.URL())
			go flood(signed, 2*size, wire.CodeQuotaExceeded, func() error {
				_, err := flooder.Conn.Do(rig.Soon(t), probe.NewMessage(mallory, bob, strings.Repeat("x", size)).Pair())
				return err
			})
			go flood(uploaded, size, wire.CodeRateLimited, func() error { return files.Upload(rig.Soon(t), probe.NewFile(size)) })
		}
		chat := func() {
			m, file := probe.NewMessage(alice, bob, "meanwhile"), probe.NewFile(1000)
			m.Files = []probe.File{file}
			warrant, _ := json.Marshal(map[string][]byte{"blobB64": m.Incoming()})
			answer, err := probe.Fetch(rig.Soon(t), "POST", string(files)+"/upload-url"+file.Query(), nil, warrant)
			rig.Must(t, err)
			target := answer.JSON()
			_, err = probe.Fetch(rig.Soon(t), target.Text("method"), target.Text("url"), target.Object("headers"), file.Bytes)
			rig.Must(t, err)
			c.Apply(m.Pair())
			reader.Receives(m.Incoming())
		}
		signedBytes, uploadedBytes := 0, 0
		for range flooders {
			chat()
			signedBytes, uploadedBytes = signedBytes+<-signed, uploadedBytes+<-uploaded
		}
		chat()
		// The count follows each reply, so a few messages that were under way get past the quota.
		t.Logf("the signer stored %d bytes, and the uploaders %d", signedBytes, uploadedBytes)
		if signedBytes < quota/2 || signedBytes > 4*quota || uploadedBytes == 0 || uploadedBytes > allowance/10 {
			t.Error("that is outside the limits")
		}
	})
}

func TestTheOperatorSuspendsAUserAndCancelsAnInvitation(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t, "--registration=closed")
		c, operator := rig.Dial(t, s.URL()), s.Admin()
		var invite struct{ ID, Code string }
		rig.Must(t, json.Unmarshal([]byte(operator.Says("", "invite", "--uses=3", "--json")), &invite))
		alice, bob, invited := probe.NewUser("alice"), probe.NewUser("bob"), probe.Object{"invite": invite.Code}
		c.Do(probe.Request{Op: wire.OpCheckInvite, Payload: invited})
		c.Do(alice.Add().With(invited))
		c.Do(bob.Add().With(invited))
		operator.Exits(0, invite.ID+` +1 +6 days`, "invite", "list")
		operator.Says("Cancelled", "invite", "cancel", invite.ID)
		c.Refused(probe.Request{Op: wire.OpCheckInvite, Payload: invited}, 403, wire.CodeBadInvite)
		c.Refused(probe.NewUser("late").Add().With(invited), 403, wire.CodeBadInvite)

		device, m := rig.LogIn(t, s.URL(), alice), probe.NewMessage(alice, bob, "before")
		c.Apply(m.Pair())
		operator.Says("Suspended", "user", "suspend", strings.ToUpper(alice.Login))
		select {
		case <-device.Done():
		case <-time.After(rig.Patience):
			t.Fatal("her connection stays open")
		}
		c.ComesToAnswer(403, alice, bob)
		var users []admin.User
		rig.Must(t, json.Unmarshal([]byte(operator.Says("", "user", "list", "--json")), &users))
		if u := users[0]; len(users) != 2 || u.Login != alice.Login || !u.Suspended || u.Devices != 1 || u.Bytes == 0 || u.LastLoginMs == 0 {
			t.Errorf("the users are %+v", users)
		}
		c.Apply(m.Delete(envelope.MessageDeletedBySender), probe.NewMessage(bob, alice, "is kept").Pair())
		operator.Says("Resumed", "user", "resume", alice.Login)
		c.ComesToAnswer(200, alice, bob)
		operator.Says("", "verify")
	})
}

// This also shows that the function's role allows all that it does.
func TestUpkeepErasesWhatHasExpiredOnTheStack(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartStack(t, "--retention-days=1", "--collect-after-days=1", "--quota=100000")
	c, file := rig.Dial(t, s.URL()), probe.NewFile(1000)
	rig.Must(t, probe.HTTPOf(s.URL()).Upload(rig.Soon(t), file))
	kept := probe.NewMessage(c.Register("alice"), c.Register("bob"), "kept")
	kept.Files = []probe.File{file}
	c.Apply(kept.Pair())
	old := kept
	old.TimeMs -= uint64((25 * time.Hour).Milliseconds())
	c.Refused(old.Pair(), 410, wire.CodeExpired)
	block, err := envelope.Parse(old.Incoming())
	rig.Must(t, err)
	_, err = s.OpenStore().Commit(rig.Soon(t), store.Submission{Blocks: []*envelope.Signed{block}, Now: time.Now()})
	rig.Must(t, err)

	rig.Must(t, s.RunSchedules(rig.Soon(t)))
	rig.LogIn(t, s.URL(), kept.To).HoldsExactly(kept.Incoming())
	s.Admin().Says("", "verify")
}
