// Package storetest holds every backend to the contract of package store, and has
// the audit of a store's invariants that other tests end with.
package storetest

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

var cases = []struct {
	name string
	run  func(*fixture)
}{
	{"Users", users},
	{"ChangeUser", changeUser},
	{"JobsOfAUserChange", jobsOfAUserChange},
	{"SearchUsers", searchUsers},
	{"SearchSkipsDeletedUsers", searchSkipsDeletedUsers},
	{"Sessions", sessions},
	{"SessionRaces", sessionRaces},
	{"Subscribers", subscribers},
	{"Outcomes", outcomes},
	{"HalfPairs", halfPairs},
	{"Records", records},
	{"Erase", erase},
	{"EraseCopies", eraseCopies},
	{"ExpiryJobs", expiryJobs},
	{"EraseExpired", eraseExpired},
	{"UsersInPages", usersInPages},
	{"JobsOfAMove", jobsOfAMove},
	{"EraseManyCopies", eraseManyCopies},
	{"DeletionSignedAnew", deletionSignedAnew},
	{"MailboxPages", mailboxPages},
	{"Acks", acks},
	{"Backlog", backlog},
	{"AckedBySender", ackedBySender},
	{"PairedCopies", pairedCopies},
	{"ClosedSessions", closedSessions},
	{"Stamps", stamps},
	{"SwapFile", swapFile},
	{"FileRefusals", fileRefusals},
	{"AwaitedFile", awaitedFile},
	{"FileReferences", fileReferences},
	{"LargestCommit", largestCommit},
	{"JobsOfACommit", jobsOfACommit},
	{"JobPages", jobPages},
	{"FinishAndReschedule", finishAndReschedule},
	{"WaitingForwards", waitingForwards},
	{"Throttle", throttle},
	{"Backoff", backoff},
	{"Rows", rows},
	{"RacingCounts", racingCounts},
	{"LastUseOfAnInvitation", lastUseOfAnInvitation},
	{"ErasingGivesRoomBack", erasingGivesRoomBack},
	{"Addresses", addresses},
	{"Scanner", scanner},
	{"RacingWriters", racingWriters},
	{"HundredStrangers", hundredStrangers},
	{"RacingReferences", racingReferences},
	{"RacingErasures", racingErasures},
	{"CommitRacesCleanUp", commitRacesCleanUp},
}

// Run runs the contract. open must return an empty store each time, and close it in t.Cleanup.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{T: t, ctx: t.Context(), store: open(t), now: time.Now().Truncate(time.Second)}
			c.run(f)
			f.check(Audit(f.ctx, f.store))
		})
	}
}

// fixture is one case's store. Methods that stop the test are for its own goroutine.
type fixture struct {
	*testing.T
	ctx   context.Context
	store store.Store
	now   time.Time
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantErr(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

// equal takes an empty list and a nil one for the same.
func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	g, w := reflect.ValueOf(got), reflect.ValueOf(want)
	bothEmpty := g.Kind() == reflect.Slice && w.Kind() == reflect.Slice && g.Len()+w.Len() == 0
	if !bothEmpty && !reflect.DeepEqual(got, want) {
		f.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// together starts n calls of do at one moment, and returns their errors.
func together(n int, do func(i int) error) []error {
	errs := make([]error, n)
	start := make(chan struct{})
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			<-start
			errs[i] = do(i)
		})
	}
	close(start)
	group.Wait()
	return errs
}

func (f *fixture) all(n int, do func(i int) error) {
	f.Helper()
	f.check(errors.Join(together(n, do)...))
}

// oneWins returns the only one of n racing calls that did not get store.ErrConflict.
func (f *fixture) oneWins(n int, do func(i int) error) int {
	f.Helper()
	var winners []int
	for i, err := range together(n, do) {
		if !errors.Is(err, store.ErrConflict) {
			f.check(err)
			winners = append(winners, i)
		}
	}
	f.equal("winners of the race", len(winners), 1)
	return winners[0]
}

// tick makes the next commit's stamps follow all earlier ones. A small step would not:
// a store may add the real time that a commit has taken to the submission's.
func (f *fixture) tick() { f.now = f.now.Add(time.Minute) }

