package fieldtest

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// bill is how often DynamoDB was called, and how many items those calls read or wrote.
type bill struct{ calls, items int64 }

type meter struct{ calls, items atomic.Int64 }

// install counts every call of a DynamoDB client.
func (m *meter) install(stack *middleware.Stack) error {
	count := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		middleware.InitializeOutput, middleware.Metadata, error,
	) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		m.calls.Add(1)
		m.items.Add(int64(itemsOf(in.Parameters, out.Result)))
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("count", count), middleware.After)
}

func itemsOf(request, reply any) (items int) {
	switch reply := reply.(type) {
	case *dynamodb.QueryOutput:
		return int(reply.ScannedCount)
	case *dynamodb.ScanOutput:
		return int(reply.ScannedCount)
	}
	switch request := request.(type) {
	case *dynamodb.TransactWriteItemsInput:
		return len(request.TransactItems)
	case *dynamodb.BatchGetItemInput:
		for _, wanted := range request.RequestItems {
			items += len(wanted.Keys)
		}
		return items
	}
	return 1
}

func (m *meter) billOf(do func()) bill {
	before := bill{m.calls.Load(), m.items.Load()}
	do()
	return bill{m.calls.Load() - before.calls, m.items.Load() - before.items}
}

// crowd gives a server so many other users, each with a waiting forward in a lane of ten, and alice as long a history.
func (s *server) crowd(size int) {
	ctx, past := s.t.Context(), s.now().Add(-time.Hour)
	rig.Load(s.t, size, 32, func(i int) error {
		return s.store.PutUser(ctx, store.User{Login: fmt.Sprint("user", i), ClientKey: s.bob.Key.Public()})
	})
	s.load(func(into store.Messages) {
		rig.Load(s.t, 2*size, 32, func(i int) error {
			m, route := s.message("an earlier message"), store.Route{}
			if i < size {
				m.From.Login, route.To = fmt.Sprint("user", i), []string{fmt.Sprintf("wss://down%d.example/ws", i/10)}
			}
			record, err := store.ParseRecord(m.Incoming(), m.Outgoing(), nil, 0, 0)
			if err != nil {
				return err
			}
			sub := store.Submission{Blocks: record.Blocks(), Now: past}
			sub.Jobs = route.Forwards(sub.Key(), sub.Blocks, past)
			_, err = into.Commit(ctx, sub)
			return err
		})
	})
}

// billOfEveryOp makes each request once on a server of the given size, as alice wherever it can.
func billOfEveryOp(t *testing.T, size int) map[string]bill {
	w := newWorld(t, openDynamoDB)
	w.config.RateLimit, w.config.RegistrationOpen = core.DefaultRateLimit, false
	s, bills, invited := w.start("home"), map[string]bill{}, probe.Object{"invite": "CODE"}
	invite := store.Invite{Hash: store.InviteHash("CODE"), UsesLeft: 3, ExpiresMs: w.now().Add(day).UnixMilli()}
	_, err := s.store.PutRow(t.Context(), invite.Row())
	check(t, err)
	s.do(w.alice.Add(s.url).With(invited))
	s.do(w.bob.Add(s.url).With(invited))
	s.crowd(size)
	defer func() { equal(t, "the server's log", s.log.Take(), "") }()
	c := s.connect(probe.NewSession(w.alice))
	do := func(r probe.Request) (reply probe.Object) {
		t.Helper()
		bills[r.Op] = s.meter.billOf(func() { reply = c.do(r) })
		return reply
	}
	ask := func(op string, payload probe.Object) probe.Object {
		t.Helper()
		return do(probe.Request{Op: op, Payload: payload})
	}
	now := func() probe.Object { return probe.Object{"timeMs": s.nowMs.Load()} }

	nonce := ask(wire.OpAuthChallenge, probe.Object{"login": "alice"}).Text("authNonce")
	c.session.ID = do(c.session.Create(nonce, now()).With(probe.Object{"skipBacklog": true})).Text("sessionId")
	c = s.connect(c.session)
	ask(wire.OpGetServerInfo, probe.Object{"login": "alice", "sessionId": c.session.ID})
	do(c.session.Login(ask(wire.OpSessionChallenge, probe.Object{"sessionId": c.session.ID}).Text("nonce"), now()))
	for _, op := range []string{wire.OpPing, wire.OpListSessions, wire.OpListBlocked, wire.OpListUndelivered, wire.OpGetUsage} {
		ask(op, probe.Object{})
	}
	ask(wire.OpGetPayer, probe.Object{})
	ask(wire.OpGetUser, probe.Object{"login": "bob"})
	ask(wire.OpRefreshUser, probe.Object{"login": "bob"})
	ask(wire.OpSearchUsers, probe.Object{"prefix": "user"})
	ask(wire.OpSetBlocked, probe.Object{"login": "user1", "blocked": true})
	token := pushtest.Start(t).Subscribe().Token()
	ask(wire.OpUpsertPushToken, probe.Object{"endpoint": token.Endpoint, "p256dhKey": token.P256dhKey, "authKey": token.AuthKey})
	ask(wire.OpCheckInvite, invited)

	m := w.message("new")
	do(m.Pair())
	ask(wire.OpAckSessionDelivery, probe.Object{"messageKey": m.Key(envelope.MessageOutgoing)})
	ask(wire.OpReceiveOutcomingMessage, m.Edit("edited").Pair().Payload)
	do(w.message("alone").Alone())
	do(probe.Restore(w.message("restored").Outgoing()))
	do(m.Delete(envelope.MessageDeletedBySender))
	do(w.message("").Delete(envelope.ConversationDeletedByFrom))
	do(probe.Update{User: w.alice, Version: 1, AccessServers: []string{"wss://new.example/ws"}}.Request())
	ask(wire.OpCompleteMove, probe.Object{"identities": []string{"another store"}})

	// What ResendHistory asks for is the user's whole history, so this user's does not grow.
	carol := probe.NewUser("carol")
	c = s.connect(probe.NewSession(carol))
	do(carol.Add(s.url).With(invited))
	c = s.newDevice(carol)
	ask(wire.OpResendHistory, probe.Object{})
	ask(wire.OpCloseActiveSession, probe.Object{})
	return bills
}

func TestNoRequestCostsMoreAtTenTimesTheSize(t *testing.T) {
	rig.Slow(t)
	const size = 70
	small, large := billOfEveryOp(t, size), billOfEveryOp(t, 10*size)

	source, err := os.ReadFile("../../lib/wire/ops.go")
	check(t, err)
	for _, match := range regexp.MustCompile(`\tOp\w+ += "(\w+)"`).FindAllSubmatch(source, -1) {
		if _, measured := small[string(match[1])]; !measured {
			t.Errorf("%s is not measured", match[1])
		}
	}
	for _, op := range slices.Sorted(maps.Keys(small)) {
		t.Logf("%-24s %v, and then %v", op, small[op], large[op])
		most := small[op]
		if op == wire.OpGetUsage { // With no quota it adds up one page: 500 entries and their records.
			most = bill{calls: 10, items: 1010}
		}
		if large[op].calls > most.calls || large[op].items > most.items {
			t.Errorf("%s takes %+v at ten times the size, want at most %+v", op, large[op], most)
		}
	}
}
