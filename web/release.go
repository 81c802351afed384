package web

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"strings"
	"sync"
)

// ReleaseScript returns release.js, the one file of the chat that is not under static/.
// It lists every other file with its hash. The service worker imports it, so a browser
// notices any change to the chat, and stores either the whole new version or none of it.
var ReleaseScript = sync.OnceValue(func() []byte {
	var list strings.Builder
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := static.ReadFile(name)
		hash := sha256.Sum256(content)
		fmt.Fprintf(&list, "  %q: \"sha256-%s\",\n", strings.TrimPrefix(name, "static/"), base64.StdEncoding.EncodeToString(hash[:]))
		return err
	})
	if err != nil {
		panic(err) // Embedded files are always readable.
	}
	version := sha256.Sum256([]byte(list.String()))
	return fmt.Appendf(nil, "self.release = {version: \"%x\", files: {\n%s}};\n", version[:8], list.String())
})
