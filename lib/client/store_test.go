package client_test

import (
	"database/sql"
	"errors"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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

func TestALongTransactionReadsItsOwnWrites(t *testing.T) {
	file := must(sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "history.db")))
	defer file.Close()
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	agree := func(tx client.Tx) error {
		if got := must(tx.Keys("", "z")); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("there are %d keys, want %d", len(got), len(want))
		}
		for key, value := range want {
			if got := string(must(tx.Get(key))); got != value {
				t.Fatalf("%s is %q, want %q", key, got, value)
			}
		}
		return nil
	}
	check(t, file.Update(t.Context(), func(tx client.Tx) error {
		for i := range 3000 {
			key := strconv.Itoa(random.IntN(700))
			if got := string(must(tx.Get(key))); got != want[key] {
				t.Fatalf("%s is %q, want %q", key, got, want[key])
			}
			if i%5 == 0 {
				delete(want, key)
				check(t, tx.Delete(key))
			} else {
				want[key] = strconv.Itoa(i)
				check(t, tx.Put(key, []byte(want[key])))
			}
			if i == 1000 {
				check(t, agree(tx))
			}
		}
		return nil
	}))
	check(t, file.View(t.Context(), agree))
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
	allowed := regexp.MustCompile(`^(github.com/(coder/websocket|cenkalti/backoff|hashicorp/golang-lru)|filippo.io/edwards25519|golang.org/x/(text|net/idna|sys/cpu)|` +
		`github.com/oasisprotocol/curve25519-voi|` +
		`github.com/shine-dm/shinedm/lib/(client|e2ee|envelope|rules|wire))(/|$)`)
	listed := must(exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output())
	for _, path := range strings.Fields(string(listed)) {
		if !allowed.MatchString(path) {
			t.Errorf("lib/client links %s", path)
		}
	}
}
