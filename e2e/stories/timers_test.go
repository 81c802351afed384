package stories

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

// sendBriefly takes a user, a text, and the devices that must show the message before it expires. It sets the
// shortest timer, and doubles that whenever the machine was too slow for it.
func (s *story) sendBriefly(d device, args []string) error {
	to, text := args[0], args[1]
	for age := client.MinTimer; age < *patience; age *= 2 {
		if err := d.call(nil, "sets-timer", to, strconv.FormatInt(age.Milliseconds(), 10)); err != nil {
			return err
		}
		earliestEnd := time.Now().Add(age)
		err := d.call(nil, "sends", to, text, "photo.txt", "100")
		latestEnd := time.Now().Add(age + time.Second)
		for _, name := range args[2:] {
			err = errors.Join(err, showsExpiring(s.device(name), text, earliestEnd))
		}
		if time.Now().Before(earliestEnd) {
			return err
		}
		time.Sleep(time.Until(latestEnd))
	}
	return errors.New("no timer was long enough for the message to be seen")
}

// showsExpiring waits until a device has the message, or it may be too late for that.
func showsExpiring(d device, text string, tooLate time.Time) error {
	return eventually(d, func() error {
		m, err := find(d, text)
		if time.Now().After(tooLate) {
			return nil
		}
		if err == nil && m.ExpiresAtMs == 0 {
			return fmt.Errorf("%q does not expire", text)
		}
		return err
	})
}

// staysAway takes a user, and all the texts that the conversation comes to have while the device asks no server.
func staysAway(d device, args []string) error {
	return until(func() error { return seesTexts(d, args) })
}

// about is lists for a question about one user, whose answer has an order.
func about(question string) func(device, []string) error {
	return func(d device, args []string) error {
		var got []string
		err := d.call(&got, question, args[0])
		return errors.Join(err, same(got, args[1:]))
	}
}
