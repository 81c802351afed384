package core

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/shine-dm/shinedm/lib/store"
)

const (
	entriesPerRead = 1000
	// maxSpans bounds a session's size. Past it, the nearest spans merge, and a
	// login reads the acknowledged entries between them too.
	maxSpans = 64
)

// inOrder returns the part of a mailbox in which no new entry can appear behind one that is already there.
func (c *Core) inOrder() store.Span {
	if lag := c.deps.Store.ArrivalLag(); lag > 0 {
		return store.Span{To: store.StampAt(c.deps.Now().Add(-lag))}
	}
	return store.WholeMailbox
}

// narrowSpans shrinks a session's spans to the runs of entries that it has not acknowledged, and a last
// span for all that is still to come. A login then costs what is pending, even if one old entry is never
// acknowledged. Only a resend undoes acks, so until there is one the result is safe to store however late.
func (c *Core) narrowSpans(ctx context.Context, session store.Session) error {
	started := c.deps.Now()
	spans := unsettled(session)
	var pending []store.Span
	inRun, next := false, store.Stamp(0)
	for page, err := range c.entries(ctx, session.AckID(), within(spans, c.inOrder())) {
		if err != nil {
			return err
		}
		for _, e := range page {
			switch {
			case e.Acked:
			case inRun:
				pending[len(pending)-1].To = e.Stamp + 1
			default:
				pending = append(pending, store.Span{From: e.Stamp, To: e.Stamp + 1})
			}
			inRun, next = !e.Acked, e.Stamp+1
		}
		pending = mergeNearest(pending)
		// After a short page comes another span, with acknowledged history in between.
		inRun = inRun && len(page) == entriesPerRead
		if c.deps.Now().Sub(started) > sliceTime {
			break
		}
	}
	narrowed := mergeNearest(append(pending, within(spans, store.Span{From: next, To: store.EndOfMailbox})...))
	if slices.Equal(narrowed, spans) {
		return nil
	}
	err := c.deps.Store.UpdateSession(ctx, session.ID, func(s *store.Session) {
		if s.Resends == session.Resends {
			s.Unsettled = narrowed
		}
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func unsettled(s store.Session) []store.Span {
	if len(s.Unsettled) == 0 {
		return []store.Span{store.WholeMailbox}
	}
	return s.Unsettled
}

// within returns the parts of spans that lie inside bounds.
func within(spans []store.Span, bounds store.Span) (parts []store.Span) {
	for _, s := range spans {
		if part := s.Within(bounds); !part.IsEmpty() {
			parts = append(parts, part)
		}
	}
	return parts
}

// mergeNearest joins spans that touch, and then the nearest ones until maxSpans are left.
func mergeNearest(spans []store.Span) []store.Span {
	gap := func(i int) store.Stamp { return spans[i].From - spans[i-1].To }
	for len(spans) > 1 {
		nearest := 1
		for i := 2; i < len(spans); i++ {
			if gap(i) < gap(nearest) {
				nearest = i
			}
		}
		if gap(nearest) > 0 && len(spans) <= maxSpans {
			break
		}
		spans[nearest-1].To = spans[nearest].To
		spans = slices.Delete(spans, nearest, nearest+1)
	}
	return spans
}

// entries yields a mailbox's entries within spans, in pages. A page is never empty, and lies in one span.
func (c *Core) entries(ctx context.Context, id store.SessionID, spans []store.Span) iter.Seq2[[]store.Entry, error] {
	return func(yield func([]store.Entry, error) bool) {
		for _, span := range spans {
			for !span.IsEmpty() {
				page, err := c.deps.Store.Mailbox(ctx, id, span, entriesPerRead)
				if err != nil {
					yield(nil, err)
					return
				}
				if len(page) > 0 && !yield(page, nil) {
					return
				}
				if len(page) < entriesPerRead {
					break
				}
				span.From = page[len(page)-1].Stamp + 1
			}
		}
	}
}
