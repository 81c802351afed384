package client

import (
	"context"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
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

// Login checks the account against its server and signs this device in, even if it was signed out. Other methods
// sign in by themselves, but never after ErrRevoked. If Account.Server is one of the user's
// access servers at a new address, Login puts that address in the account's list.
func (c *Client) Login(ctx context.Context) error { return c.loop.Login(ctx) }

// Logout closes this device's sessions. It leaves the history in the Store, and the next call that needs
// a session makes a new one. If a server cannot be told, the device stays on its list, and the error names it.
func (c *Client) Logout(ctx context.Context) error { return c.loop.Logout(ctx) }

// Devices returns the user's devices, the last to log in first.
func (c *Client) Devices(ctx context.Context) ([]Device, error) {
	var devices []Device
	err := c.link.Reach(ctx, link.Route{Login: true}, func(cn *link.Conn) error {
		var reply wire.Sessions
		if err := cn.Call(ctx, wire.OpListSessions, wire.Empty{}, &reply); err != nil {
			return err
		}
		for _, s := range reply.Sessions {
			devices = append(devices, Device{
				ID: s.SessionID, Name: s.ClientInfoFromClient,
				LastLogin: self.TimeOf(uint64(s.LastAuthenticatedAtMs)), Current: s.SessionID == cn.Session.ID,
			})
		}
		return nil
	})
	slices.SortStableFunc(devices, func(a, b Device) int { return b.LastLogin.Compare(a.LastLogin) })
	return devices, err
}

// Revoke signs a device out, also on a server that is later put back from a backup.
// ErrUnfinished says that only the server in use knows so far; any Sync or Listen tells the rest.
// It cannot take the account's key away from that device: ReplaceKey does that.
func (c *Client) Revoke(ctx context.Context, deviceID string) error {
	missing := link.Errorf(ErrNotFound, "there is no device %.80q", deviceID)
	if deviceID == "" {
		return missing // To a server, no id means this device.
	}
	err := c.loop.Revoke(ctx, deviceID)
	if link.Code(err) == wire.CodeSessionNotFound {
		return missing
	}
	return err
}
