package contractbus

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"contractbus/internal/feed"
	"contractbus/internal/queue"
)

// Result says what is to become of a record after an attempt without an error. With the zero value it is done.
type Result struct {
	// RequeueAfter runs the record again after so long, or as soon as it changes.
	RequeueAfter time.Duration
}

// Observer handles the latest state of one record. What it returns decides when that record runs again:
//
//   - Result{} and nil: when it changes.
//   - A RequeueAfter and nil: after that long, or when it changes.
//   - An error, or a panic: after 0.5 s, doubling up to 5 min, or when it changes. A gone is retried too.
//   - A [Terminal] error: when it changes.
//
// One record never runs twice at once. If it changes during an attempt, it runs once more, with its newest state.
type Observer[T any] func(ctx context.Context, change Change[T]) (Result, error)

// Observe runs an observer for each record that exists, and then for every change. It goes on through outages.
//
// When ctx ends, it cancels the attempts under way, waits for them, and returns nil. It does the same when the client
// is closed, and returns [ErrClosed]. Its only other error is [ErrUsage].
func (t Topic[T]) Observe(ctx context.Context, observer Observer[T], options ...ObserveOption) error {
	o, err := observationOf(options)
	if err != nil {
		return err
	} else if observer == nil {
		return usage("Observe needs an observer")
	}
	selector, err := t.selector(o.filters)
	if err != nil {
		return err
	}
	client := t.scope.client
	release, err := client.hold()
	if err != nil {
		return err
	}
	defer release()

	s := &subscription[T]{observation: o, topic: t, observer: observer, board: feed.NewBoard()}
	s.log = client.conn.Log.With("topic", t.name)
	observing, stop := client.untilClosed(ctx)
	var telling sync.WaitGroup
	defer telling.Wait()
	defer stop()
	telling.Go(func() { s.tell(observing) })
	if o.group == "" {
		err = s.runAlone(observing, stop, selector)
	} else {
		err = client.conn.Join(observing, feed.Membership{
			Selector: selector, Group: o.group, GroupKey: client.groupKey, Name: o.member,
			Concurrency: o.concurrency, Timeout: o.memberTimeout, Attempt: s.attempt, Board: s.board,
		})
	}
	if err == nil && ctx.Err() == nil {
		return ErrClosed
	}
	return t.refusal(err)
}

type subscription[T any] struct {
	observation
	topic    Topic[T]
	observer Observer[T]
	board    *feed.Board
	log      *slog.Logger
}

func (s *subscription[T]) runAlone(ctx context.Context, stop func(), selector feed.Selector) error {
	records := queue.New(s.concurrency, func(e *feed.Entry) queue.Outcome {
		if ctx.Err() != nil {
			return queue.Outcome{}
		}
		result := s.attempt(ctx, e)
		return queue.Outcome{Retry: result.Err != nil && !result.Terminal, After: result.RequeueAfter}
	}, s.board.Begin)
	defer records.Close()
	defer stop()
	return s.topic.scope.client.conn.Watch(ctx, selector, feed.Sink{
		Put: func(entries []feed.Entry) {
			for _, e := range entries {
				// A record that waits must not keep its whole page in memory.
				e.Line = bytes.Clone(e.Line)
				records.Put(e.Key, e.Workspace, &e, e.Gone)
			}
		},
		Report: s.board.Report,
	})
}

// tell has a goroutine of its own, so that a slow callback delays no request and no cancellation.
func (s *subscription[T]) tell(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.board.Wake():
		}
		news, isReady := s.board.Take()
		if ctx.Err() != nil {
			return
		}
		for _, status := range news {
			if s.onStatus != nil {
				s.onStatus(statusOf(status))
			} else if status.Phase == feed.Stale {
				s.log.WarnContext(ctx, "an observer's records may be out of date", "workspace", s.topic.scope.name, "status", statusOf(status).String())
			}
		}
		if isReady && s.onReady != nil {
			s.onReady()
			s.onReady = nil
		}
	}
}

func (s *subscription[T]) attempt(ctx context.Context, e *feed.Entry) feed.Result {
	ctx, endSpan := startAttemptSpan(ctx, e, s.topic.name, s.group)
	result, err := s.call(ctx, e)
	endSpan(err)
	if err == nil {
		return feed.Result{RequeueAfter: result.RequeueAfter}
	}
	switch {
	case ctx.Err() != nil:
	case s.onError != nil:
		s.onError(&RecordError{Workspace: e.Workspace, Name: e.Name, Err: err})
	default:
		s.log.ErrorContext(ctx, "an observer failed", "workspace", e.Workspace, "record", e.Name, "error", err)
	}
	return feed.Result{Err: err, Terminal: IsTerminal(err)}
}

func (s *subscription[T]) call(ctx context.Context, e *feed.Entry) (result Result, err error) {
	if e.Err != nil {
		return result, Terminal(e.Err)
	}
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return s.observer(ctx, s.topic.take(e))
}
