package stories

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
)

// crowd registers new users at a device's server, which must have no limits. Each exchanges
// messages with the device's user, in turns. The arguments are the two counts.
func (s *story) crowd(d device, args []string) error {
	people, peopleErr := strconv.Atoi(args[0])
	each, eachErr := strconv.Atoi(args[1])
	account, err := accountOf(d)
	if err := errors.Join(peopleErr, eachErr, err); err != nil {
		return err
	}
	ctx := s.t.Context()
	user := rig.OpenSDK(s.t, account, client.Options{})
	defer user.Close()

	rig.Load(s.t, people, 8, func(n int) error {
		login := fmt.Sprint("contact", n)
		theirs, err := client.NewAccount(login, account.Server)
		if err != nil {
			return err
		}
		contact, err := client.New(ctx, theirs, client.Options{})
		if err != nil {
			return err
		}
		defer contact.Close()
		err = contact.Register(ctx)
		for i := 0; i < each && err == nil; i++ {
			from, to := contact, account.Login
			if i%2 == 1 {
				from, to = user, login
			}
			_, err = from.Send(ctx, to, fmt.Sprintf("message %d with %s", i, login))
		}
		return err
	})
	return nil
}

// BenchmarkMove times the move alone. The server that she leaves is the directory, and has its default limits by then.
func BenchmarkMove(b *testing.B) {
	start := func(t testing.TB, flags ...string) rig.Deployment {
		return rig.NewServer(t, rig.PlainBinary(t), flags...).Start()
	}
	for name, kind := range map[string]sdk{"go": goSDK, "js": jsSDK} {
		b.Run(name, func(b *testing.B) {
			b.StopTimer()
			s := newStory(b, cast{[]sdk{kind}, start})
			s.play("A starts --rate-limit=0\nann registers A\nann chats-with-a-crowd 1000 10\nann counts 10000")
			s.play("A restarts --rate-limit=20\nB starts --directory=${A}\nann restarts")

			b.StartTimer()
			s.play("ann moves-to B")
			b.StopTimer()
			s.play("ann has-left-behind\nann/new signs-in ann\nann/new counts 10000")
		})
	}
}
