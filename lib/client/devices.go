package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Device is one session of the user. Each server keeps its own list.
type Device struct {
	ID string
	// Name is the device's own word for itself.
	Name      string
	LastLogin time.Time
	// Current says that it is this device.
	Current bool
}

// Devices returns the user's devices, the last to log in first.
func (c *Client) Devices(ctx context.Context) ([]Device, error) {
	var devices []Device
	err := c.withSession(ctx, func(cn *conn, mine session) error {
		var reply wire.Sessions
		if err := cn.call(ctx, wire.OpListSessions, wire.Empty{}, &reply); err != nil {
			return err
		}
		for _, s := range reply.Sessions {
			devices = append(devices, Device{
				ID: s.SessionID, Name: s.ClientInfoFromClient,
				LastLogin: timeOf(uint64(s.LastAuthenticatedAtMs)), Current: s.SessionID == mine.ID,
			})
		}
		return nil
	})
	slices.SortStableFunc(devices, func(a, b Device) int { return b.LastLogin.Compare(a.LastLogin) })
	return devices, err
}

// Revoke signs a device out. It cannot take the account's key away from it: ReplaceKey does that.
func (c *Client) Revoke(ctx context.Context, deviceID string) error {
	missing := notFound(fmt.Sprintf("there is no device %.80q", deviceID))
	if deviceID == "" {
		return missing // To a server, no id means this device.
	}
	err := c.withSession(ctx, func(cn *conn, _ session) error {
		return cn.call(ctx, wire.OpCloseActiveSession, wire.SessionRef{SessionID: deviceID}, nil)
	})
	if refusedWith(err, wire.CodeSessionNotFound) {
		return missing
	}
	return err
}

// Logout closes this device's sessions. It leaves the history in the Store, and the next call that needs
// a session makes a new one. If a server cannot be told, the device stays on its list, and the error names it.
func (c *Client) Logout(ctx context.Context) error {
	sessions := map[string]session{}
	err := c.update(ctx, func(l *ledger) {
		for _, server := range l.under(inSessions, "") {
			var s session
			l.get(inSessions+server, &s)
			l.delete(inSessions + server)
			sessions[server] = s
		}
	})
	for server, s := range sessions {
		err = errors.Join(err, c.closeSession(ctx, server, s))
	}
	return err
}

func (c *Client) closeSession(ctx context.Context, server string, s session) error {
	cn, err := c.dial(ctx, server, nil)
	if err != nil {
		return err
	}
	defer cn.close()
	if _, err = c.resumeSession(ctx, login{cn: cn, session: s}); err == nil {
		err = cn.call(ctx, wire.OpCloseActiveSession, wire.Empty{}, nil)
	}
	if err != nil && !refusedWith(err, wire.CodeSessionNotFound) {
		return fmt.Errorf("closing the session at %s: %w", server, err)
	}
	return nil
}
