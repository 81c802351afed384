// Package queue sends and receives the messages of the stack's two SQS queues. A message
// only says that there is work, so one that is lost, late or repeated does no harm.
package queue

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
)

// maxDelay is the longest that SQS holds a message back.
const maxDelay = 15 * time.Minute

// Message has either a Lane or a Backlog. Messages outlive a deployment, so its names are fixed.
type Message struct {
	Lane store.Lane `json:"lane,omitempty"`
	// AtMs is the time that the message was delayed for. It counts as come, whatever the receiver's clock says.
	AtMs    int64         `json:"atMs,omitempty"`
	Backlog *core.Backlog `json:"backlog,omitempty"`
}

// Sender sends messages.
type Sender struct {
	sqs               *sqs.Client
	federate, deliver string
}

// NewSender returns a sender to the stack's queues.
func NewSender(env *cloud.Env) *Sender {
	return &Sender{sqs: sqs.NewFromConfig(env.AWS), federate: env.FederateQueue, deliver: env.DeliverQueue}
}

// Wake has a lane run at a time, or at once if that has passed.
func (s *Sender) Wake(ctx context.Context, lane store.Lane, at time.Time) error {
	url := s.deliver
	if lane.IsForwarding() {
		url = s.federate
	}
	message, delay := Message{Lane: lane}, min(max(time.Until(at), 0), maxDelay)
	if delay > 0 {
		message.AtMs = min(at.UnixMilli(), time.Now().Add(maxDelay).UnixMilli())
	}
	return s.send(ctx, url, string(lane), message, delay)
}

// Defer is core.Deps.Defer.
func (s *Sender) Defer(ctx context.Context, backlog core.Backlog) error {
	return s.send(ctx, s.deliver, backlog.Session.Login, Message{Backlog: &backlog}, 0)
}

// send names the message's group, so that SQS keeps one busy peer or user from starving the others.
func (s *Sender) send(ctx context.Context, url, group string, message Message, delay time.Duration) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = s.sqs.SendMessage(ctx, &sqs.SendMessageInput{
		QueueUrl: &url, MessageBody: aws.String(string(body)), DelaySeconds: int32(math.Ceil(delay.Seconds())),
		MessageGroupId: aws.String(fmt.Sprintf("%x", sha256.Sum256([]byte(group)))), // at most 128 characters, and no space
	})
	return err
}

// Consume handles a batch's messages side by side, and names those that SQS should deliver again.
// It stops them just before the invocation ends, since a time-out would fail the whole batch.
func Consume(ctx context.Context, log *slog.Logger, batch events.SQSEvent, handle func(context.Context, Message) error) events.SQSEventResponse {
	ctx, cancel := cloud.Sparing(ctx, time.Second)
	defer cancel()
	errs := make([]error, len(batch.Records))
	var group sync.WaitGroup
	for i, record := range batch.Records {
		group.Go(func() {
			var message Message
			if errs[i] = json.Unmarshal([]byte(record.Body), &message); errs[i] == nil {
				errs[i] = handle(ctx, message)
			}
		})
	}
	group.Wait()

	failures := []events.SQSBatchItemFailure{}
	for i, err := range errs {
		if err != nil {
			log.Error("a queued message failed", "messageId", batch.Records[i].MessageId, "error", err)
			failures = append(failures, events.SQSBatchItemFailure{ItemIdentifier: batch.Records[i].MessageId})
		}
	}
	return events.SQSEventResponse{BatchItemFailures: failures}
}
