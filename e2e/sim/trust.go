package sim

import "github.com/shine-dm/shinedm/lib/client"

// recoveryText returns the account as a new device of u's gets it.
func (w *world) recoveryText(u *user) client.Account { return u.account }

// attend answers the questions that the device has for its user.
func (d *device) attend() error { return nil }

func keyWasReplaced(err error) error { return err }

func withheld(error) bool { return false }
