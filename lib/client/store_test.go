package client_test

import (
	"database/sql"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
)

func TestBothStoresKeepTheContract(t *testing.T) {
	file := must(sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "a name with ?, # and %41.db")))
	defer file.Close()
	for name, store := range map[string]history.Store{"memory": history.NewMemoryStore(), "sqlite": client.Paged(file)} {
		t.Run(name, func(t *testing.T) {
			check(t, store.Update(t.Context(), func(tx history.KV) error {
				return errors.Join(tx.Put("c", []byte("3")), tx.Put("a", []byte("0")), tx.Put("b", []byte("2")), tx.Put("B", []byte("x")),
					tx.Put("a", []byte("1")), tx.Put("ab", []byte("x")), tx.Delete("ab"), tx.Delete("none"))
			}))
			failure := errors.New("changed my mind")
			wantError(t, store.Update(t.Context(), func(tx history.KV) error {
				return errors.Join(tx.Put("a", []byte("8")), tx.Put("a", []byte("9")), tx.Put("aa", []byte("9")), tx.Delete("b"), failure)
			}), failure)
			check(t, store.View(t.Context(), func(tx history.KV) error {
				keys := must(tx.Keys("a", "c"))
				if !slices.Equal(keys, []string{"a", "b"}) || string(must(tx.Get("a"))) != "1" || must(tx.Get("ab")) != nil || len(must(tx.Keys("c", "a"))) != 0 {
					t.Errorf("got the keys %q, with a = %q", keys, must(tx.Get("a")))
				}
				return nil
			}))
		})
	}
}

func TestAStoreOfAnotherAccountOrANewerVersionIsRefused(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "history.db")
	wantRefusal := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	store := must(sqlitestore.Open(ctx, path))
	defer store.Close()
	account := must(client.NewAccount("alice", "localhost:1"))
	must(client.New(ctx, account, client.Options{Store: store}))
	_, err := client.New(ctx, must(client.NewAccount("alice", "localhost:1")), client.Options{Store: store})
	wantRefusal(err, "another account")

	check(t, store.Update(ctx, func(tx client.Tx) error { return tx.Put("format", []byte("99")) }))
	_, err = client.New(ctx, account, client.Options{Store: store})
	wantRefusal(err, "upgrade")

	db := must(sql.Open("sqlite", path))
	defer db.Close()
	must(db.Exec("PRAGMA user_version = 2"))
	_, err = sqlitestore.Open(ctx, path)
	wantRefusal(err, "upgrade")
}

func TestThePackageLinksNoDatabaseAndNoServer(t *testing.T) {
	allowed := regexp.MustCompile(`^(github.com/(coder/websocket|cenkalti/backoff|hashicorp/golang-lru)|filippo.io/edwards25519|golang.org/x/(text|net/idna)|` +
		`github.com/shine-dm/shinedm/lib/(client|e2ee|envelope|rules|wire))(/|$)`)
	listed := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output())
	for _, path := range strings.Fields(string(listed)) {
		if !allowed.MatchString(path) {
			t.Errorf("lib/client links %s", path)
		}
	}
}
