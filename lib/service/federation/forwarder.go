// Package federation passes what a server has applied on to the users' other servers.
package federation

import (
	"context"
	"errors"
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
	// Link returns a connection to the server at url, an open one if it has one.
	Link(ctx context.Context, url string) (Link, error)
}

// Link is a connection to one peer, used by one caller at a time. A peer's refusal is a *wire.Error.
type Link interface {
	// Submit sends all requests without waiting in between, and returns a result for each.
	Submit(ctx context.Context, requests []Request) []error
	// Carry sees to it that the peer has a file of ours.
	Carry(ctx context.Context, file envelope.Attachment) error
}

// Request is one forward.
type Request struct {
	Op      string
	Payload wire.Submit
}

// Forwarder is the jobs.Handler of peer lanes.
type Forwarder struct {
	Store store.RecordReader
	Peers Peers
	// Self is this server's URL, which peers get as sourceServer.
	Self string
}

// Do implements jobs.Handler. Messages with no files go first.
func (f Forwarder) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	// Dialling can take long, so it comes before reading what may be deleted meanwhile.
	link, err := f.Peers.Link(ctx, lane.Target())
	if err != nil {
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
	if _, err := r.send(ctx, r.carry(ctx, withFiles), true); err != nil {
		return r.results, err
	}
	return r.results, nil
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
	files []envelope.Attachment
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
	records, err := store.Current(ctx, r.Store, keys)
	if err != nil {
		return nil, err
	}
	var requests []Request
	var sent []int
	for n, i := range chosen {
		request, files := r.request(records[n], r.jobs[i].Pair)
		switch {
		case request.Op == "": // erased since; the boundary has its own job
			r.results[i] = nil
		case len(files) > 0 && !carried:
			r.results[i] = jobs.ErrAgain
			withFiles = append(withFiles, waiting{i, files})
		default:
			requests, sent = append(requests, request), append(sent, i)
		}
	}
	if len(requests) > 0 {
		for n, result := range r.link.Submit(ctx, requests) {
			r.results[sent[n]] = r.judge(result)
		}
	}
	return withFiles, nil
}

// carry returns the jobs whose files the peer now has.
func (r *round) carry(ctx context.Context, jobs []waiting) (ready []int) {
	var size uint64
	var unreachable error
	for n, w := range jobs {
		for _, file := range w.files {
			size += file.Size
		}
		if n > 0 && size > carryBudget {
			break
		}
		err := unreachable // one wait for a peer that hangs is enough
		for i := 0; i < len(w.files) && err == nil; i++ {
			err = r.link.Carry(ctx, w.files[i])
		}
		if err == nil {
			ready = append(ready, w.job)
			continue
		}
		if r.results[w.job] = r.judge(err); !refused(err) {
			unreachable = err
		}
	}
	return ready
}

// request returns the forward of a record, and the files that it lists. Its Op is empty if there is nothing to send.
func (f Forwarder) request(record store.Record, pair bool) (Request, []envelope.Attachment) {
	payload := wire.Submit{SourceServer: f.Self}
	in, out := record.Incoming, record.Outgoing
	switch {
	case record.Deletion != nil:
		payload.BlobB64 = wire.EncodeBase64(record.Deletion.Raw)
		if record.Deletion.Type.IsBoundary() {
			return Request{wire.OpDeleteConversation, payload}, nil
		}
		return Request{wire.OpDeleteMessage, payload}, nil
	case in == nil:
		return Request{}, nil
	}
	payload.IncomingBlobB64 = wire.EncodeBase64(in.Raw)
	if !pair || out == nil || out.RevisionTimeMs != in.RevisionTimeMs {
		return Request{wire.OpReceiveIncomingMessage, payload}, distinctFiles(in)
	}
	payload.OutgoingBlobB64 = wire.EncodeBase64(out.Raw)
	return Request{wire.OpReceiveOutcomingMessage, payload}, distinctFiles(in, out)
}

func distinctFiles(blocks ...*envelope.Signed) (files []envelope.Attachment) {
	seen := map[envelope.Hash]bool{}
	for _, b := range blocks {
		for _, file := range b.Attachments {
			if !seen[file.Hash] {
				seen[file.Hash], files = true, append(files, file)
			}
		}
	}
	return files
}

// judge turns a peer's answer into a job's result.
func (r *round) judge(err error) error {
	if err != nil && !refused(err) {
		r.silence = err
		return err
	}
	r.heard = true
	refusal, _ := errors.AsType[*wire.Error](err)
	switch {
	case err == nil || refusal.Retryable():
		return err
	case refusal.Code == wire.CodeUserNotFound || refusal.Code == wire.CodeFileNotFound:
		return err // the peer may yet learn of the user, and gets the file again with the next attempt
	case refusal.Code == wire.CodeSizeMismatch:
		return err // the upload was cut short on its way
	case refusal.Code == wire.CodeBadSignature || refusal.Code == wire.CodeNotOurUser:
		return jobs.FinalAfter(peerCacheLife, err)
	}
	return jobs.Final(err)
}

func refused(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok
}
