package dynamo

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// tap stands between the SDK and the emulator, for what AWS does and the emulator does not.
type tap struct {
	aws.HTTPClient
	mu    sync.Mutex
	calls []string
	// refusals are the bodies of the 400s that the next calls get.
	refusals []string
}

func (p *tap) install(o *dynamodb.Options) { p.HTTPClient, o.HTTPClient = o.HTTPClient, p }

func (p *tap) Do(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	p.calls = append(p.calls, operation)
	if len(p.refusals) == 0 {
		return p.HTTPClient.Do(r)
	}
	body := p.refusals[0]
	p.refusals = p.refusals[1:]
	return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func failure(kind string) string {
	return fmt.Sprintf(`{"__type": "com.amazonaws.dynamodb.v20120810#%s"}`, kind)
}

func cancellation(codes ...string) string {
	return `{"__type": "com.amazonaws.dynamodb.v20120810#TransactionCanceledException", "CancellationReasons": [{"Code": "` +
		strings.Join(codes, `"}, {"Code": "`) + `"}]}`
}

// pair is a message of 200 bytes, with the 52 that encryption adds.
func pair(t *testing.T, from, to string, timeMs, revision uint64) store.Submission {
	t.Helper()
	sub := store.Submission{Now: time.Now()}
	for _, typ := range []envelope.Type{envelope.MessageIncoming, envelope.MessageOutgoing} {
		block, err := envelope.Sign(envelope.Block{
			ID: envelope.ID{From: from, To: to, TimeMs: timeMs}, Type: typ,
			Version: envelope.Version{RevisionTimeMs: revision}, Body: bytes.Repeat([]byte{1}, 252),
		}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		must(t, err)
		sub.Blocks = append(sub.Blocks, block)
	}
	return sub
}

func mustCommit(t *testing.T, s *Store, sub store.Submission, want rules.Outcome) store.Change {
	t.Helper()
	change, err := s.Commit(t.Context(), sub)
	must(t, err)
	equal(t, "outcome", change.Outcome, want)
	return change
}

// size is DynamoDB's measure of an item.
func size(it item) (n int) {
	for name, value := range it {
		n += len(name) + len(it.text(name)) + len(it.bytes(name))
		if digits, ok := value.(*types.AttributeValueMemberN); ok {
			n += (len(digits.Value)+1)/2 + 1
		}
	}
	return n
}

func TestANewPairIsOneTransactionOfEightUnits(t *testing.T) {
	var p tap
	s := open(t, p.install)
	p.calls = nil
	change := mustCommit(t, s, pair(t, strings.Repeat("a", 32), strings.Repeat("b", 32), 1, 0), rules.Applied)
	equal(t, "calls", p.calls, []string{"TransactWriteItems"})

	units := 0
	for _, a := range s.actions(change) {
		kibibytes := 1
		if a.Put != nil {
			kibibytes = (size(a.Put.Item) + 1023) / 1024
		}
		units += 2 * kibibytes
	}
	equal(t, "write units", units, 8)
}

func TestConflictsAndThrottlingAreRetried(t *testing.T) {
	var p tap
	s := open(t, p.install)
	p.refusals = []string{
		cancellation("None", "TransactionConflict", "None", "None"),
		failure("ThrottlingException"),
		cancellation("None", "None", "ThrottlingError", "None"),
		failure("TransactionInProgressException"),
		cancellation("ConditionalCheckFailed", "TransactionConflict", "None", "None"),
	}
	change := mustCommit(t, s, pair(t, "alice", "bob", 1, 0), rules.Applied)

	p.refusals = []string{failure("TransactionConflictException"), failure("ProvisionedThroughputExceededException"), failure("RequestLimitExceeded")}
	must(t, s.Ack(t.Context(), bob, []store.Stamp{change.New.ToStamp}))
	entries, err := s.Mailbox(t.Context(), bob, store.WholeMailbox, 10)
	must(t, err)
	equal(t, "mailbox", entries, []store.Entry{{Stamp: change.New.ToStamp, Key: change.Key, Acked: true}})
}

func TestOtherCancellationsAreErrors(t *testing.T) {
	var p tap
	s := open(t, p.install)
	p.refusals = []string{cancellation("ValidationError", "None", "None", "None")}
	if change, err := s.Commit(t.Context(), pair(t, "alice", "bob", 1, 0)); err == nil {
		t.Fatalf("the commit was %s", change.Outcome)
	}
}

func TestATakenStampIsNotReused(t *testing.T) {
	s := open(t)
	first := mustCommit(t, s, pair(t, "alice", "bob", 1, 0), rules.Applied)
	again := func(sub store.Submission) store.Submission { // as another instance with the same clock and sequence would
		s.sequence.Store(uint32(first.New.ToStamp % (1 << store.StampBits)))
		sub.Now = first.New.ToStamp.Time()
		return sub
	}
	other := mustCommit(t, s, again(pair(t, "carol", "bob", 1, 0)), rules.Applied)
	edit := mustCommit(t, s, again(pair(t, "alice", "bob", 1, 5)), rules.Applied)
	if other.New.ToStamp == first.New.ToStamp || edit.New.ToStamp == first.New.ToStamp {
		t.Errorf("stamp %d was given twice", first.New.ToStamp)
	}
	must(t, storetest.Audit(t.Context(), s))
}

// leaveKeysUnprocessed makes BatchGetItem serve two keys at a time, as it may when it is throttled.
func leaveKeysUnprocessed(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Unprocessed",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			left := map[string]types.KeysAndAttributes{}
			if batch, ok := in.Parameters.(*dynamodb.BatchGetItemInput); ok {
				for table, wanted := range batch.RequestItems {
					if len(wanted.Keys) > 2 {
						left[table], batch.RequestItems[table] = types.KeysAndAttributes{Keys: wanted.Keys[2:]}, types.KeysAndAttributes{Keys: wanted.Keys[:2]}
					}
				}
			}
			out, metadata, err := next.HandleInitialize(ctx, in)
			if batch, ok := out.Result.(*dynamodb.BatchGetItemOutput); ok {
				batch.UnprocessedKeys = left
			}
			return out, metadata, err
		}), middleware.After)
}

func TestUnprocessedKeysAreAskedForAgain(t *testing.T) {
	s := open(t, dynamodb.WithAPIOptions(leaveKeysUnprocessed))
	var keys []store.Key
	var want []store.Record
	for timeMs := range uint64(7) {
		change := mustCommit(t, s, pair(t, "alice", "bob", timeMs+1, 0), rules.Applied)
		keys, want = append(keys, change.Key), append(want, change.New)
	}
	got, err := s.Records(t.Context(), keys)
	must(t, err)
	equal(t, "records", len(got), len(want))
	for i := range want {
		equal(t, "stamp of "+keys[i].String(), got[i].ToStamp, want[i].ToStamp)
	}
}
