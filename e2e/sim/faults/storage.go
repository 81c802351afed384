package faults

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// step comes before every call that leaves the process. Other tasks run meanwhile, and this
// one may die. A dead task is not unwound: it runs on, but nothing that it does has any effect.
func (s *server) step(name string) error {
	t := s.current
	switch {
	case t.killed:
	case name == "Commit" && s.chance(s.weather.slowCommit):
		s.sleep(s.upTo(longestStep))
	default:
		s.sleep(s.latency())
	}
	switch {
	case t.killed:
	case s.ending || t.deadline != 0 && s.elapsed > t.deadline:
		t.killed = true
	case s.chance(s.weather.crash):
		s.crash()
	case s.lambda && s.chance(s.weather.kill):
		s.note("functions killed", s.name)
		t.killed = true
	}
	if t.killed {
		return errKilled
	}
	s.note("steps", s.name, t.started.serial, name)
	return nil
}

// read is a step that may fail.
func read[T any](s *server, name string, call func() (T, error)) (none T, err error) {
	if err := s.step(name); err != nil {
		return none, err
	}
	if s.chance(s.weather.failure) {
		s.note("reads failed")
		return none, errInjected
	}
	return call()
}

// write is a step that may fail before it takes effect, or after, or that takes
// effect only after its caller has given up, as a request that timed out can.
func write[T any](s *server, name string, call func() (T, error)) (none T, err error) {
	if err := s.step(name); err != nil {
		return none, err
	}
	if !s.chance(s.weather.failure) {
		return call()
	}
	switch kind := s.random.IntN(3); {
	case kind == 0:
		s.note("writes failed, not written")
	case kind == 1 || !s.lambda:
		s.note("writes failed, but written")
		_, _ = call()
	default:
		s.note("writes failed, but written later")
		skipped := s.skipped
		s.after(s.upTo(lateBy), func() {
			if s.skipped == skipped {
				_, _ = call()
			}
		})
	}
	return none, errInjected
}

