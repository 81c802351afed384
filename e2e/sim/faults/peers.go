package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// peers is how one server reaches the others.
type peers struct{ from *server }

type link struct {
	from, to *server
	// byHost says that it was dialled by its host's name, and not as an access server.
	byHost bool
}

func (p peers) Link(_ context.Context, lane store.Lane) (federation.Link, error) {
	// A deletion goes to the host itself if its user cannot be looked up. The host's first server answers there.
	answers := func(s *server) bool { return s.url == lane.Peer() || "wss://"+s.host+"/ws" == lane.Peer() }
	to := p.from.servers[slices.IndexFunc(p.from.servers, answers)]
	l := link{p.from, to, to.url != lane.Peer()}
	return l, l.reach("Link")
}

func (link) Info() wire.ServerInfo { return wire.ServerInfo{} }

func (l link) reach(what string) error {
	if err := l.from.step(what); err != nil {
		return err
	}
	if l.from.cutOff[l.to] > 0 && !l.from.healed || !l.to.up {
		return errNoAnswer
	}
	return nil
}

// Submit sends the requests side by side, so the peer may take them in any order.
func (l link) Submit(_ context.Context, requests []federation.Request) []error {
	w, worker := l.from.world, l.from.current
	if err := l.reach("Submit"); err != nil {
		return slices.Repeat([]error{err}, len(requests))
	}
	results, waiting := make([]error, len(requests)), len(requests)
	for i, r := range requests {
		if err := l.check(r, worker.started); err != nil {
			w.failf("%w", err)
		}
		w.after(0, func() {
			_, results[i] = l.to.call(request{op: r.Op, payload: r.Payload})
			if waiting--; waiting == 0 {
				w.wake(worker, 0)
			}
		})
	}
	w.sleep(2 * (patience + longestStep))
	return results
}

func (l link) check(r federation.Request, round moment) (err error) {
	p, _ := r.Payload.(wire.Submit) // Any other request has no blocks.
	for _, text := range []string{p.IncomingBlobB64, p.OutgoingBlobB64, p.BlobB64} {
		if text == "" {
			continue
		}
		b := l.from.signed[text]
		if err := l.from.checkLeaving(b, round); err != nil {
			return err
		}
		l.from.note("blocks forwarded", l.from.name, l.to.name, b.name)
		if l.byHost && text == p.BlobB64 && (b.from.host == l.to.host || b.to.host == l.to.host) {
			continue // It is a deletion, and has reached the host of one of its two users.
		}
		if !b.from.servedBy(l.to) && (!b.to.servedBy(l.to) || b.Type.IsOutgoing()) {
			err = fmt.Errorf("%s sent %s to %s, which has no claim to it", l.from.name, b.name, l.to.name)
		}
	}
	return err
}

func (l link) Carry(ctx context.Context, files []federation.File) []error {
	results := make([]error, len(files))
	for i, file := range files {
		results[i] = l.carry(ctx, file.Attachment)
	}
	return results
}

func (l link) carry(ctx context.Context, file envelope.Attachment) error {
	_, err := l.from.blobs.Stat(ctx, file.Hash)
	if err = errors.Join(err, l.reach("Carry")); err != nil {
		return err
	}
	return l.to.upload([]envelope.Attachment{file})
}
