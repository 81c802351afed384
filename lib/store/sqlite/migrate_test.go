package sqlite

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// firstVersion returns a database of version 1 that holds one user.
func firstVersion(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.db")
	s, err := connect(t.Context(), path, func(c *conn) error { return c.migrate(path, steps[:1]) })
	must(t, err)
	must(t, s.read(t.Context(), func(c *conn) error { return c.exec(`INSERT INTO users VALUES ('alice', '{"login": "Alice"}')`) }))
	must(t, s.Close())
	return path
}

func wantFirstVersion(t *testing.T, path string) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	var version, users, added int
	must(t, db.QueryRow(`SELECT user_version, (SELECT count(*) FROM users), (SELECT count(*) FROM sqlite_schema WHERE name = 'highest_removed')
		FROM pragma_user_version`).Scan(&version, &users, &added))
	if version != 1 || users != 1 || added != 0 {
		t.Errorf("%s has version %d, %d users and %d tables of the next step; want 1, 1 and 0", path, version, users, added)
	}
}

func TestAFailedMigrationChangesNothingAndKeepsItsCopy(t *testing.T) {
	path := firstVersion(t)
	broken := append(slices.Clone(steps), "DELETE FROM users; SELECT * FROM nowhere;")
	if _, err := connect(t.Context(), path, func(c *conn) error { return c.migrate(path, broken) }); err == nil {
		t.Fatal("a broken step passed")
	}
	wantFirstVersion(t, path)
	wantFirstVersion(t, path+copySuffix)

	must(t, os.WriteFile(path+copySuffix, []byte("half of a copy, as a kill leaves it"), 0o600))
	if user, err := open(t, path).User(t.Context(), "alice"); err != nil || user.Login != "Alice" {
		t.Errorf("after the second try: %v, %v", user, err)
	}
	if _, err := os.Stat(path + copySuffix); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the copy outlived the migration: %v", err)
	}
}

func TestOpenUnchangedDoesNotMigrate(t *testing.T) {
	path := firstVersion(t)
	if _, err := OpenUnchanged(t.Context(), path); !errors.Is(err, ErrOlderSchema) {
		t.Fatalf("got %v, want ErrOlderSchema", err)
	}
	wantFirstVersion(t, path)
}
