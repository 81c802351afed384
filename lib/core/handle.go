package core

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// call is one request on its way through an op.
type call struct {
	Caller
	payload []byte
	// withoutEcho is the caller's connection, if its session has the submitted blocks already and wants no event.
	withoutEcho store.Conn
	// withoutReply says that only a refusal is answered. An op sets it only for a caller who has a connection.
	withoutReply bool
	// afterReply, if an op that succeeds sets it, runs once the reply is out.
	afterReply func(context.Context) error
}

type op func(*Core, context.Context, *call) (any, error)

var ops = map[string]op{
	wire.OpPing:                    (*Core).ping,
	wire.OpGetServerInfo:           withPayload((*Core).greet),
	wire.OpAddUser:                 withPayload((*Core).addUser),
	wire.OpCheckInvite:             withPayload((*Core).checkInvite),
	wire.OpGetUser:                 withPayload((*Core).getUser),
	wire.OpSearchUsers:             withPayload((*Core).searchUsers),
	wire.OpUpdateUser:              withPayload((*Core).updateUser),
	wire.OpRefreshUser:             withPayload((*Core).refreshUser),
	wire.OpGetPayer:                (*Core).getPayer,
	wire.OpAuthChallenge:           onSocket(withPayload((*Core).authChallenge)),
	wire.OpCreateAuthSession:       onSocket(withPayload((*Core).createSession)),
	wire.OpSessionChallenge:        onSocket(withPayload((*Core).sessionChallenge)),
	wire.OpSessionLogin:            onSocket(withPayload((*Core).sessionLogin)),
	wire.OpListSessions:            (*Core).listSessions,
	wire.OpCloseActiveSession:      withPayload((*Core).closeSession),
	wire.OpUpsertPushToken:         withPayload((*Core).upsertPushToken),
	wire.OpAckSessionDelivery:      withPayload((*Core).ack),
	wire.OpResendHistory:           (*Core).resendHistory,
	wire.OpRestoreHistory:          withPayload((*Core).restoreHistory),
	wire.OpSetBlocked:              withPayload((*Core).setBlocked),
	wire.OpListBlocked:             (*Core).listBlocked,
	wire.OpGetUsage:                (*Core).getUsage,
	wire.OpListUndelivered:         withPayload((*Core).listUndelivered),
	wire.OpCompleteMove:            withPayload((*Core).completeMove),
	wire.OpSendMessagePair:         submitting(pairBlocks),
	wire.OpReceiveOutcomingMessage: submitting(pairBlocks),
	wire.OpReceiveIncomingMessage:  submitting(incomingBlock),
	wire.OpDeleteMessage:           submitting(tombstoneBlock),
	wire.OpDeleteConversation:      submitting(boundaryBlock),
}

func withPayload[P any](run func(*Core, context.Context, *call, *P) (any, error)) op {
	return func(c *Core, ctx context.Context, call *call) (any, error) {
		var payload P
		if err := decodePayload(call.payload, &payload); err != nil {
			return nil, err
		}
		return run(c, ctx, call, &payload)
	}
}

// onSocket keeps an op from /rpc, where there is no connection to hold a challenge.
func onSocket(run op) op {
	return func(c *Core, ctx context.Context, call *call) (any, error) {
		if call.ConnID == "" {
			return nil, wire.Refuse(wire.CodeUnknownOp, "logging in needs the WebSocket")
		}
		return run(c, ctx, call)
	}
}

// Handle answers one request. It calls reply exactly once, except for an ack that succeeds and wants none.
// Then it does what follows, such as posting events or sending a backlog, before it returns. ctx
// should outlive the caller's connection, since other people wait for those events.
func (c *Core) Handle(ctx context.Context, from Caller, raw []byte, reply func(status int, frame []byte)) {
	started := c.deps.Now()
	req, err := parseRequest(raw)
	call := &call{Caller: from, payload: req.Payload}
	var payload any
	if err == nil {
		err = recovering(func() (err error) {
			payload, err = ops[req.Op](c, ctx, call)
			return err
		})
	}
	refusal := c.refusal(req.knownOp(), err)
	status, frame := encodeReply(req, payload, refusal)
	if refusal != nil || !call.withoutReply {
		reply(status, frame)
	}
	if c.deps.Observe != nil {
		code := ""
		if refusal != nil {
			code = refusal.Code
		}
		c.deps.Observe(req.knownOp(), status, code, c.deps.Now().Sub(started))
	}
	if refusal == nil && call.afterReply != nil {
		if err := recovering(func() error { return call.afterReply(ctx) }); err != nil {
			c.deps.Log.Warn("work after a reply failed", "op", req.Op, "error", err)
		}
	}
}

// doing says in an error what was being done. It returns nil for nil, and a refusal stays a refusal.
func doing(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// together runs reads that do not depend on each other, at once if the deployment can.
func (c *Core) together(reads ...func() error) error {
	if c.deps.Together != nil {
		return c.deps.Together(reads...)
	}
	for _, read := range reads {
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

// overlap runs tasks that do not depend on each other, at once if the deployment can.
func (c *Core) overlap(tasks []func()) {
	if c.deps.Overlap != nil {
		c.deps.Overlap(tasks)
		return
	}
	for _, task := range tasks {
		task()
	}
}

// refusal turns an op's error into what the client may see.
func (c *Core) refusal(op string, err error) *wire.Error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal
	}
	if !errors.Is(err, store.ErrGone) {
		c.deps.Log.Error("request failed", "op", op, "error", err)
	}
	return wire.Refuse(wire.CodeInternalError, "the server could not finish the request; try again")
}

// recovering turns a panic into an error, so that a bug in one request does not end every connection.
func recovering(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return run()
}
