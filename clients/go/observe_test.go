package contractbus

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/trace"

	"contractbus/internal/transport"
)

// worker is an observer whose attempts a test ends by hand.
type worker struct {
	story
	outcomes chan error
	ended    chan error
}

func startWorker(topic Topic[EventRecord], options ...ObserveOption) *worker {
	w := &worker{outcomes: make(chan error), ended: make(chan error, 1)}
	go func() {
		w.ended <- topic.Observe(context.Background(), func(ctx context.Context, change Change[EventRecord]) (Result, error) {
			w.add(wordOf(change) + change.Data.Event.Spec.Tag)
			select {
			case err := <-w.outcomes:
				return Result{}, err
			case <-ctx.Done():
				w.add(context.Cause(ctx).Error())
				return Result{}, nil
			}
		}, append([]ObserveOption{WithConcurrency(1)}, options...)...)
	}()
	return w
}

func (w *worker) finish(err error) {
	w.outcomes <- err
	synctest.Wait()
}

func TestWorkspacesTakeTurns(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		l.list(false, "eu")
		w := startWorker(c.Workspaces("**").Events())
		l.next().page("1", "synced", reset, event("busy a", "1"))
		l.next().page("2", "synced", "", event("busy b", "1"), event("busy c", "1"), event("quiet d", "1"))
		for range 3 {
			w.finish(nil)
		}
		w.expect(t, "+a1", "+b1", "+d1", "+c1")
	})
}

func TestTheObserverHearsOfNoGoneForARecordThatItNeverSaw(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		var ready story
		w := startWorker(c.Workspace("ws").Events().Topic, OnReady(func() { ready.add("ready") }))
		l.next().page("1", "synced", reset, event("seen", "1"), event("unseen", "1"))
		l.next().page("2", "synced", "", gone("unseen"), gone("seen"))
		ready.expect(t)
		w.finish(nil)
		w.finish(nil)
		w.expect(t, "+seen1", "-seen")
		ready.expect(t, "ready")
	})
}

func TestRetriesBackOffAndEachGetsItsOwnCopy(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		attempts := make(chan time.Time)
		go func() {
			_ = c.Workspace("ws").Events().Observe(t.Context(), func(_ context.Context, change Change[EventRecord]) (Result, error) {
				if change.Data.Event.Metadata.Labels["tier"] != "gold" {
					t.Error("an attempt sees what an earlier one has modified")
				}
				clear(change.Data.Event.Metadata.Labels)
				attempts <- time.Now()
				return Result{}, errors.New("failed")
			})
		}()
		l.next().page("1", "synced", reset, line("a", `"event":{"metadata":{"labels":{"tier":"gold"}}}`))
		last := <-attempts
		for failures := range 11 {
			now, most := <-attempts, min(500*time.Millisecond<<failures, 5*time.Minute)
			if delay := now.Sub(last); delay > most || delay < most*3/4 {
				t.Fatalf("retry %d came after %s", failures+1, delay)
			}
			last = now
		}
	})
}

func TestATraceGoesFromAChangeToTheWritesOfItsObserver(t *testing.T) {
	const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	for given, want := range map[string]string{traceparent: traceparent, "malformed": "", "": ""} {
		withLeader(t, func(t *testing.T, l *leader, c *Client) {
			events := c.Workspace("ws").Events()
			outer := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
			go func() {
				_ = events.Observe(outer, func(ctx context.Context, change Change[EventRecord]) (Result, error) {
					return Result{}, events.Delete(ctx, EventRef{Name: change.Name})
				})
			}()
			l.next().page("1", "synced", reset, line("a", `"traceparent":"`+given+`"`))
			write := l.next()
			if write.Verb == "" {
				write = l.next()
			}
			equal(t, write.Traceparent, want)
			write.answer("{}")
		})
	}
}

func TestCloseEndsAnObserverWithErrClosed(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		w := startWorker(c.Workspace("ws").Events().Topic)
		l.next().page("1", "synced", reset, event("a", "1"))
		equal(t, c.Close(), nil)
		w.expect(t, "+a1", ErrClosed.Error())
		equal(t, <-w.ended, ErrClosed)
	})
}

func TestAMemberCancelsItsAttemptAtFourFifthsOfItsTimeoutAndReportsNoResult(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		w := startWorker(c.Workspace("ws").Events().Topic, InGroup("g"))
		first := l.next("timeoutMs", 10000)
		// The lease counts from when the request was sent.
		time.Sleep(time.Second)
		first.page("1", "synced", "", event("a", "1"))
		l.next("holding", []string{"a@1"}, "concurrency", 1)
		time.Sleep(7*time.Second - linger - time.Millisecond)
		w.expect(t, "+a1")
		time.Sleep(time.Millisecond)
		w.expect(t, ErrLeaseEnded.Error())

		for len(l.asked) > 0 {
			<-l.asked
		}
		for q := l.next(); ; q = l.next() {
			if q.Service == "work" {
				equal(t, []any{q.body["finished"], q.body["holding"]}, []any{nil, nil})
				return
			}
		}
	})
}

