package stories

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// step plays one line. In its arguments ${A} is that server's host and port.
func (s *story) step(actor, verb string, args []string) error {
	for i, arg := range args {
		args[i] = os.Expand(arg, func(name string) string { return s.servers[name].Front().Address() })
	}
	if actor == strings.ToUpper(actor) {
		return s.serverStep(actor, verb, args)
	}
	user, _, _ := strings.Cut(actor, "/")
	d := s.device(actor)
	if check, ok := checks[verb]; ok {
		return eventually(d, func() error { return check(d, args) })
	}
	return s.deviceStep(user, d, verb, args)
}

type server struct {
	rig.Deployment
	backup string
	// target is where its relay pointed before it went down.
	target string
}

func (s *story) serverStep(name, verb string, args []string) error {
	at := s.servers[name]
	switch verb {
	case "starts": // with flags
		s.servers[name] = &server{Deployment: s.start(s.t, append(args, rig.PrivatePeers)...)}
	case "restarts": // the binary, with more flags
		binary := at.Deployment.(*rig.Server)
		binary.Stop()
		binary.Command = append(binary.Command, args...)
		binary.Start()
	case "goes-down":
		at.target = at.Front().Target()
		at.Front().PointAt("")
		at.Front().Cut()
	case "comes-back":
		at.Front().PointAt(at.target)
	case "retries": // its forwards, at once
		at.Admin().Says("", "retry")
	case "drops-links-every": // so many bytes
		n, err := strconv.ParseInt(args[0], 10, 64)
		at.Front().CutEvery(n)
		return err
	case "is-backed-up":
		at.backup = rig.BackUp(s.t, at)
	case "is-put-back":
		at.PutBack(at.backup)
	case "admin":
		at.Admin().Says("", args...)
	default:
		return errors.New("no such verb for a server")
	}
	return nil
}

func (s *story) deviceStep(user string, d device, verb string, args []string) error {
	switch verb {
	case "registers": // at a server, and then its directory if it has one
		return d.call(nil, verb, user, s.servers[args[0]].URL(), s.servers[args[len(args)-1]].URL())
	case "signs-in", "takes-key": // with another device's recovery text
		var recovery string
		if err := s.device(args[0]).call(&recovery, "recovery"); err != nil {
			return err
		}
		return d.call(nil, verb, recovery)
	case "is-given-the-account": // by a server's operator, under a new key
		return s.setKey(user, d, s.servers[args[0]])
	case "moves-to": // servers
		var urls []string
		for _, name := range args {
			urls = append(urls, s.servers[name].URL())
		}
		return d.call(nil, verb, urls...)
	case "edits", "deletes", "reacts", "reads": // a message, and then any new text or emoji
		m, err := find(d, args[0])
		if err != nil {
			return err
		}
		return d.call(nil, verb, append([]string{m.ID}, args[1:]...)...)
	case "replies": // to a user's message, with a text
		m, err := find(d, args[1])
		if err != nil {
			return err
		}
		return d.call(nil, verb, args[0], args[2], m.ID)
	case "trusts": // a user's key, as one of their devices shows it
		account, err := accountOf(s.device(args[1]))
		if err != nil {
			return err
		}
		return d.call(nil, verb, args[0], publicKey(account))
	case "sends-briefly":
		return s.sendBriefly(d, args)
	case "sees-offline":
		return staysAway(d, args)
	case "chats-with-a-crowd": // of so many new users, with so many messages for each
		return s.crowd(d, args)
	default: // The verb is a command of the drivers.
		return d.call(nil, verb, args...)
	}
}

func accountOf(d device) (client.Account, error) {
	var recovery string
	if err := d.call(&recovery, "recovery"); err != nil {
		return client.Account{}, err
	}
	return client.ParseRecovery(recovery)
}

func publicKey(account client.Account) string {
	return wire.EncodeBase64(account.Key.Public().(ed25519.PublicKey))
}

func (s *story) setKey(user string, d device, at *server) error {
	account, err := client.NewAccount(user, at.URL())
	if err != nil {
		return err
	}
	at.Admin().Says("", "user", "set-key", user, publicKey(account))
	return d.call(nil, "signs-in", account.Recovery())
}

// checks are the verbs that say what a device comes to show.
var checks = map[string]func(d device, args []string) error{
	"sees":            seesTexts,
	"sees-that":       seesMark,
	"downloads":       downloads,
	"counts":          countsMessages,
	"has-blocked":     lists("blocked"),      // users
	"holds":           lists("held"),         // users whose changed key waits for trust
	"has-followed":    lists("followed"),     // users, once for each time that it followed their key
	"is-asked-about":  lists("unsent"),       // texts, or "deletion" or "clear"
	"has-left-behind": lists("left"),         // texts
	"has-devices":     lists("device-count"), // a number
	"has-timer":       about("timer"),        // a user, and then the milliseconds, who set it, and "waiting" if it is
	"calls":           about("nickname"),     // a user, and their nickname if they have one
	"is-out":          isOut,
}

// eventually has a device catch up until check passes. A check for something's absence passes at once,
// so a story first waits for something that comes after it.
func eventually(d device, check func() error) error {
	return until(func() error {
		syncErr := d.call(nil, "syncs")
		if err := check(); err != nil {
			return errors.Join(err, syncErr)
		}
		return nil
	})
}

func until(check func() error) error {
	deadline := time.Now().Add(*patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func same(got, want []string) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("it has %q", got)
	}
	return nil
}

// seesTexts takes a user, and all the texts of that conversation.
func seesTexts(d device, args []string) error {
	var history []message
	err := d.call(&history, "history", args[0])
	var texts []string
	for _, m := range history {
		texts = append(texts, m.Text)
	}
	return errors.Join(err, same(texts, args[1:]))
}

// seesMark takes a text, and all the marks of that message.
func seesMark(d device, args []string) error {
	m, err := find(d, args[0])
	marks := m.Reactions
	flags := map[string]bool{"edited": m.Edited, "read": m.Read, "undelivered": m.Undelivered, "expiring": m.ExpiresAtMs != 0}
	for mark, has := range flags {
		if has {
			marks = append(marks, mark)
		}
	}
	if m.ReplyTo != "" {
		all, _ := everyMessage(d)
		for _, earlier := range all {
			if earlier.ID == m.ReplyTo {
				marks = append(marks, "answers "+earlier.Text)
			}
		}
	}
	return errors.Join(err, same(slices.Sorted(slices.Values(marks)), slices.Sorted(slices.Values(args[1:]))))
}

// downloads takes a text, the name of that message's file, and how many times the file repeats its name.
func downloads(d device, args []string) error {
	m, err := find(d, args[0])
	if err != nil {
		return err
	}
	var got []string
	err = d.call(&got, "download", m.ID)
	return errors.Join(err, same(got, []string{args[1], fileContent(args[1], args[2])}))
}

func fileContent(name, times string) string {
	n, _ := strconv.Atoi(times)
	return strings.Repeat(name, n)
}

func countsMessages(d device, args []string) error {
	all, err := everyMessage(d)
	return errors.Join(err, same([]string{strconv.Itoa(len(all))}, args))
}

func lists(command string) func(device, []string) error {
	return func(d device, want []string) error {
		var got []string
		err := d.call(&got, command)
		return errors.Join(err, same(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))))
	}
}

// isOut takes the code with which the device's servers now turn it away.
func isOut(d device, args []string) error {
	failed, ok := errors.AsType[*failure](d.call(nil, "syncs"))
	if !ok {
		return errors.New("it is still signed in")
	}
	return same([]string{failed.Code}, args)
}
