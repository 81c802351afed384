package store

import "time"

// peerMemory is how long a peer that gets no forward is remembered.
const peerMemory = 365 * 24 * time.Hour

// Peer is what this server last saw of one that it forwards to. Its JSON form is stored.
type Peer struct {
	// Data is the peer's identity and generation. It changes when the peer may have lost what it took.
	Data   string `json:"data"`
	SeenMs int64  `json:"seenMs"`
	// ResendMs is when the latest resend to it was, or will be, due.
	ResendMs int64 `json:"resendMs,omitempty"`
}

// PeerRow names the row of the peer at url.
func PeerRow(url string) RowKey { return RowKey{"peers", url} }

// Row returns p as it is stored.
func (p Peer) Row(url string) Row {
	return Row{RowKey: PeerRow(url), Value: jsonValue(p), ExpiresMs: p.SeenMs + peerMemory.Milliseconds()}
}

// ParsePeer is the inverse of Row. It returns the zero Peer for a row that is not there.
func ParsePeer(r Row) (p Peer, err error) {
	if r.Exists() {
		err = r.decode(&p)
	}
	return p, err
}

// ResendJob returns the job that forwards again, from a stamp on, the blocks of the users who list a peer.
// host is the address host of those users, or "" if they are of this server's own.
func ResendJob(url, host string, from Stamp, now time.Time) Job {
	job := NewJob(NewLane(LaneResend, url), UserKey("-"), now)
	job.Host, job.From = host, from
	return job
}
