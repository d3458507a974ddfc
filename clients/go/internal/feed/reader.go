package feed

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"contractbus/internal/transport"
)

// A leader that dies says nothing, so a subscriber learns of it only when this wait is overdue.
const watchWait = 2 * time.Second

// errReplay ends a round of reading whose cursor no longer stands for the held records.
var errReplay = errors.New("a replay is needed")

// reader repeats the watch's request for one subscription and one source. Only its own goroutine uses its fields.
type reader struct {
	conn     *Conn
	selector Selector
	source   string
	once     bool
	tell     func(update)
	// unlisted has a value when the source is missing from the list of sources.
	unlisted <-chan struct{}
	// forgotten is nil until there are records that could be forgotten.
	forgotten  chan string
	goroutines sync.WaitGroup

	health health
	status Status
	held   heldRecords
	cursor string
	// isResetting is set from the start of a replay until the records that it did not give have been dropped.
	isResetting bool
	// isPaging is set if the last page said that more would follow at once.
	isPaging   bool
	reviewedAt time.Time
}

func newReader(conn *Conn, selector Selector, source string, unlisted <-chan struct{}, tell func(update)) *reader {
	return &reader{
		conn: conn, selector: selector, source: source, unlisted: unlisted, tell: tell,
		health: newHealth(conn.logFor(selector, source)), status: replaying, held: heldRecords{records: map[string]*heldRecord{}},
	}
}

func (r *reader) run(ctx context.Context) {
	r.conn.readers.Add(1)
	defer r.conn.readers.Add(-1)
	defer r.goroutines.Wait()
	for {
		switch err := r.read(ctx); {
		case err == nil || ctx.Err() != nil:
			return
		case errors.Is(err, errReplay):
		case isInvalid(err) && r.cursor == "":
			r.tell(update{invalid: err})
			return
		default:
			status, delay := r.health.failed(err, r.status)
			r.publish(ctx, nil, status)
			pause, stop := context.WithTimeout(ctx, delay)
			_ = r.await(ctx, pause.Done(), nil)
			stop()
		}
	}
}

// pendingPage is a request under way. Its page and its error are set once done is closed.
type pendingPage struct {
	done, overdue chan struct{}
	page          *reply
	err           error
}

func (r *reader) ask(ctx context.Context, after *reply, wait time.Duration) *pendingPage {
	p := &pendingPage{done: make(chan struct{}), overdue: make(chan struct{})}
	question := pageQuestion{r.selector.route("watch", r.source), r.selector.Filters, r.cursor, wait, after, func() { close(p.overdue) }}
	r.goroutines.Go(func() {
		defer close(p.done)
		p.page, p.err = r.conn.askPage(ctx, question)
	})
	return p
}

// read asks for page after page, until a request fails. It returns nil only if the reader is to stop once synced.
func (r *reader) read(ctx context.Context) error {
	requests, abandon := context.WithCancel(ctx)
	defer abandon()
	// The cursor may say that the subscriber has been told the state, although it has since counted itself stale.
	next := r.ask(requests, nil, 0)
	// The pages that were under way before an outage lack what has changed during it, so their synced does not count.
	isOutdated := r.isPaging
	for {
		if err := r.await(ctx, next.done, next.overdue); err != nil {
			return err
		}
		page, err := next.page, next.err
		if err != nil {
			return err
		}
		if isOutdated && !page.hasMore() {
			if isOutdated = false; page.State == Synced {
				page.State = Replaying
			}
		}
		if page.hasMore() {
			next = r.ask(requests, page, 0)
		}
		if err := r.apply(ctx, page); err != nil {
			return err
		}
		if !page.hasMore() {
			if r.once && page.State == Synced {
				return nil
			}
			next = r.ask(requests, page, watchWait)
		}
	}
}

