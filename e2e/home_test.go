package e2e

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/stacktest"
)

// home is a running server of either kind.
type home interface {
	// URL is its public one.
	URL() string
	// openStore looks into its data while it runs.
	openStore() store.Store
	// traffic is a count that grows whenever it is sent a request.
	traffic() int64
}

// setting is one option, as each home spells it.
type setting struct{ flag, parameter, value string }

var (
	privatePeers = setting{"allow-private-peers", "AllowPrivatePeers", "true"}
	ownUsersOnly = setting{"serve", "Serve", "own-users"}
	noLimits     = rateLimit(0)
)

func rateLimit(n int) setting         { return setting{"rate-limit", "RateLimit", strconv.Itoa(n)} }
func registration(how string) setting { return setting{"registration", "Registration", how} }
func directory(url string) setting    { return setting{"directory", "Directory", url} }

// federated returns the settings of a server that has its users from node, and peers on loopback.
func federated(node *solanatest.Node, more ...setting) []setting {
	return append([]setting{{"solana-rpc", "SolanaRpc", node.URL}, {"solana-program", "SolanaProgram", node.Program}, privatePeers, noLimits}, more...)
}

type starter func(*testing.T, ...setting) home

func onBothHomes(t *testing.T, test func(*testing.T, starter)) {
	t.Parallel()
	t.Run("binary", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T, settings ...setting) home { return startServer(t, settings...) })
	})
	t.Run("lambda", func(t *testing.T) {
		t.Parallel()
		test(t, startStack)
	})
}

type stack struct {
	*localstack.Stack
	t        *testing.T
	requests atomic.Int64
}

// startStack starts the Lambda stack with the template's own defaults, as startServer has the binary's.
func startStack(t *testing.T, settings ...setting) home {
	s := &stack{t: t}
	options := localstack.Options{Parameters: map[string]string{"Registration": "auto", "RateLimit": "20"}, Instances: 4}
	for _, one := range settings {
		options.Parameters[one.parameter] = one.value
	}
	if options.Parameters["RateLimit"] == "1" {
		options.Instances = 1 // each instance has buckets of its own, and a test of them wants one
	}
	options.OnInvocation = func(i lambda.Invocation) {
		if i.Function == "WsFunction" || i.Function == "RpcFunction" {
			s.requests.Add(1)
		}
	}
	s.Stack = stacktest.Start(t, options)
	return s
}

func (s *stack) traffic() int64 { return s.requests.Load() }

func (s *stack) openStore() store.Store {
	table, err := dynamo.Open(soon(s.t), dynamodb.NewFromConfig(s.Config()), s.Resources().Name("Table"))
	must(s.t, err)
	return table
}