func (f *fixture) submission(blocks []*envelope.Signed, jobs ...store.Job) store.Submission {
	return store.Submission{Blocks: blocks, Jobs: jobs, Now: f.now}
}

func (f *fixture) commit(want rules.Outcome, blocks []*envelope.Signed, jobs ...store.Job) store.Change {
	f.Helper()
	change, err := f.store.Commit(f.ctx, f.submission(blocks, jobs...))
	f.check(err)
	f.equal("outcome of "+blocks[0].Key(), change.Outcome, want)
	return change
}

func (f *fixture) record(key store.Key) store.Record {
	f.Helper()
	records, err := f.store.Records(f.ctx, []store.Key{key})
	f.check(err)
	return records[0]
}

func (f *fixture) mailbox(session store.SessionID) []store.Entry {
	f.Helper()
	entries, err := f.store.Mailbox(f.ctx, session, store.WholeMailbox, 1000)
	f.check(err)
	return entries
}

func (f *fixture) jobs(lane store.Lane) []store.Job {
	f.Helper()
	jobs, err := f.store.Jobs(f.ctx, lane, store.Job{}, 1000)
	f.check(err)
	return jobs
}

func (f *fixture) file(a envelope.Attachment) store.File {
	f.Helper()
	file, err := f.store.File(f.ctx, a.Hash)
	f.check(err)
	return file
}

// liveFiles makes n files fit to be referenced.
func (f *fixture) liveFiles(n int) []envelope.Attachment {
	f.Helper()
	files := make([]envelope.Attachment, n)
	for i := range files {
		files[i] = attachment(i)
		f.check(f.store.SwapFile(f.ctx, store.File{Hash: files[i].Hash, Size: files[i].Size, Live: true}))
	}
	return files
}

// eraseAll may run on any goroutine.
func (f *fixture) eraseAll(boundary store.Key, limit int) error {
	for range 1000 {
		if done, err := f.store.Erase(f.ctx, boundary, limit); done || err != nil {
			return err
		}
	}
	return errors.New("the erasure never ends")
}

func attachment(n int) envelope.Attachment {
	return envelope.Attachment{Hash: sha256.Sum256(fmt.Append(nil, n)), Size: uint64(100 + n)}
}

func device(login string) store.SessionID { return store.SessionID{Login: login, Tag: "first"} }

func id(from, to string, timeMs int) envelope.ID {
	return envelope.ID{From: from, To: to, TimeMs: uint64(timeMs), Nonce: 7}
}

func messageKey(id envelope.ID) store.Key { return store.KeyOf(id, envelope.MessageIncoming) }

// signed gives b a blank signature: a store never checks one.
func signed(b envelope.Block) *envelope.Signed {
	raw, err := b.Encode()
	if err != nil {
		panic(err)
	}
	block, err := envelope.Parse(append(raw, make([]byte, ed25519.SignatureSize)...))
	if err != nil {
		panic(err)
	}
	return block
}

// pairOf returns b and its outgoing copy.
func pairOf(b envelope.Block) []*envelope.Signed {
	out := b
	out.Type++
	return []*envelope.Signed{signed(b), signed(out)}
}

func message(id envelope.ID, revision int, files ...envelope.Attachment) []*envelope.Signed {
	return pairOf(envelope.Block{ID: id, Type: envelope.MessageIncoming, Version: envelope.Version{RevisionTimeMs: uint64(revision)},
		Attachments: files, Body: fmt.Append(nil, "revision ", revision)})
}

func reencrypted(pair []*envelope.Signed, atMs int) []*envelope.Signed {
	b := pair[0].Block
	b.ReencryptedAtMs = uint64(atMs)
	return pairOf(b)
}

func receipt(id envelope.ID) []*envelope.Signed {
	return pairOf(envelope.Block{ID: id, Type: envelope.ReceiptIncoming, Body: []byte("read")})
}

func deletion(id envelope.ID, t envelope.Type) []*envelope.Signed {
	return []*envelope.Signed{signed(envelope.Block{ID: id, Type: t})}
}

func tombstone(id envelope.ID) []*envelope.Signed {
	return deletion(id, envelope.MessageDeletedBySender)
}

func boundary(id envelope.ID) []*envelope.Signed {
	return deletion(id, envelope.ConversationDeletedByFrom)
}
