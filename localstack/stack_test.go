package localstack_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/checktest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	var invocations tape[lambda.Invocation]
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{OnInvocation: invocations.add}})
	checktest.Run(t, r.URL())

	r.await("the erasures are done", r.outboxIsEmpty)
	r.check(storetest.Audit(r.ctx, r.store))
	for _, i := range invocations.where(func(i lambda.Invocation) bool { return i.Err != nil }) {
		t.Errorf("%s: %v", i.Function, i.Err)
	}
}

func TestS3ItselfRefusesAnotherFile(t *testing.T) {
	t.Parallel()
	var calls tape[proxy.Call]
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{OnCall: calls.add}})
	file := probe.NewFile(1000)
	answer, err := probe.Fetch(r.ctx, http.MethodPost, r.HTTPURL()+"/upload-url"+file.Query(), nil, nil)
	r.check(err)
	target := answer.JSON()

	for _, step := range []struct {
		name           string
		body           []byte
		put, thenFetch int
	}{
		{"wrong bytes", make([]byte, 1000), http.StatusBadRequest, http.StatusNotFound},
		{"too short", file.Bytes[:999], http.StatusForbidden, http.StatusNotFound},
		{"too long", append(slices.Clone(file.Bytes), 0), http.StatusForbidden, http.StatusNotFound},
		{"the file", file.Bytes, http.StatusOK, http.StatusOK},
		{"the file again", file.Bytes, http.StatusPreconditionFailed, http.StatusOK},
	} {
		put, err := probe.Fetch(r.ctx, target.Text("method"), target.Text("url"), target.Object("headers"), step.body)
		r.check(err)
		got, err := r.http.Download(r.ctx, file.Hash)
		r.check(err)
		if put.Status != step.put || got.Status != step.thenFetch || got.Status == http.StatusOK && !bytes.Equal(got.Body, file.Bytes) {
			t.Errorf("%s: the PUT gave %d %.200s and the download %d, want %d and %d", step.name, put.Status, put.Body, got.Status, step.put, step.thenFetch)
		}
	}

	// The proxy let all five through, under the role of their signer, so the refusals were the emulator's.
	r.await("the uploads are recorded", func() bool {
		return len(calls.where(func(c proxy.Call) bool {
			return c.Presigned && c.Operation == "PutObject" && c.Function == "BlobUploadFunction" && len(c.Denied) == 0
		})) == 5
	})
}

func TestParametersReachTheFunctions(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	r := newStack(t, localstack.Options{Parameters: map[string]string{"Registration": "closed", "MaxFileSize": "12345678", "Push": "false"}})
	info := r.do(probe.Request{Op: "GetServerInfo"})
	if info.Text("url") != r.URL() || info.Text("httpUrl") != r.HTTPURL() || info.Number("maxFileSize") != 12345678 || info.Text("vapidPublicKey") != "" {
		t.Errorf("the server describes itself as %v", info)
	}
	if reply, err := r.http.Call(r.ctx, probe.NewUser("alice").Add()); reply.Code != "REGISTRATION_CLOSED" {
		t.Errorf("AddUser gave %q, %v", reply.Code, err)
	}
}

func TestAStackThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]localstack.Options{
		"takes a loopback address":    {Listen: ":0"},
		`has no parameter "Nonsense"`: {Parameters: map[string]string{"Nonsense": "1"}},
		"no such file":                {Functions: t.TempDir()},
	} {
		if _, err := localstack.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
