package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Peer is a server that forwards are waiting for, or a foreign host. Scripts read its JSON form, so its
// names are fixed. URL and LastError hold strangers' text.
type Peer struct {
	URL      string `json:"url"`
	Pending  int    `json:"pending"`
	Parked   int    `json:"parked"`
	OldestMs int64  `json:"oldestMs"`
	// NextTryMs is 0 if the peer is being tried now, or if all is parked.
	NextTryMs int64  `json:"nextTryMs"`
	LastError string `json:"lastError"`
	// Host is set if the server is that of a foreign host. Users counts its users who are known here, and Bytes is what they have stored.
	Host  string `json:"host,omitempty"`
	Users int64  `json:"users,omitempty"`
	Bytes int64  `json:"bytes,omitempty"`
}

// Peers returns the foreign hosts and the peers that have a backlog, ordered by URL.
func (d Data) Peers(ctx context.Context) ([]Peer, error) {
	byURL := map[string]*Peer{}
	at := func(url string) *Peer {
		byURL[url] = cmp.Or(byURL[url], &Peer{URL: url})
		return byURL[url]
	}
	var lane store.Lane
	var backoff store.Backoff
	err := store.EachJob(ctx, d.Store, store.Lane.IsForwarding, func(job store.Job) (err error) {
		if job.Lane != lane {
			lane = job.Lane
			backoff, err = d.Store.Backoff(ctx, lane)
		}
		at(lane.Peer()).add(job, backoff)
		return err
	})
	if err == nil {
		err = d.eachHost(ctx, func(host string, users, bytes int64) {
			url, _ := wire.TypedServerURL(host) // Every valid host spells a URL.
			peer := at(url)
			peer.Host, peer.Users, peer.Bytes = host, users, bytes
		})
	}
	peers := []Peer{}
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		peers = append(peers, *byURL[url])
	}
	return peers, err
}

func (p *Peer) add(job store.Job, backoff store.Backoff) {
	next := max(job.DueMs, backoff.UntilMs)
	if next <= store.AfterDeletions {
		next = 0
	}
	if job.DueMs == store.Parked {
		p.Parked++
	} else if p.Pending++; p.Pending == 1 || next < p.NextTryMs {
		p.NextTryMs = next
	}
	p.OldestMs = min(cmp.Or(p.OldestMs, job.CreatedMs), job.CreatedMs)
	p.LastError = cmp.Or(backoff.LastError, job.LastError, p.LastError)
}

// eachHost reads every record once, unless there is no foreign host.
func (d Data) eachHost(ctx context.Context, visit func(host string, users, bytes int64)) error {
	var charges store.Charges
	return store.EachRowIn(ctx, d.Store, store.HostList, func(row store.Row) (err error) {
		if charges == nil {
			charges, err = d.charges(ctx)
		}
		visit(row.Name, row.Count, charges["@"+row.Name])
		return err
	})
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
		lanes = slices.DeleteFunc(lanes, func(l store.Lane) bool { return !wire.SameServer(l.Peer(), url) })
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
