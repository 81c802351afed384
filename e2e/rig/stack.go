package rig

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/localstack"
)

var buildFunctions = sync.OnceValues(func() (string, error) {
	if hasRaceDetector() {
		return localstack.BuildWithRace(context.Background())
	}
	return localstack.Build(context.Background())
})

// LocalStack starts the Lambda stack with nothing in front of it. The test fails if a function
// makes a call that its role does not allow, even if the function ignores the refusal.
func LocalStack(t testing.TB, options localstack.Options) *localstack.Stack {
	t.Helper()
	if options.Functions == "" {
		options.Functions = built(t, buildFunctions)
	}
	log := &Log{}
	if options.Output == nil {
		options.Output = log
	}
	stack, err := localstack.Start(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() {
		stack.Stop()
		for _, denial := range stack.Denied() {
			t.Errorf("template.yaml: %s", denial)
		}
		log.failOnRace(t, "a function")
		log.showIfFailed(t, "the stack")
	})
	return stack
}

// Stack is the Lambda stack behind a relay.
type Stack struct {
	*localstack.Stack
	t       testing.TB
	front   *Relay
	options localstack.Options
}

// StartStack starts the stack with the template's own defaults, as StartServer has the binary's.
// Each flag becomes the parameter of the same name: --rate-limit=0 sets RateLimit.
func StartStack(t testing.TB, flags ...string) *Stack {
	t.Helper()
	s := &Stack{t: t, front: StartRelay(t)}
	options := localstack.Options{Parameters: map[string]string{"Registration": "auto", "RateLimit": "20", "PublicUrl": s.URL()}, Instances: 4}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		options.Parameters[ParameterOf(name)] = value
	}
	if options.Parameters["RateLimit"] == "1" {
		options.Instances = 1 // each instance counts for itself, and a test of the limit wants one count
	}
	s.options, s.Stack = options, LocalStack(t, options)
	s.front.PointAt(wire.HostPort(s.Stack.URL()))
	return s
}

// PutBack implements Deployment. The stack that it starts has a new table and bucket.
func (s *Stack) PutBack(backup string) {
	s.t.Helper()
	s.front.PointAt("")
	s.front.Cut()
	s.Stop()
	s.Stack = LocalStack(s.t, s.options)
	s.Admin().Says("Imported", "import", backup)
	s.front.PointAt(wire.HostPort(s.Stack.URL()))
}

// ParameterOf returns the template's name for a flag of `shinedm serve`.
func ParameterOf(flag string) (name string) {
	for word := range strings.SplitSeq(strings.TrimPrefix(flag, "--"), "-") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

// URL implements Deployment.
func (s *Stack) URL() string { return s.front.URL() }

// Front implements Deployment.
func (s *Stack) Front() *Relay { return s.front }

// OpenStore implements Deployment.
func (s *Stack) OpenStore() store.Store {
	table, err := dynamo.Open(Soon(s.t), dynamodb.NewFromConfig(s.Config()), s.Resources().Name("Table"))
	Must(s.t, err)
	return table
}

// Admin implements Deployment.
func (s *Stack) Admin() Command { return Admin(s.t, s.AdminEnv()...) }
