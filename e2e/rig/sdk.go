package rig

import (
	"testing"

	"github.com/shine-dm/shinedm/lib/client"
)

// OpenSDK returns a client of the Go SDK, which is closed when the test ends.
func OpenSDK(t testing.TB, account client.Account, options client.Options) *client.Client {
	t.Helper()
	c, err := client.New(t.Context(), account, options)
	Must(t, err)
	t.Cleanup(func() { _ = c.Close() }) // Its server may be gone by then.
	return c
}

// RegisterSDK is OpenSDK for a new user.
func RegisterSDK(t testing.TB, login, url string, options client.Options) (*client.Client, client.Account) {
	t.Helper()
	account, err := client.NewAccount(login, url)
	Must(t, err)
	c := OpenSDK(t, account, options)
	Must(t, c.Register(Soon(t)))
	return c, account
}
