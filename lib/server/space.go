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
	// leastMinFree leaves room for the messages that are under way when the floor is reached, and then for deletions.
	leastMinFree = 16 << 20
	// logsInTheFloor keeps SQLite's log so small that it can still grow, and be copied into the database, below the floor.
	logsInTheFloor = 8
	// spaceCheckEvery is how long a message may go by an earlier reading, unless that was below plentyFree.
	spaceCheckEvery = 100 * time.Millisecond
	plentyFree      = 2 * textFloor
)

// messageFloor returns the free space below which messages are refused.
func messageFloor(minFree int64) int64 { return min(minFree/2, textFloor) }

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
	wasPlenty atomic.Bool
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
	if s.minFree == 0 {
		return false
	}
	now := time.Now().UnixNano()
	if s.wasPlenty.Load() && time.Duration(now-s.checkedAt.Load()).Abs() < spaceCheckEvery {
		return false
	}
	s.checkedAt.Store(now)
	free, err := s.free()
	s.wasPlenty.Store(err != nil || free >= plentyFree)
	full := err == nil && free < messageFloor(s.minFree)
	if !s.wasFull.Swap(full) && full {
		s.log.Error("messages are refused until some disk space is freed; logins and deletions go on", "free", humanize.IBytes(uint64(free)))
	}
	return full
}