// update is write for a call with no result.
func update(s *server, name string, call func() error) error {
	_, err := write(s, name, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// faultyStore makes a step of each call that the simulated code uses. Any other call panics.
type faultyStore struct {
	store.Store
	s *server
}

func (f faultyStore) User(ctx context.Context, login string) (store.User, error) {
	return read(f.s, "User", func() (store.User, error) { return f.s.store.User(ctx, login) })
}

func (f faultyStore) AddUser(_ context.Context, u store.User) error {
	return update(f.s, "AddUser", func() error { return f.s.store.AddUser(background, u) })
}

func (f faultyStore) PutUser(_ context.Context, u store.User) error {
	return update(f.s, "PutUser", func() error { return f.s.store.PutUser(background, u) })
}

func (f faultyStore) ChangeUser(_ context.Context, login string, change func(*store.User) ([]store.Job, error)) error {
	return update(f.s, "ChangeUser", func() error { return f.s.store.ChangeUser(background, login, change) })
}

func (f faultyStore) AddInvitedUser(_ context.Context, u store.User, invite store.RowKey) error {
	return update(f.s, "AddInvitedUser", func() error { return f.s.store.AddInvitedUser(background, u, invite) })
}

func (f faultyStore) Rows(ctx context.Context, keys ...store.RowKey) ([]store.Row, error) {
	return read(f.s, "Rows", func() ([]store.Row, error) { return f.s.store.Rows(ctx, keys...) })
}

func (f faultyStore) ListRows(ctx context.Context, list, after string, limit int) ([]store.Row, error) {
	return read(f.s, "ListRows", func() ([]store.Row, error) { return f.s.store.ListRows(ctx, list, after, limit) })
}

func (f faultyStore) PutRow(_ context.Context, row store.Row) (store.Row, error) {
	return write(f.s, "PutRow", func() (store.Row, error) { return f.s.store.PutRow(background, row) })
}

func (f faultyStore) RemoveRow(_ context.Context, key store.RowKey) (store.Row, error) {
	return write(f.s, "RemoveRow", func() (store.Row, error) { return f.s.store.RemoveRow(background, key) })
}

func (f faultyStore) Add(_ context.Context, delta store.Row) (int64, error) {
	return write(f.s, "Add", func() (int64, error) { return f.s.store.Add(background, delta) })
}

func (f faultyStore) EraseCopies(_ context.Context, keys []store.Key, plan store.ErasurePlan) error {
	return update(f.s, "EraseCopies", func() error { return f.s.store.EraseCopies(background, keys, plan) })
}

func (f faultyStore) Session(ctx context.Context, id store.SessionID) (store.Session, error) {
	return read(f.s, "Session", func() (store.Session, error) { return f.s.store.Session(ctx, id) })
}

func (f faultyStore) Sessions(ctx context.Context, login string) ([]store.Session, error) {
	return read(f.s, "Sessions", func() ([]store.Session, error) { return f.s.store.Sessions(ctx, login) })
}

func (f faultyStore) AddSession(ctx context.Context, session store.Session) error {
	return update(f.s, "AddSession", func() error { return f.s.store.AddSession(ctx, session) })
}

func (f faultyStore) UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error {
	return update(f.s, "UpdateSession", func() error { return f.s.store.UpdateSession(ctx, id, change) })
}

func (f faultyStore) DeleteSession(ctx context.Context, id store.SessionID) error {
	return update(f.s, "DeleteSession", func() error { return f.s.store.DeleteSession(ctx, id) })
}

func (f faultyStore) Subscribers(ctx context.Context, login string) ([]store.SessionID, error) {
	return read(f.s, "Subscribers", func() ([]store.SessionID, error) { return f.s.store.Subscribers(ctx, login) })
}

func (f faultyStore) Commit(ctx context.Context, sub store.Submission) (store.Change, error) {
	return write(f.s, "Commit", func() (store.Change, error) {
		change, err := f.s.store.Commit(ctx, sub)
		if err == nil {
			f.s.judged(sub.Blocks[0], change.Outcome)
		}
		return change, err
	})
}

func (f faultyStore) Records(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	return read(f.s, "Records", func() ([]store.Record, error) { return f.s.store.Records(ctx, keys) })
}

// Erase takes one record at a time, so that a short erasure can be cut off like a long one.
func (f faultyStore) Erase(ctx context.Context, boundary store.Key, _ int) (bool, error) {
	return write(f.s, "Erase", func() (bool, error) { return f.s.store.Erase(ctx, boundary, 1) })
}

func (f faultyStore) Mailbox(ctx context.Context, id store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	return read(f.s, "Mailbox", func() ([]store.Entry, error) { return f.s.store.Mailbox(ctx, id, span, limit) })
}

// Backlog takes two steps, as on DynamoDB, so that others can come between them.
func (f faultyStore) Backlog(ctx context.Context, id store.SessionID, page store.Page) ([]store.Delivery, bool, error) {
	entries, err := memory.PageEntries(ctx, f, id, page)
	if err != nil {
		return nil, false, err
	}
	return store.ReadBacklog(ctx, f, id.Login, page, entries)
}

func (f faultyStore) AddClosedSession(ctx context.Context, login string, closed store.ClosedSession) error {
	return update(f.s, "AddClosedSession", func() error { return f.s.store.AddClosedSession(ctx, login, closed) })
}

func (f faultyStore) ClosedSessions(ctx context.Context, login string) ([]store.ClosedSession, error) {
	return read(f.s, "ClosedSessions", func() ([]store.ClosedSession, error) { return f.s.store.ClosedSessions(ctx, login) })
}

func (f faultyStore) Ack(ctx context.Context, id store.SessionID, stamps []store.Stamp) error {
	return update(f.s, "Ack", func() error { return f.s.store.Ack(ctx, id, stamps) })
}

func (f faultyStore) ArrivalLag() time.Duration { return f.s.store.ArrivalLag() }

func (f faultyStore) File(ctx context.Context, hash envelope.Hash) (store.File, error) {
	return read(f.s, "File", func() (store.File, error) { return f.s.store.File(ctx, hash) })
}

func (f faultyStore) SwapFile(_ context.Context, file store.File) error {
	return update(f.s, "SwapFile", func() error { return f.s.store.SwapFile(background, file) })
}

func (f faultyStore) Lanes(ctx context.Context) ([]store.Lane, error) {
	return read(f.s, "Lanes", func() ([]store.Lane, error) { return f.s.store.Lanes(ctx) })
}

func (f faultyStore) Jobs(ctx context.Context, lane store.Lane, after store.Job, limit int) ([]store.Job, error) {
	return read(f.s, "Jobs", func() ([]store.Job, error) { return f.s.store.Jobs(ctx, lane, after, limit) })
}

func (f faultyStore) WaitingForwards(ctx context.Context, login string) ([]store.Job, error) {
	return read(f.s, "WaitingForwards", func() ([]store.Job, error) { return f.s.store.WaitingForwards(ctx, login) })
}

func (f faultyStore) Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (bool, error) {
	return write(f.s, "Enqueue", func() (bool, error) {
		added, err := f.s.store.Enqueue(ctx, throttle, now, jobs)
		if added {
			f.s.note("repairs")
		}
		return added, err
	})
}

func (f faultyStore) Finish(ctx context.Context, jobs []store.Job) error {
	return update(f.s, "Finish", func() error { return f.s.store.Finish(ctx, jobs) })
}

func (f faultyStore) Reschedule(ctx context.Context, old, next store.Job) error {
	if next.DueMs == store.Parked {
		f.s.note("jobs parked")
	}
	return update(f.s, "Reschedule", func() error { return f.s.store.Reschedule(ctx, old, next) })
}

func (f faultyStore) Backoff(ctx context.Context, lane store.Lane) (store.Backoff, error) {
	return read(f.s, "Backoff", func() (store.Backoff, error) { return f.s.store.Backoff(ctx, lane) })
}

func (f faultyStore) SetBackoff(ctx context.Context, lane store.Lane, b store.Backoff) error {
	return update(f.s, "SetBackoff", func() error { return f.s.store.SetBackoff(ctx, lane, b) })
}

// faultyConnections is the table of connections, which on Lambda is storage like any other.
type faultyConnections struct{ s *server }

func (f faultyConnections) Conn(ctx context.Context, id string) (store.Conn, error) {
	return read(f.s, "Conn", func() (store.Conn, error) { return f.s.table.Conn(ctx, id) })
}

func (f faultyConnections) SetChallenge(ctx context.Context, id string, c store.Challenge) error {
	return update(f.s, "SetChallenge", func() error { return f.s.table.SetChallenge(ctx, id, c) })
}

func (f faultyConnections) LogIn(ctx context.Context, id, nonce string, session store.SessionID, c store.CatchUp) error {
	return update(f.s, "LogIn", func() error { return f.s.table.LogIn(ctx, id, nonce, session, c) })
}

func (f faultyConnections) SwapCatchUp(ctx context.Context, id string, session store.SessionID, old, next store.CatchUp) error {
	return update(f.s, "SwapCatchUp", func() error { return f.s.table.SwapCatchUp(ctx, id, session, old, next) })
}

func (f faultyConnections) Listeners(ctx context.Context, logins ...string) ([]store.Listener, error) {
	return read(f.s, "Listeners", func() ([]store.Listener, error) { return f.s.table.Listeners(ctx, logins...) })
}

func (f faultyConnections) Remove(ctx context.Context, id string) error {
	return update(f.s, "Remove", func() error { return f.s.table.Remove(ctx, id) })
}
