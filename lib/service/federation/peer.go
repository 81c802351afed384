package federation

import (
	"context"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file acts on what a peer says of itself.

const (
	// oldestBackup is how far back a peer that was put back from a backup is sent everything again.
	oldestBackup = 14 * 24 * time.Hour
	// resendEvery bounds the work that a peer can cause by always claiming to have been put back.
	resendEvery = time.Hour
	// rerouteAfter outlasts the age at which a user's record still counts as fresh.
	rerouteAfter = time.Minute + time.Second
)

func (f Forwarder) notePeer(ctx context.Context, url string, peer wire.ServerInfo) error {
	if peer.Identity == "" {
		return nil
	}
	own, err := store.ReadIdentity(ctx, f.Store)
	if err != nil {
		return err
	}
	if own.ID != peer.Identity {
		return f.resendIfPutBack(ctx, url, peer)
	}
	// The peer is this very store under another name, so its 200 proves no second copy.
	if _, err := f.Store.AddRow(ctx, store.Row{RowKey: store.AliasRow(url)}); err != nil {
		return fmt.Errorf("recording another name of this server: %w", err)
	}
	return nil
}

// resendIfPutBack has recent blocks forwarded again to a peer whose data is no longer what it was.
// What it took after its backup, and no device had fetched, is otherwise only here.
func (f Forwarder) resendIfPutBack(ctx context.Context, url string, peer wire.ServerInfo) error {
	rows, err := f.Store.Rows(ctx, store.PeerRow(url))
	if err != nil {
		return fmt.Errorf("reading what is known of a peer: %w", err)
	}
	old, err := store.ParsePeer(rows[0])
	if err != nil {
		return err
	}
	now := f.Now()
	data := fmt.Sprintf("%.64q %.64q", peer.Identity, peer.Generation)
	next := store.Peer{Data: data, SeenMs: now.UnixMilli(), ResendMs: old.ResendMs}
	if old.Data == data && now.Sub(time.UnixMilli(old.SeenMs)).Abs() < 24*time.Hour {
		return nil
	}
	untilResend := time.UnixMilli(old.ResendMs).Sub(now)
	if pending := untilResend > 0 && untilResend <= resendEvery; old.Data != "" && old.Data != data && !pending {
		next.ResendMs = now.Add(min(max(untilResend+resendEvery, 0), resendEvery)).UnixMilli()
		if _, err := f.Store.Enqueue(ctx, "", now, f.resendJobs(url, peer, old, next.ResendMs)); err != nil {
			return fmt.Errorf("queueing a resend: %w", err)
		}
	}
	if _, err := f.Store.PutRow(ctx, next.Row(url)); err != nil {
		return fmt.Errorf("storing what is known of a peer: %w", err)
	}
	return nil
}

// resendJobs looks for the peer's users among this server's own, and among those of the peer's address host.
func (f Forwarder) resendJobs(url string, peer wire.ServerInfo, old store.Peer, dueMs int64) (resends []store.Job) {
	now, fromMs := f.Now(), old.SeenMs-oldestBackup.Milliseconds()
	if peer.RetentionMs > 0 { // It would refuse what is older, and the senders would be told that it never arrived.
		fromMs = max(fromMs, now.UnixMilli()-peer.RetentionMs+peer.RetentionMs/10)
	}
	hosts := []string{""}
	if host, err := wire.TypedHost(peer.AddressHost); err == nil && host != f.Host {
		hosts = append(hosts, host)
	}
	for _, host := range hosts {
		job := store.ResendJob(url, host, store.StampAt(time.UnixMilli(fromMs)), now)
		job.DueMs = dueMs
		resends = append(resends, job)
	}
	return resends
}

// queueReroute follows up a forward to a server that a user has just left. That server passes the block on,
// but if it fails it can tell nobody. So this one forwards it too, once it has the users' present records.
func (f Forwarder) queueReroute(ctx context.Context, forward store.Job) error {
	job := store.NewJob(store.NewLane(store.LaneReroute, forward.Lane.Peer()), forward.Key, f.Now())
	job.DueMs = f.Now().Add(rerouteAfter).UnixMilli()
	if _, err := f.Store.Enqueue(ctx, "", f.Now(), []store.Job{job}); err != nil {
		return fmt.Errorf("queueing a reroute: %w", err)
	}
	return nil
}
