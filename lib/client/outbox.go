package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

const (
	// outboxBatch is how many messages to one user share the commits before and after their sending.
	outboxBatch = 32
	// maxOutboxPause keeps an alert from waiting long once its server is back.
	maxOutboxPause = 3 * time.Second
)

// outbox is the part of the outbox that is not stored.
type outbox struct {
	queued, tried signal
	troubles      sync.Map // login in lower case -> the error of the last try
}

func (o *outbox) trouble(peer string) error {
	if err, ok := o.troubles.Load(strings.ToLower(peer)); ok {
		return err.(error)
	}
	return nil
}

// RunOutbox sends what Queue has stored, until ctx ends or the account can send no more, and returns that error.
// Each recipient gets their messages in order, and once, across any crash; none holds up another. Run it once for a Store.
// A message that is refused for good is given up, with a warning, and its Ticket says why.
func (c *Client) RunOutbox(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var lanes sync.WaitGroup
	defer lanes.Wait()
	defer stop(nil)
	var running sync.Map
	for {
		queued := c.outbox.queued.next()
		var peers []string
		if err := c.view(ctx, func(l *ledger) { peers = l.queuedPeers() }); err != nil {
			stop(err)
		}
		for _, peer := range peers {
			if _, busy := running.LoadOrStore(peer, true); !busy {
				lanes.Go(func() {
					if err := c.runLane(ctx, peer); err != nil {
						stop(err)
					}
					running.Delete(peer)
					c.outbox.queued.fire() // A message may have come as the lane ended.
				})
			}
		}
		select {
		case <-queued:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *ledger) queuedPeers() (peers []string) {
	for from := ""; ; {
		names := l.first(inOutbox, from, afterAll, 1)
		if len(names) == 0 {
			return peers
		}
		peer, _, _ := strings.Cut(names[0], "/")
		peers, from = append(peers, peer), placesEnd(peer)
	}
}

// runLane sends one user's messages until none is left. It returns only an error that ends the whole outbox.
func (c *Client) runLane(ctx context.Context, peer string) error {
	defer c.outbox.troubles.Delete(peer)
	lane := &lane{Client: c, peer: peer}
	for failures := 0; ; failures++ {
		more, err := lane.sendBatch(ctx)
		if err == nil {
			c.outbox.troubles.Delete(peer)
		} else if !isRateLimited(err) && !errors.Is(err, errStartOver) {
			if _, told := c.outbox.troubles.Swap(peer, err); !told && worthRetrying(err) {
				c.options.Warn(fmt.Errorf("messages to %s wait in the outbox: %w", peer, err))
			}
		}
		c.outbox.tried.fire()
		switch {
		case err == nil && !more:
			return nil
		case err == nil:
			failures = -1
		case !mayPass(err):
			return err
		default:
			pause := pauseAfter(err, failures)
			if errors.Is(err, ErrUnreachable) && askedWait(err) == 0 {
				pause = min(pause, maxOutboxPause)
			}
			if err := sleep(ctx, pause); err != nil {
				return err
			}
		}
	}
}

// lane sends the queued messages to one user.
type lane struct {
	*Client
	peer string
	// notBefore is a boundary that a server has told of.
	notBefore uint64
}

// attempt is one queued message on its way.
type attempt struct {
	queuedMessage
	name string
	// seal returns the pair, which it makes once.
	seal func() (pair, error)
	// maybeSeen says that a server may have the message under its stamp.
	maybeSeen bool
	// own is this user's copy once a server has it, and superseded says that it has changed or gone since.
	own        *envelope.Signed
	superseded bool
	// failure gives the message up.
	failure error
}

// sendBatch reports whether more messages wait. Its error is about the lane, and leaves the messages queued.
func (ln *lane) sendBatch(ctx context.Context) (more bool, err error) {
	recipient, refusal := ln.recipientBy(ctx, ln.tryServers, ln.peer)
	if !isFinal(refusal) && refusal != nil {
		return true, refusal
	}
	if refusal == nil { // The recipient may have been known already, but a stamp needs the server's clock.
		if err := ln.tryServers(ctx, func(*conn) error { return nil }); err != nil {
			return true, err
		}
	}
	batch, err := ln.stampBatch(ctx)
	if err != nil {
		return true, err
	}
	for _, a := range batch {
		a.seal = sync.OnceValues(func() (pair, error) { return ln.sealQueued(a.queuedMessage, recipient) })
	}
	var sealing sync.WaitGroup
	live := ln.withoutEcho()
	for i, a := range batch {
		if err = refusal; err == nil {
			if i+1 < len(batch) { // The next is encrypted while the server stores this one.
				sealing.Go(func() { _, _ = batch[i+1].seal() })
			}
			err = ln.send(ctx, live, a)
		}
		if isFinal(err) {
			a.failure, err = err, nil
		} else if a.own == nil {
			break
		}
	}
	sealing.Wait()
	more, storeErr := ln.settle(ctx, live, batch)
	if storeErr != nil {
		return true, fmt.Errorf("updating the outbox: %w", storeErr)
	}
	return more, err
}

// stampBatch gives the first messages their stamps, durably.
func (ln *lane) stampBatch(ctx context.Context) (batch []*attempt, err error) {
	err = ln.commit(ctx, func(l *ledger) {
		timeMs := max(ln.notBefore, l.stamp(ln.peer, ln.clock.nowMs()))
		for _, name := range l.first(inOutbox, placesOf(ln.peer), placesEnd(ln.peer), outboxBatch) {
			a := &attempt{name: name}
			l.get(inOutbox+name, &a.queuedMessage)
			if a.maybeSeen = a.Stamp != (stamp{}); !a.maybeSeen {
				a.Stamp = stamp{timeMs, rand.Uint32()}
				l.put(inOutbox+name, a.queuedMessage)
			}
			batch, timeMs = append(batch, a), max(timeMs, a.Stamp.TimeMs+1)
		}
	})
	return batch, err
}

func (ln *lane) sealQueued(m queuedMessage, recipient Contact) (pair, error) {
	plaintext, err := m.plaintext(ln.account)
	if err != nil {
		return pair{}, err
	}
	id := envelope.ID{From: ln.nameFor(recipient.Login), To: recipient.Login, TimeMs: m.Stamp.TimeMs, Nonce: m.Stamp.Nonce}
	return ln.sealPair(envelope.Block{ID: id, Attachments: m.Files}, recipient.Key, plaintext)
}

// send tries a message once. With no error and no copy in a, it needs a later stamp.
func (ln *lane) send(ctx context.Context, live *receiver, a *attempt) error {
	p, err := a.seal()
	if err != nil {
		return err
	}
	var files uploads
	for _, file := range a.Files {
		var ciphertext []byte
		if err := ln.view(ctx, func(l *ledger) { ciphertext = l.raw(inOutboxFiles + file.Hash.String()) }); err != nil {
			return err
		}
		files = append(files, upload{file, "a file", bytes.NewReader(ciphertext)})
	}
	reply := submission{maybeSeen: a.maybeSeen}
	err = ln.submitNew(ctx, live, ln.tryServers, p, files, &reply)
	switch a.maybeSeen = reply.maybeSeen; {
	case err != nil:
		return err
	case reply.Outcome != rules.ConversationDeleted:
		a.own, a.superseded = p.outgoing, reply.superseded()
	case a.maybeSeen:
		return ErrCleared
	default:
		ln.notBefore = reply.BoundaryMs
	}
	return nil
}

// settle stores what became of a batch. A message that no server has seen loses its stamp, so that it is dated when it is sent.
func (ln *lane) settle(ctx context.Context, live *receiver, batch []*attempt) (more bool, err error) {
	err = ln.commitUnechoed(ctx, live, func(l *ledger) {
		for _, a := range batch {
			if !a.maybeSeen {
				a.Stamp = stamp{}
			}
			switch {
			case a.own != nil:
				if !a.superseded {
					l.applyNow(a.own)
				}
				l.dequeue(a.name, a.queuedMessage, func(t *ticketRecord) { t.MessageID = a.own.BaseKey() })
			case a.failure != nil:
				l.dequeue(a.name, a.queuedMessage, func(t *ticketRecord) { t.Failure, t.Stamp = storeFailure(a.failure), a.Stamp })
			case !a.maybeSeen:
				l.put(inOutbox+a.name, a.queuedMessage)
			}
		}
		l.forgetOldTickets(2 * outboxBatch)
		more = len(l.first(inOutbox, placesOf(ln.peer), placesEnd(ln.peer), 1)) > 0
	})
	if err != nil {
		return true, err
	}
	for _, a := range batch {
		if a.failure != nil {
			ln.options.Warn(fmt.Errorf("gave up the message to %s with the ticket %s: %w", ln.peer, a.Ticket, a.failure))
		}
	}
	return more, nil
}
