//go:build unix

package disk

import (
	"errors"
	"os"
	"syscall"
)

// syncDir makes the directory's entries durable.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// FreeSpace returns how many more bytes this process could store on the directory's disk.
func (d *Dir) FreeSpace() (int64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(d.path, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), err //nolint:unconvert // The types differ between systems.
}
