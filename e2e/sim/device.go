package sim

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/client"
)

// device is a machine with a key file and a store. Its user runs commands on it, and may keep a chat open.
type device struct {
	*world
	name    string
	user    *user // nil for a visitor
	account client.Account
	disk    *disk
	// listens says that it keeps a chat open. Otherwise it is online only during a command.
	listens  bool
	listener *program
	programs []*program

	// lost says that its user no longer has it, and revocation that they have tried to sign it out.
	lost       bool
	revocation *act
	// revokedUnder is the key of the device that signed it out.
	revokedUnder ed25519.PrivateKey
	// closedSessions are those that the revocation closed.
	closedSessions []string
	backup         *deviceBackup
	// rewound is when its store was last put back.
	rewound time.Time
	// sawOnce holds the ids of all messages that it has been seen to show.
	sawOnce map[string]bool
	// warnedOfEarlierKey says that a server has an earlier key, although another let the device catch up.
	warnedOfEarlierKey atomic.Bool
}

// program is a process with a Client.
type program struct {
	*client.Client
	ctx      context.Context
	cancel   context.CancelFunc
	endpoint *endpoint
	// users counts the commands and loops that use the Client.
	users sync.WaitGroup
}

// commandLimit is when a person gives up on a command.
const commandLimit = 10 * time.Minute

// visitor returns a device with an empty store, which the checker does not judge.
func (w *world) visitor(name string, account client.Account) *device {
	return &device{world: w, name: name, account: account, disk: newDisk(), sawOnce: map[string]bool{}}
}

func (w *world) newDevice(random *rand.Rand, u *user) *device {
	d := w.visitor(fmt.Sprint(u.login, len(u.devices)+1), w.recoveryText(u))
	d.user, d.listens = u, chance(random, 0.35)
	u.devices = append(u.devices, d)
	return d
}

func (d *device) start() (*program, error) {
	p := &program{endpoint: d.network.start(d.name)}
	p.ctx, p.cancel = context.WithCancel(d.ctx)
	warn := func(err error) {
		if errors.Is(err, client.ErrKeyNotTaken) {
			d.warnedOfEarlierKey.Store(true)
		}
		if d.options.Verbose != nil {
			fmt.Fprintf(d.options.Verbose, "%9.3f      %s warns: %v\n", time.Since(d.began).Seconds(), d.name, err)
		}
	}
	var err error
	p.Client, err = client.New(p.ctx, d.account, client.Options{
		Store: mount{disk: d.disk, alive: p.ctx}, DeviceName: d.name, HTTPClient: d.httpClient(p.endpoint, d.user != nil), Warn: warn,
	})
	if err != nil {
		p.cancel()
		return nil, err
	}
	d.programs = append(d.programs, p)
	return p, nil
}

// end closes a program's Client once nothing uses it.
func (d *device) end(p *program) {
	d.meanwhile(func() {
		p.users.Wait()
		_ = p.Close() // A killed program cannot close cleanly.
	})
	p.cancel()
	d.programs = slices.DeleteFunc(d.programs, func(other *program) bool { return other == p })
}

// do runs a command: in the open chat if there is one, and else as a program of its own. Other
// steps run meanwhile, so the command may change nothing but its caller's variables.
func (d *device) do(command func(context.Context, *client.Client) error) (err error) {
	p := d.listener
	if p == nil {
		if p, err = d.start(); err != nil {
			return err
		}
		defer d.end(p)
	}
	p.users.Add(1)
	d.meanwhile(func() {
		defer p.users.Done()
		ctx, cancel := context.WithTimeout(p.ctx, commandLimit)
		defer cancel()
		err = errors.Join(command(ctx, p.Client), p.ctx.Err()) // A killed program tells its user nothing.
	})
	return err
}

// keepListening opens the chat, if the device is one that keeps it open.
func (d *device) keepListening() {
	if !d.listens || d.listener != nil || d.lost {
		return
	}
	p, err := d.start()
	if err != nil {
		d.fail("broken: %s cannot open its store: %v", d.name, err)
		return
	}
	d.listener = p
	p.users.Add(1)
	go func() {
		// As in the bridge, the end of either loop ends the other.
		loops, ctx := errgroup.WithContext(p.ctx)
		loops.Go(func() error { return p.RunOutbox(ctx) })
		loops.Go(func() error { return p.Listen(ctx, func(client.Event) error { return nil }) })
		err := loops.Wait()
		p.users.Done()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.listener == p {
			d.tell("%s stops listening: %v", d.name, err)
			d.listener = nil
		}
		d.end(p)
	}()
}

// kill ends every program of the device, wherever it stands.
func (d *device) kill() {
	for _, p := range d.programs {
		d.network.kill(p.endpoint)
		p.cancel()
	}
	d.listener = nil
}

// use is a person's command, after which they read its outcome. It is told in the story.
func (d *device) use(what string, command func(context.Context, *client.Client) error) *act {
	a := &act{what: what, device: d, began: time.Now()}
	d.tell("%s %s", d.name, what)
	d.keepListening()
	a.err = d.do(command)
	a.ended, a.ok = time.Now(), a.err == nil
	if !a.ok {
		d.tell("  (%s %s: %.200q)", d.name, what, a.err)
	}
	return a
}

// read looks at the device's store, which takes no time.
func (d *device) read(look func(context.Context, *client.Client) error) error {
	p, err := d.start()
	if err != nil {
		return err
	}
	d.programs = d.programs[:len(d.programs)-1]
	defer p.cancel()
	return errors.Join(look(p.ctx, p.Client), p.Close())
}

// shown returns the conversation with peer as the device shows it.
func (d *device) shown(peer *user) (messages []client.Message, clearedAt time.Time) {
	d.must(d.read(func(ctx context.Context, c *client.Client) (err error) {
		if messages, err = c.History(ctx, peer.nameFor(d.user), 0); err != nil {
			return err
		}
		chat, err := c.Chat(ctx, peer.nameFor(d.user))
		clearedAt = chat.ClearedAt
		return err
	}))
	for _, m := range messages {
		d.sawOnce[m.ID] = true
	}
	d.checkNotExpired(messages)
	return messages, clearedAt
}

// enterKey gives the device the user's present recovery text, if it has another.
func (d *device) enterKey() {
	if d.account.Key.Equal(d.user.account.Key) {
		return
	}
	d.tell("%s gets the new recovery text", d.name)
	d.kill()
	d.account = d.user.account
}
