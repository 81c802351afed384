package store

import (
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// This file names the rows that say whether a user may write.

// MaxBlocked is how many users one user may block.
const MaxBlocked = 1000

// BlockList names the list of those whom a user blocks.
func BlockList(blocker string) string { return RowsBlocks + " " + blocker }

// BlockRow exists while blocker blocks the other user.
func BlockRow(blocker, blocked string) RowKey { return RowKey{BlockList(blocker), blocked} }

// AnsweredList names the list of those to whom a user has written.
func AnsweredList(login string) string { return RowsAnswered + " " + login }

// AnsweredRow exists once a user has sent the other a message or a note.
func AnsweredRow(login, other string) RowKey { return RowKey{AnsweredList(login), other} }

// SuspensionRow exists while a user is suspended. It is no part of the
// user's record, because a directory's user may have none here yet.
func SuspensionRow(login string) RowKey { return RowKey{RowsSuspended + " " + login, "-"} }

// UsageRow counts the bytes that a payer is charged for. It is kept only while a quota applies to them.
func UsageRow(payer string) RowKey { return RowKey{RowsUsage + " " + payer, "-"} }

// HoldRow counts a file that a payer was allowed to upload, until a stored block lists it. Its Value is when that was.
func HoldRow(payer string, hash envelope.Hash) RowKey { return RowKey{HoldList(payer), hash.String()} }

// HoldList names the list of a payer's holds.
func HoldList(payer string) string { return RowsHolds + " " + payer }

// The kinds of list that a walk over all rows looks for.
const (
	RowsBlocks      = "blocks"
	RowsAnswered    = "answered"
	RowsSuspended   = "suspended"
	RowsUsage       = "usage"
	RowsHolds       = "holds"
	RowsUndelivered = "undelivered"
)

// Owner splits the name of the row's list.
func (k RowKey) Owner() (kind, owner string) {
	kind, owner, _ = strings.Cut(k.List, " ")
	return kind, owner
}

// PayerOf returns who is charged for what a user signs, given their LocalName. That is
// the user, or "@host" for a foreign one, since a host can make up any number of users.
func PayerOf(name string) string {
	if _, host := envelope.SplitUser(name); host != "" {
		return "@" + host
	}
	return name
}

// Charges are bytes, by payer.
type Charges map[string]int64

// Add adds the cost of the record under key, times a factor. A signer pays for their
// blocks, and for each file once, however many copies list it.
func (c Charges) Add(key Key, r Record, times int64) {
	var seen []envelope.Hash
	for _, b := range [...]*envelope.Signed{r.Incoming, r.Outgoing, r.Deletion} {
		if b == nil {
			continue
		}
		size := int64(len(b.Raw))
		for _, file := range b.Attachments {
			if !slices.Contains(seen, file.Hash) {
				seen, size = append(seen, file.Hash), size+int64(file.Size)
			}
		}
		c[PayerOf(key.Name(b.Signer()))] += size * times
	}
}

// ChargesOf returns what applied changes add to each payer's usage.
func ChargesOf(changes ...Change) Charges {
	charges := Charges{}
	for _, change := range changes {
		charges.Add(change.Key, change.New, 1)
		charges.Add(change.Key, change.Old, -1)
	}
	return charges
}
