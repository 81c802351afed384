package main

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// nextSuffix starts the end of the name under which replaceFile writes.
const nextSuffix = ".next-"

// replaceFile writes a secret durably, so that a crash leaves the old content or the new.
func replaceFile(path string, content []byte) error {
	next := path + nextSuffix + rand.Text()
	if err := writeNewFile(next, content, 0o600); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return errors.Join(err, os.Remove(next))
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// writeNewFile writes durably, overwrites nothing, follows no link at path, and leaves nothing if it fails.
func writeNewFile(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// syncFolder makes a new name durable, on the systems that have a way to.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}