// apply changes the records and the cursor together or not at all, since the cursor says which records are held.
func (r *reader) apply(ctx context.Context, page *reply) error {
	entries, err := r.selector.decodeAll(page)
	if err != nil {
		return err
	}
	if page.Reset {
		r.held.reset()
		r.isResetting = true
	}
	r.cursor, r.isPaging = page.Cursor, page.hasMore()
	r.publish(ctx, r.news(entries), r.status)
	status := page.status()
	switch {
	case page.State == Synced && page.hasMore():
		status = r.status
	case page.State == Synced:
		if err := r.reviewMissing(ctx); err != nil {
			return err
		}
	case page.State == Replaying && r.status.Phase == Synced && !r.isResetting:
		// Changes that take more than one page are no reason to doubt a subscriber that is synced.
		status = r.status
	}
	r.health.answered()
	r.publish(ctx, nil, status)
	return nil
}

// reviewMissing drops the records that a replay did not give. Those of an unserved workspace are kept. The cursor does
// not cover them, so it asks about them again and again.
func (r *reader) reviewMissing(ctx context.Context) error {
	switch {
	case r.held.missing == 0:
	case r.isResetting:
		gones, err := r.gonesOfMissing(ctx)
		if err != nil {
			return err
		}
		r.drop(ctx, gones)
	case r.status.Phase == Synced && time.Since(r.reviewedAt) < watchWait:
		return nil
	default:
		if areStored, err := r.areStillStored(ctx); err != nil {
			return err
		} else if !areStored {
			r.cursor = ""
			return errReplay
		}
	}
	r.isResetting, r.reviewedAt = false, time.Now()
	return nil
}

// news applies changes to the held records, and keeps those that the subscriber must be given.
func (r *reader) news(entries []Entry) []Entry {
	return slices.DeleteFunc(entries, func(e Entry) bool { return !r.held.apply(&e) })
}

func (r *reader) drop(ctx context.Context, gones [][]byte) {
	// These lines were written here, so they can be read.
	entries, _ := r.selector.decodeAll(&reply{lines: gones})
	r.publish(ctx, r.news(entries), r.status)
}

func (r *reader) publish(ctx context.Context, entries []Entry, status Status) {
	hasChanged := status != r.status
	r.status = status
	if r.forgotten == nil && r.hasUnvouchedRecords() {
		tokens := make(chan string)
		r.forgotten = tokens
		r.goroutines.Go(func() { r.conn.Transport.HearForgotten(ctx, r.selector.route("", r.source), tokens) })
	}
	if hasChanged || len(entries) > 0 {
		r.tell(update{entries: entries, status: status, hasRecords: len(r.held.records) > 0})
	}
}

// hasUnvouchedRecords reports whether it holds records that no leader vouches for. Only those can be forgotten.
func (r *reader) hasUnvouchedRecords() bool {
	if r.status.Phase == Synced {
		return r.held.missing > 0 && !r.isResetting
	}
	return r.status.Phase == Stale && len(r.held.records) > 0
}

// await waits for done, and meanwhile hears of what is forgotten.
func (r *reader) await(ctx context.Context, done, overdue <-chan struct{}) error {
	for {
		var err error
		select {
		case <-done:
			return nil
		case <-overdue:
			overdue = nil
			r.publish(ctx, nil, silence)
		case token := <-r.forgotten:
			err = r.forget(ctx, func(workspace string) bool { return transport.EncodeToken(workspace) == token })
		case <-r.unlisted:
			// After an error, the next listing brings the question back.
			if isForgotten, _ := r.conn.Transport.IsForgotten(ctx, r.source); isForgotten {
				err = r.forget(ctx, func(string) bool { return true })
			}
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) forget(ctx context.Context, isForgotten func(workspace string) bool) error {
	if !r.hasUnvouchedRecords() {
		return nil
	}
	var gones [][]byte
	for _, record := range r.held.records {
		if isForgotten(record.workspace) && (r.status.Phase == Stale || record.replay != r.held.replay) {
			gones = append(gones, goneOf(record, departure{}))
		}
	}
	r.drop(ctx, gones)
	if r.status.Phase == Synced || len(gones) == 0 {
		return nil
	}
	// The cursor would tell a later leader that these records are still held.
	r.cursor = ""
	return errReplay
}
