package link

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/shine-dm/shinedm/lib/wire"
)

// tryServers tries each server that fits route once.
func (l *Link) tryServers(ctx context.Context, route Route, do func(*Conn) error) error {
	if route.Server != "" {
		cn, err := l.connect(ctx, route.Server, route)
		if err != nil {
			return err
		}
		defer cn.Close()
		return do(cn)
	}
	if route.Prefer != nil && route.Prefer.Err() == nil {
		if err := l.asKnownUser(ctx, route.Prefer, do); !anotherMightDo(err) {
			return err
		}
	}
	listed, holder, err := l.Keeper.Servers(ctx)
	if err != nil {
		return err
	}
	try := l.tryShared
	if route.Login {
		try = l.tryLoggedIn
	}
	allFailed, err := try(ctx, listed, route, do)
	if !allFailed || ctx.Err() != nil {
		return err
	}
	// Another device may have moved the account.
	for _, server := range Without(Distinct([]string{holder, l.Me.Server}), listed...) {
		news := l.Glance(ctx, server, func(ctx context.Context, cn *Conn) error { return l.checkAccount(ctx, cn, listed) })
		if errors.Is(news, ErrStartOver) || SignedOut(news) {
			return news
		}
	}
	return err
}

// tryLoggedIn runs do on the first of the listed servers that will have this device.
func (l *Link) tryLoggedIn(ctx context.Context, listed []string, route Route, do func(*Conn) error) (allFailed bool, failure error) {
	for _, server := range listed {
		cn, err := l.connect(ctx, server, route)
		if err == nil {
			defer cn.Close()
			return false, do(cn)
		}
		if SignedOut(err) || errors.Is(err, ErrStartOver) {
			return false, err
		}
		failure = MostHopeful(failure, err)
	}
	return true, failure
}

// connect returns a connection of its own, which the caller closes.
func (l *Link) connect(ctx context.Context, server string, route Route) (*Conn, error) {
	var greet wire.Greet
	if route.Login {
		session, _ := l.Keeper.Session(ctx, server) // The login reads it again, and reports a failure.
		greet = wire.Greet{Login: l.Me.Login, SessionID: session.ID}
	}
	cn, err := l.dial(ctx, server, route.Backlog != nil, greet)
	if err != nil || !route.Login {
		return cn, err
	}
	if err := l.signIn(ctx, cn, route); err != nil {
		cn.Close()
		return nil, err
	}
	return cn, nil
}

// tryShared begins with the server that worked last. Any server can relay a
// signed block, so the account's own is the last resort even if it is not listed.
func (l *Link) tryShared(ctx context.Context, listed []string, _ Route, do func(*Conn) error) (allFailed bool, failure error) {
	for _, server := range Distinct(l.lastUsed(listed), listed, []string{l.Me.Server}) {
		cn, err := l.sharedConn(ctx, server, listed)
		if err == nil {
			err = l.asKnownUser(ctx, cn, do)
		}
		if !anotherMightDo(err) || errors.Is(err, ErrStartOver) || ctx.Err() != nil {
			return false, err
		}
		failure = MostHopeful(failure, err)
	}
	return true, failure
}

func (l *Link) lastUsed(listed []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || l.shared.Err() != nil || !slices.Equal(l.sharedAmong, listed) {
		return nil
	}
	return []string{l.shared.Server}
}

// sharedConn returns the shared connection, which it moves to server if need be.
func (l *Link) sharedConn(ctx context.Context, server string, listed []string) (*Conn, error) {
	if cn, _, err := l.share(server, listed, nil); cn != nil || err != nil {
		return cn, err
	}
	fresh, err := l.dial(ctx, server, false, wire.Greet{})
	if err != nil {
		return nil, err
	}
	if err := l.Keeper.Met(ctx, fresh); err != nil {
		fresh.Close()
		return nil, err
	}
	cn, spare, err := l.share(server, listed, fresh)
	if spare != nil {
		spare.Close()
	}
	return cn, err
}

// share returns the shared connection if that leads to server. Otherwise it shares fresh, unless that is nil.
// The caller closes spare.
func (l *Link) share(server string, listed []string, fresh *Conn) (cn, spare *Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return nil, fresh, ErrClosed
	case l.shared != nil && l.shared.Server == server && l.shared.Err() == nil:
		l.sharedAmong = listed
		return l.shared, fresh, nil
	case fresh != nil:
		spare, l.shared, l.sharedAmong = l.shared, fresh, listed
	}
	return fresh, spare, nil
}

// asKnownUser runs do, and looks into a failure that may be about this account and not about the request.
// So a device that only sends also notices a server that has lost its key, or its whole account.
func (l *Link) asKnownUser(ctx context.Context, cn *Conn, do func(*Conn) error) error {
	err := do(cn)
	suspect := []string{wire.CodeBadSignature, wire.CodeUserDeleted, wire.CodeUserNotFound, wire.CodeNotOurUser}
	if !slices.Contains(suspect, Code(err)) && !errors.Is(err, ErrNoUser) {
		return err
	}
	listed, _, cause := l.Keeper.Servers(ctx)
	if cause == nil {
		cause = l.checkAccount(ctx, cn, listed)
	}
	switch {
	case cause == nil && Code(err) == wire.CodeBadSignature && len(l.Me.Keys) > 1:
		return do(cn) // The check may have put the key back.
	case cause == nil || Classify(cause) == Final:
		return err
	case Classify(cause) == Stopping:
		return fmt.Errorf("%w: %w", cause, err)
	}
	return cause
}

// checkAccount returns ErrStartOver if the check has changed the user's servers, which were listed.
func (l *Link) checkAccount(ctx context.Context, cn *Conn, listed []string) error {
	if err := l.Keeper.Check(ctx, cn); err != nil {
		return err
	}
	now, _, err := l.Keeper.Servers(ctx)
	if err == nil && !slices.Equal(now, listed) {
		return ErrStartOver
	}
	return err
}

// anotherMightDo reports whether another server might do what one has failed to.
func anotherMightDo(err error) bool {
	if Status(err) == 0 {
		return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrUnknownAccount)
	}
	code := Code(err)
	return Status(err) >= http.StatusInternalServerError || code == wire.CodeNotOurUser || code == wire.CodeFileNotFound
}
