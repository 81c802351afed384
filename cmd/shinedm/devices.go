package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

type devicesCmd struct {
	Revoke string `placeholder:"ID" help:"Sign this device out. The start of its id is enough."`
	home
}

func (*devicesCmd) Help() string {
	return `A device that is signed out receives nothing more. It keeps the account's key, so whoever has it can still send, and sign in again. If it was lost or stolen, run "shinedm account replace-key" instead.

Examples:

	shinedm devices
	shinedm devices --revoke ID`
}

type deviceJSON struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	LastLogin time.Time `json:"lastLogin"`
	Current   bool      `json:"current"`
}

func (d *devicesCmd) Run(ctx context.Context) error {
	return d.use(ctx, func(c *client.Client) error {
		devices, err := c.Devices(ctx)
		if err != nil {
			return err
		}
		if d.Revoke != "" {
			return d.revoke(ctx, c, devices)
		}
		for _, device := range devices {
			mark := ""
			if device.Current {
				mark = "(this device) "
			}
			line := fmt.Sprintf("%s  %s  %s%s", oneLine(device.ID), localTime(device.LastLogin), mark, oneLine(device.Name))
			if err := d.print(deviceJSON{device.ID, device.Name, device.LastLogin.UTC(), device.Current}, line); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *devicesCmd) revoke(ctx context.Context, c *client.Client, devices []client.Device) error {
	var ids []string
	for _, device := range devices {
		if strings.HasPrefix(device.ID, d.Revoke) {
			ids = append(ids, device.ID)
		}
	}
	switch {
	case len(ids) == 0:
		return failWith(exitNotFound, `there is no device %s; "shinedm devices" lists them`, d.Revoke)
	case len(ids) > 1:
		return failWith(exitUsage, "%d devices start with %s; give more of the id", len(ids), d.Revoke)
	}
	err := c.Revoke(ctx, ids[0])
	if err == nil || errors.Is(err, client.ErrUnfinished) {
		defer d.note("It still has the account's key. If it was lost or stolen, run: shinedm account replace-key")
	}
	if err != nil {
		return err
	}
	return d.print(map[string]string{"revoked": ids[0]}, "Signed out "+oneLine(ids[0])+".")
}
