package client

import (
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/wire"
)

// ErrTooOld says that a server lacks a part of the protocol which the call needs.
var ErrTooOld = errors.New("the server is too old")

// needs returns an ErrTooOld unless the server offers feature. task completes "too old to".
func (cn *conn) needs(feature wire.Feature, task string) error {
	if cn.info.Offers(feature) {
		return nil
	}
	return fmt.Errorf("%w to %s (%s)", ErrTooOld, task, cn.server)
}
