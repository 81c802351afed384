package queue

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWake(t *testing.T) {
	type sent struct {
		QueueURL, MessageBody, MessageGroupID string
		DelaySeconds                          int
	}
	requests := make(chan sent, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request sent
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		requests <- request
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	sender := NewSender(&cloud.Env{
		Settings: cloud.Settings{FederateQueue: "federate", DeliverQueue: "deliver"},
		AWS: aws.Config{
			Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{},
			HTTPClient: cloud.SDKClient{Transport: server.Client().Transport},
		},
	})
	wake := func(lane store.Lane, at time.Time) (request sent, message Message) {
		t.Helper()
		if err := sender.Wake(t.Context(), lane, at); err != nil {
			t.Fatal(err)
		}
		request = <-requests
		if err := json.Unmarshal([]byte(request.MessageBody), &message); err != nil || message.Lane != lane || len(request.MessageGroupID) != 64 {
			t.Fatalf("sent %+v (%v)", request, err)
		}
		return request, message
	}

	if request, message := wake("erase a|b", time.Time{}); request.QueueURL != "deliver" || request.DelaySeconds != 0 || message.AtMs != 0 {
		t.Errorf("at once: %+v", request)
	}
	soon := time.Now().Add(5 * time.Minute)
	request, message := wake("peer wss://b.example/ws", soon)
	if request.QueueURL != "federate" || message.AtMs != soon.UnixMilli() || request.DelaySeconds > 300 || request.DelaySeconds < int(time.Until(soon).Seconds()) {
		t.Errorf("in five minutes: %+v", request)
	}
	if request, message := wake("push bob", time.Now().Add(time.Hour)); request.DelaySeconds != 900 || time.Until(time.UnixMilli(message.AtMs)) > maxDelay {
		t.Errorf("past what SQS allows: %+v", request)
	}
}

func TestConsumeRunsSideBySideAndNamesFailures(t *testing.T) {
	batch := events.SQSEvent{Records: []events.SQSMessage{
		{MessageId: "good", Body: `{"lane": "push alice"}`},
		{MessageId: "unreadable", Body: `{`},
		{MessageId: "failing", Body: `{"lane": "push bob"}`},
	}}
	var started sync.WaitGroup
	started.Add(2)
	response := Consume(t.Context(), slog.New(slog.DiscardHandler), batch, func(_ context.Context, m Message) error {
		started.Done()
		started.Wait()
		if m.Lane.Target() == "bob" {
			return errors.New("the table is away")
		}
		return nil
	})
	if want := []events.SQSBatchItemFailure{{ItemIdentifier: "unreadable"}, {ItemIdentifier: "failing"}}; !slices.Equal(response.BatchItemFailures, want) {
		t.Errorf("got %+v", response)
	}
}
