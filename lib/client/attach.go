package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	// usualFileLimit is assumed of a server that does not state its own.
	usualFileLimit = 100<<20 + e2ee.FileOverhead
	// maxKeptInMemory is the largest file that waits in memory while the next one is read.
	maxKeptInMemory = 1 << 20
)

// upload is an encrypted file on its way out.
type upload struct {
	envelope.Attachment
	name       string
	ciphertext io.ReaderAt
}

type uploads []upload

func (all uploads) listed() (listed []envelope.Attachment) {
	for _, u := range all {
		listed = append(listed, u.Attachment)
	}
	return listed
}

// close removes the temporary files.
func (all uploads) close() {
	for _, u := range all {
		if file, ok := u.ciphertext.(*os.File); ok {
			file.Close()
			_ = os.Remove(file.Name()) // On most systems it has no name any more.
		}
	}
}

// fileLimit returns the size of the largest ciphertext that the server takes.
func (c *Client) fileLimit(ctx context.Context) (limit int64, err error) {
	err = c.withServer(ctx, func(cn *conn) error {
		limit = cmp.Or(cn.info.MaxFileSize, usualFileLimit)
		return nil
	})
	return limit, err
}

// encryptFiles checks every size before it reads any file. A warrant names all of a message's files, so none can
// be uploaded until the last is encrypted. They share one buffer, and wait in temporary files meanwhile.
func encryptFiles(files []fs.File, limit int64) (described []e2ee.File, all uploads, err error) {
	limit -= e2ee.FileOverhead
	names, largest, err := checkFiles(files, limit)
	if err != nil || len(files) == 0 {
		return nil, nil, err
	}
	buffer := roomFor(largest)
	for i, file := range files {
		// A pipe has no size to check beforehand.
		if buffer, err = readUpTo(file, limit+1, buffer); err == nil && int64(len(buffer)) > limit {
			err = fileTooLarge(names[i], limit)
		}
		if err != nil {
			break
		}
		description, ciphertext := e2ee.EncryptFileInPlace(names[i], buffer)
		u := upload{description.Encrypted, description.Name, bytes.NewReader(ciphertext)}
		if i < len(files)-1 {
			if u.ciphertext, err = setAside(ciphertext); err != nil {
				break
			}
		}
		described, all = append(described, description), append(all, u)
	}
	if err != nil {
		all.close()
		return nil, nil, err
	}
	return described, all, nil
}

func checkFiles(files []fs.File, limit int64) (names []string, largest int64, err error) {
	for _, file := range files {
		switch info, err := file.Stat(); {
		case err != nil:
			return nil, 0, err
		case info.IsDir():
			return nil, 0, fmt.Errorf("%s is a folder; pack it into one file first", info.Name())
		case info.Size() > limit:
			return nil, 0, fileTooLarge(info.Name(), limit)
		default:
			names, largest = append(names, info.Name()), max(largest, info.Size())
		}
	}
	return names, largest, nil
}

func fileTooLarge(name string, limit int64) error {
	return fmt.Errorf("%s is too large: the server takes files of up to %d bytes", name, limit)
}

// setAside copies a ciphertext out of the shared buffer.
func setAside(ciphertext []byte) (io.ReaderAt, error) {
	if len(ciphertext) <= maxKeptInMemory {
		return bytes.NewReader(bytes.Clone(ciphertext)), nil
	}
	file, err := os.CreateTemp("", "shinedm-upload-")
	if err != nil {
		return nil, fmt.Errorf("making a temporary file for an upload: %w", err)
	}
	_ = os.Remove(file.Name()) // Where an open file can be removed, a kill then leaves nothing behind.
	if _, err := file.Write(ciphertext); err != nil {
		uploads{{ciphertext: file}}.close()
		return nil, fmt.Errorf("writing a temporary file for an upload: %w", err)
	}
	return file, nil
}