// blockedLog stands for a pipe that nobody reads.
type blockedLog chan struct{}

func (b blockedLog) Write(text []byte) (int, error) {
	<-b
	return len(text), nil
}

func TestALeaseEndsInTimeThoughTheLogBlocks(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		blocked := make(blockedLog)
		defer close(blocked)
		c.conn.Log = slog.New(slog.NewTextHandler(blocked, nil))
		w := startWorker(c.Workspace("ws").Events().Topic, InGroup("g"))
		l.next().page("1", "synced", "", event("a", "1"))
		l.next().answer("unreadable")
		time.Sleep(8 * time.Second)
		w.expect(t, "+a1", ErrLeaseEnded.Error())
	})
}

func TestARecordThatWaitsDoesNotKeepItsPageInMemory(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		w := startWorker(c.Workspace("ws").Events().Topic)
		l.next().page("1", "synced", reset, event("slow", "1"))
		var page weak.Pointer[byte]
		l.next().replies <- func() ([]byte, error) {
			data := []byte(`{"cursor":"2","state":"synced","changes":[` + "\n" + event("waiting", "1") + "\n]}")
			page = weak.Make(&data[0])
			return data, nil
		}
		l.next().page("3", "synced", "", event("last", "1"))
		runtime.GC()
		equal(t, page.Value() == nil, true)
		w.finish(nil)
		w.expect(t, "+slow1", "+waiting1")
	})
}

// linger is how long a member with no room waits before it asks again.
const linger = 50 * time.Millisecond

func TestAMemberRepeatsAResultUntilALeaderHasItAndUsesNoOvertakenReply(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		w := startWorker(c.Workspace("ws").Events().Topic, InGroup("g"))
		l.next("sequence", 1).page("1", "synced", "", event("a", "1"))
		overtaken := l.next("sequence", 2)
		w.finish(Terminal(errors.New("no")))
		result := []any{map[string]any{"ackId": "a@1", "error": "no", "terminal": true}}
		l.next("finished", result, "holding", nil).answer(`{"error":{"code":"unavailable","message":"stopping"}}`)
		l.next("finished", result, "waitMs", 0).page("3", "synced", "")
		overtaken.page("2", "synced", "", event("b", "1"))
		l.next("cursor", "3", "finished", nil)
		w.expect(t, "+a1")
	})
}

func TestAMemberThatLeavesHoldsItsRecordUntilTheObserverHasReturned(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		ctx, stop := context.WithCancel(t.Context())
		finish, ended := make(chan struct{}), make(chan error)
		go func() {
			ended <- c.Workspace("ws").Events().Observe(ctx, func(context.Context, Change[EventRecord]) (Result, error) {
				<-finish
				return Result{}, nil
			}, InGroup("g"), WithConcurrency(1))
		}()
		l.next().page("1", "synced", "", event("a", "1"))
		stop()
		l.next("leaving", true, "holding", []string{"a@1"}).page("2", "synced", "")
		close(finish)
		l.next("leaving", true, "holding", nil, "finished", nil).page("3", "synced", "")
		equal(t, <-ended, nil)
	})
}

func TestAMemberThatHasLeftBeginsNoWorkFromALateReply(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		w := startWorker(c.Workspace("ws").Events().Topic, InGroup("g"))
		l.next().page("1", "synced", "")
		late := l.next("leaving", nil)
		go c.Close()
		l.next("leaving", true).page("2", "synced", "")
		late.page("3", "synced", "", event("a", "1"))
		equal(t, <-w.ended, ErrClosed)
		w.expect(t)
	})
}

func TestAMemberGivesBackWhatItCannotBeginAndThatSourceHasTheNextSlot(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		l.list(false, "eu", "us")
		w := startWorker(c.Workspaces("**").Events(), InGroup("g"))
		latest := map[string]*question{}
		collect := func() {
			time.Sleep(3 * linger)
			for synctest.Wait(); len(l.asked) > 0; {
				q := l.next()
				latest[q.Source] = q
			}
		}
		collect()
		latest["eu"].page("1", "synced", "", event("eu a", "1"))
		latest["us"].page("1", "synced", "", event("us b", "1"))
		collect()
		equal(t, []any{latest["us"].body["holding"], latest["us"].body["concurrency"]}, []any{nil, 0.0})

		w.finish(nil)
		collect()
		equal(t, []any{latest["eu"].body["concurrency"], latest["us"].body["concurrency"]}, []any{0.0, 1.0})
		w.expect(t, "+a1")
	})
}

func TestAGroupThatLostItsPlaceIsRepairingUntilSynced(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		var told story
		startWorker(c.Workspace("ws").Events().Topic, InGroup("g"), OnStatus(func(status Status) { told.add(status.String()) }))
		l.next().page("1", "synced", "")
		l.next().page("2", "replaying", reset)
		l.next().page("3", "synced", "")
		l.next().fail(transport.Unsent)
		l.next().answer(`{"synced":false,"reason":"source-down"}`)
		told.expect(t, "synced", "stale (repairing)", "synced", "stale (source-down)")
	})
}
