package admin

import (
	"context"
	"strings"

	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

// Stats counts what a server holds. Scripts read its JSON form, so its names are fixed.
type Stats struct {
	Users             int64 `json:"users"`
	Sessions          int64 `json:"sessions"`
	PushSubscriptions int64 `json:"pushSubscriptions"`
	Messages          int64 `json:"messages"`
	Receipts          int64 `json:"receipts"`
	Tombstones        int64 `json:"tombstones"`
	Boundaries        int64 `json:"boundaries"`
	Files             int64 `json:"files"`
	FileBytes         int64 `json:"fileBytes"`
	UnreferencedFiles int64 `json:"unreferencedFiles"`
	UnreferencedBytes int64 `json:"unreferencedBytes"`
	PendingJobs       int64 `json:"pendingJobs"`
	ParkedJobs        int64 `json:"parkedJobs"`
}

// Stats reads everything once.
func (d Data) Stats(ctx context.Context) (s Stats, err error) {
	for _, count := range []func(context.Context, *Stats) error{d.countUsers, d.countRecords, d.countFiles, d.countJobs} {
		if err := count(ctx, &s); err != nil {
			return Stats{}, err
		}
	}
	return s, nil
}

func (d Data) countUsers(ctx context.Context, s *Stats) error {
	return d.Store.EachUser(ctx, func(user store.User) error {
		if store.IsForeign(user.Login) {
			return nil
		}
		sessions, err := d.Store.Sessions(ctx, strings.ToLower(user.Login))
		s.Users++
		for _, session := range sessions {
			s.Sessions++
			if session.Push != nil {
				s.PushSubscriptions++
			}
		}
		return err
	})
}

func (d Data) countRecords(ctx context.Context, s *Stats) error {
	return d.Store.EachRecord(ctx, func(key store.Key, r store.Record) error {
		switch {
		case key.Kind == store.KindBoundary:
			s.Boundaries++
		case r.Deletion != nil:
			s.Tombstones++
		case key.Kind == store.KindReceipt:
			s.Receipts++
		default:
			s.Messages++
		}
		return nil
	})
}

func (d Data) countFiles(ctx context.Context, s *Stats) error {
	return d.Blobs.List(ctx, func(info files.Info) error {
		row, err := d.Store.File(ctx, info.Hash)
		s.Files++
		s.FileBytes += info.Size
		if !row.Keeps(info.Size) {
			s.UnreferencedFiles++
			s.UnreferencedBytes += info.Size
		}
		return err
	})
}

func (d Data) countJobs(ctx context.Context, s *Stats) error {
	return store.EachJob(ctx, d.Store, func(store.Lane) bool { return true }, func(job store.Job) error {
		if job.DueMs == store.Parked {
			s.ParkedJobs++
		} else {
			s.PendingJobs++
		}
		return nil
	})
}
