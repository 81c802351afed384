package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

type downloadCmd struct {
	ID  string `arg:"" help:"The message's id, as history shows it."`
	Dir string `short:"d" default:"." help:"The folder to save in. It is made if it is not there."`
	home
}

func (*downloadCmd) Help() string {
	return `It prints the path of each file. Nothing is overwritten: a second photo.jpg becomes "photo (2).jpg".

Example:

	shinedm download 5c1e09ab --dir ~/Downloads`
}

func (d *downloadCmd) Run(ctx context.Context) error {
	return d.useCaughtUp(ctx, func(c *client.Client) error {
		m, err := findMessage(ctx, c, d.ID)
		switch {
		case err != nil:
			return err
		case m.Err != nil:
			return fmt.Errorf("message %s: %w", m.ShortID(), m.Err)
		case len(m.Files) == 0:
			return failWith(exitNotFound, "message %s has no files", m.ShortID())
		}
		if err := os.MkdirAll(d.Dir, 0o777); err != nil {
			return err
		}
		// One bad file does not cost the others.
		var failures []error
		for _, file := range m.Files {
			if err := d.save(ctx, c, file); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", file.Name, err))
			}
		}
		return errors.Join(failures...)
	})
}

func (d *downloadCmd) save(ctx context.Context, c *client.Client, file e2ee.File) error {
	content, err := c.Download(ctx, file)
	if err != nil {
		return err
	}
	path, err := saveAs(d.Dir, file.Name, content)
	if err != nil {
		return err
	}
	return d.print(form.File{Name: file.Name, Kind: file.Kind, Size: file.Size, Path: path}, clean(path))
}

// saveAs writes content in dir, under a name like the sender's that is not taken.
func saveAs(dir, name string, content []byte) (string, error) {
	stem, extension := safeName(name)
	path := filepath.Join(dir, stem+extension)
	for n := 2; ; n++ {
		if err := writeNewFile(path, content, 0o666); !errors.Is(err, fs.ErrExist) {
			return path, err
		}
		path = filepath.Join(dir, fmt.Sprintf("%s (%d)%s", stem, n, extension))
	}
}

// unsafeInName is what some file system refuses, beside the controls.
var unsafeInName = regexp.MustCompile(`[\t\n<>:"|?*]`)

// safeName makes one plain, visible file name of a stranger's text. It is never hidden,
// since a new .bash_profile or the like would be run without anyone opening it.
func safeName(name string) (stem, extension string) {
	const maxStem, maxExtension = 220, 20 // With a number, that is within the usual 255 bytes.
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = unsafeInName.ReplaceAllString(form.Controls.ReplaceAllString(name, "_"), "_")
	switch name = strings.TrimSpace(strings.TrimRight(name, ". ")); {
	case name == "":
		name = "file"
	case name[0] == '.' || !filepath.IsLocal(name): // Windows keeps names such as NUL for devices.
		name = "_" + name
	}
	if extension = filepath.Ext(name); len(extension) > maxExtension {
		extension = ""
	}
	stem = strings.TrimSuffix(name, extension)
	return strings.ToValidUTF8(stem[:min(len(stem), maxStem)], ""), extension
}
