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

// FreeSpace returns how many more bytes this process could store on the directory's disk.
func (d *Dir) FreeSpace() (int64, error) {
	var free uint64
	path, err := windows.UTF16PtrFromString(d.path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return int64(free), err
}
