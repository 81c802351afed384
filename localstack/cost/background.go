package cost

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"testing/fstest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

// MeasureAll is MeasureChatting, with the steps that involve files or background work.
func (p *People) MeasureAll(ctx context.Context) (Steps, error) {
	s, err := p.MeasureChatting(ctx)
	if err != nil {
		return s, err
	}
	var errs [4]error
	s.File, errs[0] = p.measure(ctx, nil, func() error { return p.sendFile(ctx) }, "AckSessionDelivery")
	s.Forwarded, errs[1] = p.measureForward(ctx)
	s.Pushed, errs[2] = p.measurePush(ctx)
	s.Sweep, errs[3] = p.measure(ctx, nil, func() error { return p.stack.RunSchedules(ctx) }, "")
	return s, errors.Join(errs[:]...)
}

func (p *People) sendFile(ctx context.Context) error {
	file, _ := fstest.MapFS{"photo.jpg": {Data: make([]byte, fileBytes)}}.Open("photo.jpg") // It is there.
	m, err := p.alice.write(ctx, p.bob, file)
	if err == nil {
		_, err = p.bob.Download(ctx, m.Files[0])
	}
	return err
}

// awaitJobs waits until the outbox is empty.
func (p *People) awaitJobs(ctx context.Context) error {
	table := dynamo.New(dynamodb.NewFromConfig(p.stack.Config()), p.stack.Resources().Name("Table"))
	for ; ; time.Sleep(200 * time.Millisecond) {
		if lanes, err := table.Lanes(ctx); err != nil || len(lanes) == 0 {
			return err
		}
	}
}

// measurePush gives bob a second device, which is subscribed and has no connection.
func (p *People) measurePush(ctx context.Context) (Usage, error) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	defer service.Close()
	key, _ := ecdh.P256().GenerateKey(rand.Reader) // The system's source of randomness cannot fail.
	phone, err := probe.Dial(ctx, p.stack.URL())
	if err != nil {
		return Usage{}, err
	}
	_, loginErr := phone.LogInWith(ctx, probe.User{Login: p.bob.account.Login, Key: probe.Key(p.bob.account.Key)}, probe.Object{"skipBacklog": true})
	_, err = phone.Do(ctx, probe.Request{Op: "UpsertPushToken", Payload: probe.Object{
		"endpoint": service.URL, "p256dhKey": base64.RawURLEncoding.EncodeToString(key.PublicKey().Bytes()), "authKey": base64.RawURLEncoding.EncodeToString(make([]byte, 16)),
	}})
	phone.Close()
	if err := errors.Join(loginErr, err); err != nil {
		return Usage{}, err
	}
	return p.measure(ctx, nil, func() error {
		_, err := p.alice.write(ctx, p.bob)
		return errors.Join(err, p.awaitJobs(ctx))
	}, "AckSessionDelivery")
}

func (p *People) measureForward(ctx context.Context) (Usage, error) {
	data, err := os.MkdirTemp("", "shinedm-cost-")
	if err != nil {
		return Usage{}, err
	}
	defer os.RemoveAll(data)
	peer, err := server.Start(server.Options{Listen: "127.0.0.1:0", Data: data, Directory: p.stack.URL(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return Usage{}, err
	}
	defer peer.Close()
	carol := probe.NewUser("carol")
	reply, err := probe.HTTP(p.stack.HTTPURL()).Call(ctx, carol.Add(peer.URL()))
	if err := errors.Join(err, reply.Err()); err != nil {
		return Usage{}, err
	}
	return p.measure(ctx, nil, func() error {
		_, err := p.alice.Send(ctx, carol.Login, text)
		return errors.Join(err, p.awaitJobs(ctx))
	}, "")
}
