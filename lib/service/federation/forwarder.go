// Package federation passes what a server has applied on to the users' other servers.
package federation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// carryBudget is the most that a round carries, unless it is one message's, so that
// those whose files are there, and those behind, do not wait for a long upload.
const carryBudget = 32 << 20

// peerCacheLife outlasts the 5 minutes for which a peer may go by a user's earlier key or servers.
const peerCacheLife = 6 * time.Minute

// Peers reaches other servers.
type Peers interface {
	// Link returns a connection to a lane's peer, an open one if it has one. Calls for one lane do not overlap.
	Link(ctx context.Context, lane store.Lane) (Link, error)
}

// Link is a connection to one peer, used by one caller at a time. A peer's refusal is a *wire.Error.
type Link interface {
	// Info is what the peer said of itself. It is empty if the peer lacks GetServerInfo.
	Info() wire.ServerInfo
	// Submit sends requests, and returns a result for each.
	Submit(ctx context.Context, requests []Request) []error
	// Carry sees to it that the peer has files of ours, and returns a result for each.
	Carry(ctx context.Context, files []File) []error
}

// Request is one forward.
type Request struct {
	Op           string
	Payload      any
	Conversation string
	// Answer is set by [Link.Submit].
	Answer Answer
}

// Answer is the part of a [wire.Submitted] that a Forwarder acts on.
type Answer struct {
	Relayed bool `json:"relayed"`
}

// File is an attachment, with the block that is its warrant.
type File struct {
	envelope.Attachment
	Warrant *envelope.Signed
}

// Store is the part of a store that a Forwarder uses.
type Store interface {
	store.RecordReader
	store.Rows
	User(ctx context.Context, login string) (store.User, error)
	Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error)
}

// Forwarder is the jobs.Handler of the lanes that lead to a peer.
type Forwarder struct {
	Store Store
	Peers Peers
	// Self is this server's URL, which peers get as sourceServer. Host is its address host.
	Self, Host string
	// Tell, if set, passes a failure on to the signer's devices.
	Tell func(context.Context, store.Undelivered)
	Now  func() time.Time
}

// Do implements jobs.Handler. Messages with no files go first.
func (f Forwarder) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	if wire.SameServer(lane.Peer(), f.Self) { // An operator's command does not know which server is this one.
		return make([]error, len(jobs)), nil
	}
	// Dialling can take long, so it comes before reading what may be deleted meanwhile.
	link, err := f.Peers.Link(ctx, lane)
	if err != nil {
		return nil, err
	}
	if err := f.notePeer(ctx, lane.Peer(), link.Info()); err != nil {
		return nil, err
	}
	r := round{Forwarder: f, link: link, jobs: jobs, results: make([]error, len(jobs))}
	all := make([]int, len(jobs))
	for i := range all {
		all[i] = i
	}
	withFiles, err := r.send(ctx, all, false)
	if err != nil {
		return nil, err
	}
	if r.silence != nil && !r.heard {
		return r.results, r.silence
	}
	_, err = r.send(ctx, r.carry(ctx, withFiles), true)
	return r.results, err
}

// round is one batch on its way to one peer. Jobs are known by their index.
type round struct {
	Forwarder
	link    Link
	jobs    []store.Job
	results []error
	heard   bool  // the peer answered something
	silence error // why it did not answer something
}

// waiting is a job whose files must get to the peer first.
type waiting struct {
	job   int
	files []File
}

// send forwards what the chosen jobs' records hold now. Until their files are
// carried it leaves out the jobs that have some, and returns them.
func (r *round) send(ctx context.Context, chosen []int, carried bool) (withFiles []waiting, err error) {
	if len(chosen) == 0 {
		return nil, nil
	}
	keys := make([]store.Key, len(chosen))
	for n, i := range chosen {
		keys[n] = r.jobs[i].Key
	}
	records, cleared, err := store.CurrentOrCleared(ctx, r.Store, keys, r.Now())
	if err != nil {
		return nil, fmt.Errorf("reading what is to be forwarded: %w", err)
	}
	waits, err := r.tellOfNewKeys(ctx, keys, records)
	if err != nil {
		return nil, err
	}
	var requests []Request
	var sent []int // positions in chosen
	for n, i := range chosen {
		request, files := r.request(r.jobs[i], records[n])
		switch {
		case request.Op == "" && records[n].IsZero() && !cleared[n] && !r.jobs[i].HasExpired(r.Now()):
			r.results[i] = jobs.Drop(errExpired)
		case request.Op == "": // It has expired or was erased, and a boundary has a job of its own.
			r.results[i] = nil
		case waits[n] != nil:
			r.results[i] = r.judge(r.jobs[i], waits[n], false)
		case len(files) > 0 && !carried:
			r.results[i] = jobs.ErrAgain
			withFiles = append(withFiles, waiting{i, files})
		default:
			requests, sent = append(requests, request), append(sent, n)
		}
	}
	if len(requests) == 0 {
		return withFiles, nil
	}
	for position, result := range r.link.Submit(ctx, requests) {
		n := sent[position]
		i := chosen[n]
		r.results[i] = r.judge(r.jobs[i], result, records[n].Deletion != nil)
		if r.results[i] == nil {
			r.results[i] = r.delivered(ctx, r.jobs[i], records[n])
		}
		if r.results[i] == nil && requests[position].Answer.Relayed {
			r.results[i] = r.queueReroute(ctx, r.jobs[i])
		}
	}
	return withFiles, nil
}

