package dynamo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// connectionLifetime is a little over the two hours that API Gateway allows. It
// ends the rows of a connection whose $disconnect never came.
const connectionLifetime = 2*time.Hour + 5*time.Minute

// Connections is a store.Connections. A connection has a row under its id, and another
// under its user once it has logged in.
type Connections struct {
	store *Store
	now   func() time.Time
}

var _ store.Connections = (*Connections)(nil)

// Connections returns the connections in s's table, which expire by the given clock.
func (s *Store) Connections(now func() time.Time) *Connections {
	return &Connections{store: s, now: now}
}

func connectionKey(id string) item { return keyOf("conn#"+id, only) }

func listenerPartition(login string) string { return "online#" + login }

func listenerKey(login, id string) item { return keyOf(listenerPartition(login), id) }

func (c *Connections) expired(row item) bool { return row.number("expires") <= c.now().Unix() }

// Add records a connection that has just opened.
func (c *Connections) Add(ctx context.Context, id, address, agent string) error {
	row := connectionKey(id).with(item{"address": text(address), "agent": text(agent), "expires": expiry(c.now().Add(connectionLifetime))})
	return c.store.apply(ctx, c.store.put(row, always))
}

func parseConn(row item) (store.Conn, error) {
	conn := store.Conn{Address: row.text("address"), Agent: row.text("agent")}
	err := cmp.Or(row.decode("challenge", &conn.Challenge), row.decode("session", &conn.Session), row.decode("catchUp", &conn.CatchUp))
	return conn, err
}

func (c *Connections) read(ctx context.Context, id string) (store.Conn, item, error) {
	row, err := c.store.get(ctx, connectionKey(id))
	if err != nil {
		return store.Conn{}, nil, err
	}
	if c.expired(row) {
		return store.Conn{}, nil, store.ErrGone
	}
	conn, err := parseConn(row)
	return conn, row, err
}

// Conn implements store.Connections.
func (c *Connections) Conn(ctx context.Context, id string) (store.Conn, error) {
	conn, _, err := c.read(ctx, id)
	return conn, err
}

// SetChallenge implements store.Connections.
func (c *Connections) SetChallenge(ctx context.Context, id string, challenge store.Challenge) error {
	return onConflict(c.store.apply(ctx, c.store.update(connectionKey(id), expression{
		condition: "#expires > :now",
		update:    "SET #challenge = :challenge",
		values:    item{":now": expiry(c.now()), ":challenge": document(challenge)},
	})), store.ErrGone)
}

// LogIn implements store.Connections.
func (c *Connections) LogIn(ctx context.Context, id, nonce string, session store.SessionID, catchUp store.CatchUp) error {
	conn, row, err := c.read(ctx, id)
	if err != nil {
		return err
	}
	if nonce == "" || conn.Challenge.Nonce != nonce {
		return store.ErrConflict
	}
	// Every login spends the challenge, so while that is there the session that was read still holds.
	actions := []action{
		c.store.update(connectionKey(id), expression{
			condition: "#challenge = :challenge",
			update:    "SET #session = :session, #catchUp = :catchUp REMOVE #challenge",
			values:    item{":challenge": row["challenge"], ":session": document(session), ":catchUp": document(catchUp)},
		}),
		c.store.put(listenerKey(session.Login, id).with(item{"session": document(session), "expires": row["expires"]}), always),
	}
	if earlier := conn.Session.Login; earlier != "" && earlier != session.Login {
		actions = append(actions, c.store.remove(listenerKey(earlier, id), always))
	}
	err = c.store.write(ctx, actions...)
	if errors.Is(err, store.ErrConflict) {
		_, gone := c.Conn(ctx, id)
		return cmp.Or(gone, err)
	}
	return err
}

// SwapCatchUp implements store.Connections.
func (c *Connections) SwapCatchUp(ctx context.Context, id string, session store.SessionID, old, next store.CatchUp) error {
	err := c.store.apply(ctx, c.store.update(connectionKey(id), expression{
		condition: "#session = :session AND (#catchUp = :old OR #catchUp = :next)",
		update:    "SET #catchUp = :next",
		values:    item{":session": document(session), ":old": document(old), ":next": document(next)},
	}))
	if errors.Is(err, store.ErrConflict) {
		_, gone := c.Conn(ctx, id)
		return cmp.Or(gone, err)
	}
	return err
}

// Listeners implements store.Connections.
func (c *Connections) Listeners(ctx context.Context, logins ...string) ([]store.Listener, error) {
	found := make([][]store.Listener, len(logins))
	err := inParallel(ctx, logins, func(ctx context.Context, i int, login string) error {
		rows, err := query(ctx, c.store, whole(listenerPartition(login)), unlimited, func(row item) (item, error) { return row, nil })
		for _, row := range slices.DeleteFunc(rows, c.expired) {
			listener := store.Listener{ConnID: row.text("sk")}
			err = cmp.Or(err, row.decode("session", &listener.Session))
			found[i] = append(found[i], listener)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// Remove implements store.Connections.
func (c *Connections) Remove(ctx context.Context, id string) error {
	return retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		row, err := c.store.get(ctx, connectionKey(id))
		if row == nil {
			return true, err
		}
		switch conn, parseErr := parseConn(row); {
		case parseErr != nil:
			return false, parseErr
		case row["session"] == nil:
			err = c.store.apply(ctx, c.store.remove(connectionKey(id), expression{condition: "attribute_not_exists(#session)"}))
		default:
			same := expression{condition: "#session = :session", values: item{":session": row["session"]}}
			err = c.store.write(ctx, c.store.remove(connectionKey(id), same), c.store.remove(listenerKey(conn.Session.Login, id), always))
		}
		return err == nil, onConflict(err, nil) // it logged in meanwhile: look again
	})
}
