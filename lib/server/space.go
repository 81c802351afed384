package server

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/service/files"
)

const (
	// textFloor is the free space below which messages are refused too, unless half of the minimum is less.
	textFloor = 256 << 20
	// spaceCheckEvery is how long a message may go by an earlier reading.
	spaceCheckEvery = 100 * time.Millisecond
)

// space keeps the last of a disk for logins and deletions. Uploads are refused first, and then messages.
type space struct {
	free    func() (int64, error)
	minFree int64
	log     *slog.Logger

	mu       sync.Mutex
	reserved int64 // by the uploads that are under way
	refusing bool

	checkedAt atomic.Int64
	wasFull   atomic.Bool
}

// reserve is files.UploadConfig.Reserve.
func (s *space) reserve(size int64) (release func(), err error) {
	if s.minFree == 0 {
		return func() {}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	free, err := s.free()
	if err != nil {
		return nil, fmt.Errorf("reading the free space: %w", err)
	}
	wasRefusing := s.refusing
	if s.refusing = free-s.reserved-size < s.minFree; s.refusing {
		if !wasRefusing {
			s.log.Warn("uploads are refused, because they would leave less than --min-free; free some space, or run `shinedm admin gc`",
				"free", humanize.IBytes(uint64(free)))
		}
		return nil, files.ErrFull
	}
	s.reserved += size
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reserved -= size
	}, nil
}

// full is core.Deps.DiskFull.
func (s *space) full() bool {
	now, last := time.Now().UnixNano(), s.checkedAt.Load()
	if s.minFree > 0 && time.Duration(now-last).Abs() > spaceCheckEvery && s.checkedAt.CompareAndSwap(last, now) {
		free, err := s.free()
		full := err == nil && free < min(s.minFree/2, textFloor)
		if !s.wasFull.Swap(full) && full {
			s.log.Error("messages are refused until some disk space is freed; logins and deletions go on", "free", humanize.IBytes(uint64(free)))
		}
	}
	return s.wasFull.Load()
}
