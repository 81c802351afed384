package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// This file keeps the operator's commands from contradicting the server's directory.
// Only the server has the directory's settings, so they ask it.

const askTimeout = 10 * time.Second

// AddUser adds a user to this server alone, unless the login is taken here or in the server's directory.
// hasDirectory says that the directory's other servers will not know the user.
func (d Data) AddUser(ctx context.Context, user store.User) (hasDirectory bool, err error) {
	var found wire.FoundUser
	hasDirectory, err = d.askIfDirectory(ctx, wire.OpRefreshUser, wire.Login{Login: user.Login}, &found)
	if err != nil {
		return false, fmt.Errorf("the server must be running, to say whether its directory has %s: %w", user.Login, err)
	}
	if !found.Exists {
		err = d.Store.AddUser(ctx, user)
	}
	if found.Exists || errors.Is(err, store.ErrConflict) {
		return false, fmt.Errorf("the login %s is taken", user.Login)
	}
	return hasDirectory, err
}

// checkTakesInvites refuses only if the server says that an invitation would not work.
func (d Data) checkTakesInvites(ctx context.Context) error {
	var info wire.ServerInfo
	_, _ = d.askIfDirectory(ctx, wire.OpGetServerInfo, wire.Empty{}, &info) // A server that is down says nothing.
	if info.Directory == "" || info.SolanaPayer != "" {
		return nil
	}
	if info.Directory == wire.DirectorySolana {
		return errors.New("this server only reads its users from Solana, so an invitation would not work; " +
			"give it --solana-payer (SolanaPayer on AWS), or have people register with --wallet")
	}
	return fmt.Errorf("this server takes its users from %.120q, so make the invitation there", info.Directory)
}

// askIfDirectory makes a request of the server, if that has a directory.
func (d Data) askIfDirectory(ctx context.Context, op string, payload, reply any) (hasDirectory bool, err error) {
	rows, err := d.Store.Rows(ctx, store.DirectoryRow)
	if err != nil || !rows[0].Exists() {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := wsclient.Dial(ctx, rows[0].Value, wsclient.Options{MaxFrameSize: wire.MaxFrameSize})
	if err != nil {
		return true, err
	}
	defer conn.Close()
	return true, conn.Call(ctx, op, payload, reply)
}
