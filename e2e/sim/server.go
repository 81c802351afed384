package sim

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/server"
	filesdisk "github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
)

// site is a machine that runs the single binary.
type site struct {
	*world
	name, url string
	// directory is the site that keeps this one's users. It may be this one.
	directory *site
	data      string

	running  *server.Server // nil while it is down
	endpoint *endpoint
	// busy says that a step has stopped it, and will start it again.
	busy bool
	// closed says that it is gone for good.
	closed bool
	backup *siteBackup
}

// siteBackup is an export, or else a copy of the data directory.
type siteBackup struct {
	export []byte
	copy   string
	taken  time.Time
}

// addSite starts a server. With no directory, it keeps its own users.
func (w *world) addSite(name string, directory *site) *site {
	s := &site{world: w, name: name, url: "wss://" + name + "/ws", directory: directory, data: w.copyOf(w.options.EmptyData)}
	if directory == nil {
		s.directory = s
	}
	w.sites = append(w.sites, s)
	s.start()
	return s
}

// copyOf copies a data directory, and returns the copy's path.
func (w *world) copyOf(data string) string {
	w.copies++
	path := filepath.Join(w.folder, strconv.Itoa(w.copies))
	w.must(os.CopyFS(path, os.DirFS(data)))
	return path
}

// start runs the server with the limits that `shinedm serve` has by default.
func (s *site) start() {
	if s.closed {
		return
	}
	s.endpoint = s.network.start(s.name)
	options := server.Options{
		Data: s.data, PublicURL: s.url, FederateWith: []string{"*"}, RateLimit: 20, Limits: upkeep.Limits{HostQuota: 10 << 30},
		Log: slog.New(slog.DiscardHandler),
		Simulated: &server.Simulated{
			Listener: s.network.listen(s.endpoint), Client: s.httpClient(s.endpoint, false),
			SweepEvery: time.Minute,
		},
	}
	if s.options.Verbose != nil {
		options.Log = slog.New(slog.NewTextHandler(s.options.Verbose, nil)).With("server", s.name)
	}
	if s.directory == s {
		options.Registration = "open"
	} else {
		options.Directory = s.directory.url
	}
	var err error
	s.running, err = server.Start(options)
	s.must(err)
}

// stop cuts the server off first, so that nobody gets an answer or a goodbye.
func (s *site) stop() {
	running := s.running
	if running == nil {
		return
	}
	s.running = nil
	s.network.kill(s.endpoint)
	var err error
	s.meanwhile(func() { err = running.Close() })
	s.must(err)
}

// operate opens the data as the operator's commands do, beside the server if that runs.
func (s *site) operate(command func(admin.Data) error) error {
	db, err := server.OpenDatabase(s.ctx, s.data)
	if err != nil {
		return err
	}
	defer db.Close()
	blobs, err := filesdisk.Open(filepath.Join(s.data, server.FilesName))
	if err != nil {
		return err
	}
	return command(admin.Data{Store: db, Blobs: blobs})
}

func (s *site) export() *siteBackup {
	var export bytes.Buffer
	s.must(s.operate(func(data admin.Data) error {
		_, err := backup.Export(s.ctx, data, &export, time.Now())
		return err
	}))
	return &siteBackup{export: export.Bytes(), taken: time.Now()}
}

// snapshot copies the data directory at one instant, as a file system's snapshot does.
func (s *site) snapshot() *siteBackup {
	s.standStill()
	return &siteBackup{copy: s.copyOf(s.data), taken: time.Now()}
}

// putBack replaces the data of a server that is down.
func (s *site) putBack(b *siteBackup) {
	if b.export == nil {
		s.data = s.copyOf(b.copy)
		return
	}
	s.data = s.copyOf(s.options.EmptyData)
	s.must(s.operate(func(data admin.Data) error {
		_, err := backup.Import(s.ctx, data, bytes.NewReader(b.export), time.Now)
		return err
	}))
}
