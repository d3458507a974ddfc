package feed

import (
	"context"
	"slices"
	"sync"
)

// Sink takes what a watch has read. While one of its functions runs, no more than two further pages of a source are read.
type Sink struct {
	Put func([]Entry)
	// Report is given the status of every source whenever one changes.
	Report func([]Status)
	// Once stops the reading of a source when it is synced.
	Once bool
}

// update is what a reader has to tell.
type update struct {
	from       *followed
	entries    []Entry
	status     Status
	hasRecords bool
	// invalid is the bus's refusal of the request itself.
	invalid error
}

// followed is what a watch knows of one source's reader.
type followed struct {
	status     Status
	hasRecords bool
	unlisted   chan struct{}
	stop       context.CancelFunc
	isStopped  bool
}

type watch struct {
	conn     *Conn
	selector Selector
	sink     Sink
	// sources has one reader under "" unless there is a glob.
	sources    map[string]*followed
	sourceless Status
	updates    chan update
	goroutines sync.WaitGroup
}

// Watch passes changes to the sink, on the caller's goroutine, until ctx ends. It passes on no state twice, and no gone
// for a key that it has not passed on. Its only error is the *transport.Refusal of an invalid selector.
func (c *Conn) Watch(ctx context.Context, selector Selector, sink Sink) error {
	w := &watch{conn: c, selector: selector, sink: sink, sources: map[string]*followed{}, updates: make(chan update)}
	ctx, cancel := context.WithCancel(ctx)
	defer w.goroutines.Wait()
	defer cancel()
	listings := make(chan listing)
	if selector.Glob == "" {
		w.follow(ctx, "")
	} else {
		w.goroutines.Go(func() { c.followSources(ctx, selector, listings) })
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case u := <-w.updates:
			if u.invalid != nil {
				return u.invalid
			}
			w.apply(u)
		case l := <-listings:
			if isInvalid(l.err) {
				return l.err
			}
			w.review(ctx, l)
		}
	}
	return nil
}

func (w *watch) follow(ctx context.Context, source string) {
	ctx, stop := context.WithCancel(ctx)
	f := &followed{status: replaying, unlisted: make(chan struct{}, 1), stop: stop}
	w.sources[source] = f
	r := newReader(w.conn, w.selector, source, f.unlisted, func(u update) {
		u.from = f
		send(ctx, w.updates, u)
	})
	r.once = w.sink.Once
	w.goroutines.Go(func() { r.run(ctx) })
}

func (w *watch) apply(u update) {
	if u.from.isStopped {
		return
	}
	if len(u.entries) > 0 {
		w.sink.Put(u.entries)
	}
	u.from.hasRecords = u.hasRecords
	if u.from.status != u.status {
		u.from.status = u.status
		w.report()
	}
}

// review starts a reader for each new source. An unlisted source whose records remain may only have lost its lease with
// the bucket, so its reader stays, and finds out whether it was forgotten.
func (w *watch) review(ctx context.Context, l listing) {
	for _, source := range l.sources {
		if w.sources[source] == nil {
			w.follow(ctx, source)
		}
	}
	for source, f := range w.sources {
		switch {
		case l.err != nil || slices.Contains(l.sources, source):
		case f.hasRecords:
			select {
			case f.unlisted <- struct{}{}:
			default:
			}
		case f.status.Phase == Stale:
			f.stop()
			f.isStopped = true
			delete(w.sources, source)
		}
	}
	w.sourceless = l.sourceless
	w.report()
}

func (w *watch) report() {
	w.sink.Report(statusesOf(w.sources, func(f *followed) Status { return f.status }, w.sourceless))
}
