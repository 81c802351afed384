package store

import (
	"context"
	"fmt"
)

// HostList has a row for each foreign host, which counts the records of its users that are kept here.
const HostList = "hosts"

// AddressHostRow holds the address host, from the first block that names its users by address.
var AddressHostRow = ServerRow("addressHost")

// DirectoryRow holds the public URL of a server that has a directory. The operator's commands do not have the
// server's settings, so they ask it there.
var DirectoryRow = ServerRow("hasDirectory")

// HostRows is the part of Rows that keeps the address host.
type HostRows interface {
	Rows(ctx context.Context, keys ...RowKey) ([]Row, error)
	PutRow(ctx context.Context, row Row) (old Row, err error)
}

// StoredHost returns the address host under which the store's keys were made, or "" if none depends on one.
func StoredHost(ctx context.Context, from HostRows) (string, error) {
	rows, err := from.Rows(ctx, AddressHostRow)
	if err != nil {
		return "", fmt.Errorf("reading the address host: %w", err)
	}
	return rows[0].Value, nil
}

// CheckHost returns an error if the store's keys were made under another address host.
// Under a new one, stored tombstones would no longer stop the messages that they name.
func CheckHost(ctx context.Context, from HostRows, host string) (stored bool, err error) {
	old, err := StoredHost(ctx, from)
	if err == nil && old != "" && old != host {
		err = fmt.Errorf("the stored messages name this server's users as login@%s, and the address host is now %q; "+
			"it cannot change, so set it with --address-host %s (AddressHost on AWS)", old, host, old)
	}
	return old != "", err
}

// PinHost is CheckHost that also stores the host.
func PinHost(ctx context.Context, in HostRows, host string) error {
	stored, err := CheckHost(ctx, in, host)
	if err == nil && !stored {
		_, err = in.PutRow(ctx, Row{RowKey: AddressHostRow, Value: host})
	}
	return err
}
