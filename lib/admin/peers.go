package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Peer is a server that forwards are waiting for. Scripts read its JSON form, so its
// names are fixed. URL and LastError hold strangers' text.
type Peer struct {
	URL      string `json:"url"`
	Pending  int    `json:"pending"`
	Parked   int    `json:"parked"`
	OldestMs int64  `json:"oldestMs"`
	// NextTryMs is 0 if the peer is being tried now, or if all is parked.
	NextTryMs int64  `json:"nextTryMs"`
	LastError string `json:"lastError"`
}

// Peers returns the peers that have a backlog, ordered by URL.
func (d Data) Peers(ctx context.Context) ([]Peer, error) {
	lanes, err := d.Store.Lanes(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(lanes)
	peers := []Peer{}
	for _, lane := range lanes {
		if lane.Kind() != store.LanePeer {
			continue
		}
		peer, err := d.peer(ctx, lane)
		if err != nil {
			return nil, err
		}
		if peer.Pending+peer.Parked > 0 {
			peers = append(peers, peer)
		}
	}
	return peers, nil
}

func (d Data) peer(ctx context.Context, lane store.Lane) (Peer, error) {
	backoff, err := d.Store.Backoff(ctx, lane)
	if err != nil {
		return Peer{}, err
	}
	peer := Peer{URL: lane.Target()}
	err = d.EachJobIn(ctx, lane, func(job store.Job) error {
		if job.DueMs == store.Parked {
			peer.Parked++
		} else if peer.Pending++; peer.Pending == 1 {
			peer.NextTryMs = max(job.DueMs, backoff.UntilMs)
		}
		peer.OldestMs = min(cmp.Or(peer.OldestMs, job.CreatedMs), job.CreatedMs)
		peer.LastError = cmp.Or(job.LastError, peer.LastError)
		return nil
	})
	peer.LastError = cmp.Or(backoff.LastError, peer.LastError)
	return peer, err
}

// Retry resumes the parked work and ends the backoff of one peer, or, if that is empty,
// of every lane. It returns how many jobs were parked.
func (d Data) Retry(ctx context.Context, peer string, now time.Time) (resumed int, err error) {
	lanes, err := d.Store.Lanes(ctx)
	if err != nil {
		return 0, err
	}
	if peer != "" {
		url, err := wire.TypedServerURL(peer)
		if err != nil {
			return 0, err
		}
		lanes = slices.DeleteFunc(lanes, func(l store.Lane) bool { return l.Kind() != store.LanePeer || !wire.SameServer(l.Target(), url) })
		if len(lanes) == 0 {
			return 0, fmt.Errorf("nothing is waiting for %s; `shinedm admin peers` lists the peers that have a backlog", url)
		}
	}
	for _, lane := range lanes {
		n, err := jobs.Retry(ctx, d.Store, lane, now)
		if resumed += n; err != nil {
			return resumed, err
		}
	}
	return resumed, nil
}
