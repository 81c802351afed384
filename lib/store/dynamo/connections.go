package dynamo

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// connectionLifetime is a little over the two hours that API Gateway allows. It
// ends the rows of a connection whose $disconnect never came.
const connectionLifetime = 2*time.Hour + 5*time.Minute

// Connections is a store.Connections. A connection has a row under its id, and another
// under its user once it has logged in. The two are written in turn, at half the price of a transaction.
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
	row, err := c.spendChallenge(ctx, id, nonce, session, catchUp)
	if err != nil {
		return err
	}
	var earlier store.SessionID
	if err := row.decode("earlier", &earlier); err != nil {
		return err
	}
	if earlier.Login != session.Login {
		if err := c.store.apply(ctx, c.store.remove(listenerKey(earlier.Login, id), always)); err != nil {
			return err
		}
	}
	listener := listenerKey(session.Login, id).with(item{"session": document(session), "expires": row["expires"]})
	return c.store.apply(ctx, c.store.put(listener, always))
}

// spendChallenge logs the connection's own row in, and returns it. Its "earlier" is the session
// that it had before, or the new one if it had none.
func (c *Connections) spendChallenge(
	ctx context.Context, id, nonce string, session store.SessionID, catchUp store.CatchUp,
) (item, error) {
	quoted, _ := json.Marshal(nonce) // A string cannot fail.
	mark := rand.Text()
	row, err := c.store.updated(ctx, connectionKey(id), expression{
		condition: "begins_with(#challenge, :nonce) AND #expires > :now",
		update: "SET #earlier = if_not_exists(#session, :session), #session = :session, #catchUp = :catchUp, #by = :by " +
			"REMOVE #challenge",
		values: item{
			":nonce": text(`{"nonce":` + string(quoted)), ":now": expiry(c.now()),
			":session": document(session), ":catchUp": document(catchUp), ":by": text(mark),
		},
	})
	if !errors.Is(err, store.ErrConflict) {
		return row, err
	}
	_, row, err = c.read(ctx, id)
	if err == nil && row.text("by") != mark { // A retry after a lost answer finds its own mark.
		return nil, store.ErrConflict
	}
	return row, err
}

// explain turns a write's conflict into store.ErrGone if the connection has ended.
func (c *Connections) explain(ctx context.Context, id string, err error) error {
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	_, gone := c.Conn(ctx, id)
	return cmp.Or(gone, err)
}

// SwapCatchUp implements store.Connections.
func (c *Connections) SwapCatchUp(ctx context.Context, id string, session store.SessionID, old, next store.CatchUp) error {
	err := c.store.apply(ctx, c.store.update(connectionKey(id), expression{
		condition: "#session = :session AND (#catchUp = :old OR #catchUp = :next)",
		update:    "SET #catchUp = :next",
		values:    item{":session": document(session), ":old": document(old), ":next": document(next)},
	}))
	return c.explain(ctx, id, err)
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

// Remove implements store.Connections. It leaves an expired row that names only the session, for DynamoDB to
// drop. So a second call can still find a listener that the first one missed, or that a login added late.
func (c *Connections) Remove(ctx context.Context, id string) error {
	row, err := c.store.updated(ctx, connectionKey(id), expression{
		condition: present.condition,
		update:    "SET #expires = :past REMOVE #address, #agent, #challenge, #catchUp, #by, #earlier",
		values:    item{":past": expiry(c.now().Add(-time.Hour))},
	})
	if err != nil {
		return onConflict(err, nil)
	}
	conn, err := parseConn(row)
	if err != nil || !conn.LoggedIn() {
		return err
	}
	return c.store.apply(ctx, c.store.remove(listenerKey(conn.Session.Login, id), always))
}
