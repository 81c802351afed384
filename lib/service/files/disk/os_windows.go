package disk

import (
	"errors"

	"golang.org/x/sys/windows"
)

// syncDir does nothing: Windows refuses to sync a directory that os.Open opened, and NTFS journals renames.
func syncDir(string) error { return nil }

func isFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
