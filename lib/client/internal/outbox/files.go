package outbox

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/photo"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// maxKeptInMemory is the largest file that waits in memory while the next one is read.
const maxKeptInMemory = 1 << 20

// sealedFiles are one message's files, encrypted.
type sealedFiles []link.File

func (all sealedFiles) listed() (listed []envelope.Attachment) {
	for _, file := range all {
		listed = append(listed, file.Attachment)
	}
	return listed
}

// close removes the temporary files.
func (all sealedFiles) close() {
	for _, sealed := range all {
		if file, ok := sealed.Ciphertext.(*os.File); ok {
			file.Close()
			_ = os.Remove(file.Name()) // On most systems it has no name any more.
		}
	}
}

// encryptFiles checks every size before it reads any file. A warrant names all of a message's files, so none can
// be uploaded until the last is encrypted. They share one buffer, and wait in temporary files meanwhile.
func encryptFiles(draft Draft, limit int64) (described []e2ee.File, all sealedFiles, err error) {
	files := draft.Files
	limit -= e2ee.FileOverhead
	names, largest, err := checkFiles(files, limit)
	if err != nil || len(files) == 0 {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			all.close()
		}
	}()
	buffer := link.RoomFor(largest)
	for i, file := range files {
		buffer, err = link.ReadUpTo(file, limit+1, buffer)
		if err != nil {
			return nil, all, err
		}
		if int64(len(buffer)) > limit { // A pipe has no size to check beforehand.
			return nil, all, fileTooLarge(names[i], limit)
		}
		content := buffer
		if !draft.Originals {
			content, err = photo.Clean(buffer)
			if err != nil {
				return nil, all, link.Errorf(ErrBadPhoto, "%s was not sent, since it may say where it was taken: %w", names[i], err)
			}
		}
		description, ciphertext := e2ee.EncryptFileInPlace(names[i], content)
		sealed := link.File{Attachment: description.Encrypted, Name: description.Name, Ciphertext: bytes.NewReader(ciphertext)}
		if i < len(files)-1 {
			sealed.Ciphertext, err = setAside(ciphertext)
			if err != nil {
				return nil, all, err
			}
		}
		described, all = append(described, description), append(all, sealed)
	}
	return described, all, nil
}

func checkFiles(files []fs.File, limit int64) (names []string, largest int64, err error) {
	for _, file := range files {
		info, err := file.Stat()
		if err != nil {
			return nil, 0, err
		}
		if info.IsDir() {
			return nil, 0, fmt.Errorf("%s is a folder; pack it into one file first", info.Name())
		}
		if info.Size() > limit {
			return nil, 0, fileTooLarge(info.Name(), limit)
		}
		names, largest = append(names, info.Name()), max(largest, info.Size())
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
		sealedFiles{{Ciphertext: file}}.close()
		return nil, fmt.Errorf("writing a temporary file for an upload: %w", err)
	}
	return file, nil
}
