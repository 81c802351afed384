package sqlite

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
)

// migrations holds one file for each schema version, named "<version>_<topic>.sql".
// To change the schema, add the next file. A file that has been released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// steps[n] is the SQL that turns version n into version n+1. An empty database has version 0.
var steps = func() (steps []string) {
	names, _ := fs.Glob(migrations, "migrations/*.sql") // Embedded files can always be read, and come sorted.
	for i, name := range names {
		if !strings.HasPrefix(name, fmt.Sprintf("migrations/%03d_", i+1)) {
			panic(name + " is out of sequence")
		}
		sql, _ := migrations.ReadFile(name)
		steps = append(steps, string(sql))
	}
	return steps
}()

// ErrOlderSchema says that the database has to be migrated, which OpenUnchanged does not do.
var ErrOlderSchema = errors.New("the data is from an older shinedm")

// copySuffix names the copy of a database that exists while it is migrated.
const copySuffix = ".before-migration"

// version returns the database's schema version, or an error if it is newer than steps.
func (c *conn) version(steps []string) (version int, err error) {
	if err := c.row("PRAGMA user_version", nil, &version); err != nil {
		return 0, fmt.Errorf("reading the schema version: %w", err)
	}
	if version > len(steps) {
		return 0, fmt.Errorf("%w (schema %d; this one knows %d)", store.ErrNewerSchema, version, len(steps))
	}
	return version, nil
}

// requireCurrent returns ErrOlderSchema if the database lacks any step.
func (c *conn) requireCurrent() error {
	version, err := c.version(steps)
	if err == nil && version < len(steps) {
		return fmt.Errorf("%w (schema %d; this one needs %d)", ErrOlderSchema, version, len(steps))
	}
	return err
}

// migrate runs the steps that the database at path lacks. They share one transaction, so
// after a failure or a kill the older release can still open it. A copy of the database is
// kept until they have succeeded, and no longer, since it would keep messages that are deleted later.
func (c *conn) migrate(path string, steps []string) error {
	version, err := c.version(steps)
	if err != nil {
		return err
	}
	saved := path + copySuffix
	if 0 < version && version < len(steps) {
		if err := c.copyTo(saved); err != nil {
			return fmt.Errorf("copying the database before its migration, which needs as much free space as it takes: %w", err)
		}
	}
	if version < len(steps) {
		if err := c.inTransaction("BEGIN IMMEDIATE", func() error { return c.runSteps(steps) }); err != nil {
			return err
		}
	}
	return removeIfExists(saved)
}

func (c *conn) runSteps(steps []string) error {
	// Another process may have made the database since its version was first read.
	version, err := c.version(steps)
	if err != nil {
		return err
	}
	for ; version < len(steps); version++ {
		if err := c.exec(fmt.Sprintf("%s\nPRAGMA user_version = %d;", steps[version], version+1)); err != nil {
			return fmt.Errorf("migrating to schema %d: %w", version+1, err)
		}
	}
	return nil
}

// copyTo replaces whatever an interrupted migration left at path.
func (c *conn) copyTo(path string) error {
	if err := errors.Join(removeIfExists(path), removeIfExists(path+"-journal"), createPrivate(path)); err != nil {
		return err
	}
	if err := c.exec("VACUUM INTO ?", path); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func removeIfExists(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
