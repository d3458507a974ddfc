package contractbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"contractbus/internal/feed"
)

const defaultListTimeout = 30 * time.Second

// Item is what a watch gives: a change, or else a status.
type Item[T any] struct {
	Change *Change[T]
	// Status is meaningful only if Change is nil.
	Status Status
}

// Watch gives each record that exists, then a synced status, and from then on each change and each new status.
// A slow loop skips to each record's latest state.
//
// It goes on through outages, and ends only when the loop does or with an error: that of ctx, [ErrClosed] or
// [ErrUsage]. After a [RecordError], whose item has the change without its Data, the loop may go on.
func (t Topic[T]) Watch(ctx context.Context, filters ...Filter) iter.Seq2[Item[T], error] {
	return func(yield func(Item[T], error) bool) {
		reading, stop := t.scope.client.untilClosed(ctx)
		defer stop()
		hasStopped := false
		give := func(item Item[T], err error) {
			if reading.Err() == nil && !yield(item, err) {
				hasStopped = true
				stop()
			}
		}
		board := feed.NewBoard()
		err := t.watch(reading, filters, feed.Sink{
			Put: func(entries []feed.Entry) {
				for i := range entries {
					give(Item[T]{Change: new(t.take(&entries[i]))}, recordError(&entries[i], entries[i].Err))
				}
			},
			Report: func(statuses []feed.Status) {
				board.Report(statuses)
				news, _ := board.Take()
				for _, status := range news {
					give(Item[T]{Status: statusOf(status)}, nil)
				}
			},
		})
		if !hasStopped {
			yield(Item[T]{}, cmp.Or(err, whyEnded(ctx)))
		}
	}
}

// List gives the records that exist, by workspace and name. It never gives a part of them, and fails with a
// [StaleError] if it cannot know them before the deadline of ctx, or within 30 s if that has none. It fails at once if
// the topic is not served or the credential does not permit the reading.
func (t Topic[T]) List(ctx context.Context, filters ...Filter) ([]Change[T], error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultListTimeout)
		defer cancel()
	}
	reading, stop := t.scope.client.untilClosed(ctx)
	defer stop()
	board, records := feed.NewBoard(), map[string]*Change[T]{}
	misfits := map[string]error{}
	status, isDecided := statusOf(board.Overall()), false
	err := t.watch(reading, filters, feed.Sink{
		Once: true,
		Put: func(entries []feed.Entry) {
			for i := range entries {
				e := &entries[i]
				delete(misfits, e.Key)
				if e.Err != nil {
					misfits[e.Key] = recordError(e, e.Err)
				}
				if records[e.Key] = new(t.take(e)); e.Gone {
					delete(records, e.Key)
				}
			}
		},
		Report: func(statuses []feed.Status) {
			board.Report(statuses)
			status = statusOf(board.Overall())
			if isDecided = status.Synced || status.Permanent || status.Reason == NotServed; isDecided {
				stop()
			}
		},
	})
	switch {
	case err != nil:
		return nil, err
	case isDecided && !status.Synced:
		return nil, &StaleError{Status: status, reading: t.String()}
	case !isDecided && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, &StaleError{Status: status, reading: t.String(), cause: ctx.Err()}
	case !isDecided:
		return nil, whyEnded(ctx)
	case len(misfits) > 0:
		return nil, misfits[slices.Min(slices.Collect(maps.Keys(misfits)))]
	}
	list := make([]Change[T], len(records))
	for i, record := range slices.SortedFunc(maps.Values(records), func(a, b *Change[T]) int { return strings.Compare(a.Key, b.Key) }) {
		list[i] = *record
	}
	return list, nil
}

// Get gives the record of a name, or [ErrNotFound]. If several have that name, it gives the first. It waits and fails
// as [Topic.List] does.
func (t Topic[T]) Get(ctx context.Context, name string, filters ...Filter) (Change[T], error) {
	records, err := t.List(ctx, append(slices.Clip(filters), Named(name))...)
	if err != nil {
		return Change[T]{}, err
	} else if len(records) == 0 {
		return Change[T]{}, fmt.Errorf("contractbus: %s has no record %q (%w)", t, name, ErrNotFound)
	}
	return records[0], nil
}

// WaitFor gives the first change that matches, replayed or live, a gone too. It waits through outages, and fails as
// [Topic.Watch] does.
func (t Topic[T]) WaitFor(ctx context.Context, matches func(Change[T]) bool, filters ...Filter) (Change[T], error) {
	for item, err := range t.Watch(ctx, filters...) {
		if err != nil {
			return Change[T]{}, err
		} else if item.Change != nil && matches(*item.Change) {
			return *item.Change, nil
		}
	}
	return Change[T]{}, whyEnded(ctx)
}

// watch returns nil once ctx has ended.
func (t Topic[T]) watch(ctx context.Context, filters []Filter, sink feed.Sink) error {
	selector, err := t.selector(filters)
	if err != nil {
		return err
	}
	return t.refusal(t.scope.client.conn.Watch(ctx, selector, sink))
}

func (t Topic[T]) refusal(err error) error {
	if err == nil {
		return nil
	}
	return usage("cannot read %s: %w", t, err)
}

// whyEnded is for a call that was cut short, which only its context and Close can do.
func whyEnded(ctx context.Context) error { return cmp.Or(ctx.Err(), ErrClosed) }

func recordError(e *feed.Entry, err error) error {
	if err == nil {
		return nil
	}
	return &RecordError{Workspace: e.Workspace, Name: e.Name, Err: err}
}