// carry returns the jobs whose files the peer now has.
func (r *round) carry(ctx context.Context, jobs []waiting) (ready []int) {
	var files []File
	var size uint64
	for n, w := range jobs {
		for _, file := range w.files {
			size += file.Size
		}
		if n > 0 && size > carryBudget {
			jobs = jobs[:n]
			break
		}
		files = append(files, w.files...)
	}
	if len(files) == 0 {
		return nil
	}
	results := r.link.Carry(ctx, files)
	for _, w := range jobs {
		if err := cmp.Or(results[:len(w.files)]...); err != nil {
			r.results[w.job] = r.judge(r.jobs[w.job], err, false)
		} else {
			ready = append(ready, w.job)
		}
		results = results[len(w.files):]
	}
	return ready
}

// request returns the forward of a job's record, and the files that it lists. Its Op is empty if there is nothing to send.
func (f Forwarder) request(job store.Job, record store.Record) (Request, []File) {
	payload, conversation := wire.Submit{SourceServer: f.Self}, job.Key.Conversation()
	as := func(op string) Request { return Request{Op: op, Payload: payload, Conversation: conversation} }
	in, out := record.Incoming, record.Outgoing
	switch {
	case job.Key.Kind == store.KindUser:
		return Request{Op: wire.OpRefreshUser, Payload: wire.Login{Login: job.Key.From}, Conversation: conversation}, nil
	case record.Deletion != nil:
		payload.BlobB64 = wire.EncodeBase64(record.Deletion.Raw)
		if record.Deletion.Type.IsBoundary() {
			return as(wire.OpDeleteConversation), nil
		}
		return as(wire.OpDeleteMessage), nil
	case in == nil:
		return Request{}, nil
	}
	payload.IncomingBlobB64 = wire.EncodeBase64(in.Raw)
	if !job.Pair || out == nil || out.RevisionTimeMs != in.RevisionTimeMs || out.ExpiresAtMs != in.ExpiresAtMs {
		return as(wire.OpReceiveIncomingMessage), distinctFiles(in)
	}
	payload.OutgoingBlobB64 = wire.EncodeBase64(out.Raw)
	return as(wire.OpReceiveOutcomingMessage), distinctFiles(in, out)
}

func distinctFiles(blocks ...*envelope.Signed) (files []File) {
	for _, b := range blocks {
		for _, listed := range b.Attachments {
			if !slices.ContainsFunc(files, func(f File) bool { return f.Hash == listed.Hash }) {
				files = append(files, File{listed, b})
			}
		}
	}
	return files
}

// judge turns a peer's answer into a job's result.
func (r *round) judge(job store.Job, err error, deletion bool) error {
	refusal, refused := errors.AsType[*wire.Error](err)
	if err != nil && !refused {
		r.silence = err
		return err
	}
	r.heard = true
	switch {
	case err == nil || refusal.Retryable():
		return err
	case job.Key.Kind == store.KindUser: // A peer that lacks RefreshUser looks the user up within minutes anyway.
		return nil
	}
	switch refusal.Code {
	case wire.CodeUserNotFound, wire.CodeFileNotFound: // The peer may yet learn of the user, and gets the file again with the next attempt.
		return err
	case wire.CodeSizeMismatch, wire.CodeBadUploadURL: // The upload was cut short on its way, or the peer restarted.
		return err
	case wire.CodeBadSignature, wire.CodeNotOurUser:
		return jobs.FinalAfter(peerCacheLife, err)
	case wire.CodeNotAccepted, wire.CodeUserDeleted, wire.CodeExpired: // No operator could mend these.
		if !deletion { // A deletion is never given up.
			return jobs.Drop(err)
		}
	}
	return jobs.Final(err)
}
