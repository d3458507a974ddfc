package feed

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Result is how an attempt has ended. The zero value says that the group has finished with that state.
type Result struct {
	RequeueAfter time.Duration
	Err          error
	Terminal     bool
}

// Membership describes one member of a group.
type Membership struct {
	Selector
	Group, GroupKey, Name string
	Concurrency           int
	// Timeout is how long the member may be silent before it loses its records.
	Timeout time.Duration
	// Attempt works on a record. Its context ends before the record can go to another member.
	Attempt func(context.Context, *Entry) Result
	Board   *Board
}

// member has a loop for each source. One goroutine owns all their state, and waits for no attempt or request.
// Other goroutines post functions to it.
type member struct {
	Membership
	conn *Conn
	// life ends when the member begins to leave, and requests once it has left.
	life, requests context.Context
	fail           context.CancelFunc
	invalid        error
	posted         chan func()
	goroutines     sync.WaitGroup

	// loops has one under "" unless there is a glob.
	loops      map[string]*workLoop
	sourceless Status
	// cursors are those of sources that have gone. If one returns, its cursor shows whether the group has lost its place.
	cursors map[string]string
	// running has the keys of the attempts under way. A cancelled one keeps its key from running again until it ends.
	running map[string]bool
}

// Join works as a member of a group until ctx ends and every attempt has returned. Its only error is the
// *transport.Refusal of an invalid membership.
func (c *Conn) Join(ctx context.Context, membership Membership) error {
	m := &member{
		Membership: membership, conn: c, posted: make(chan func(), 256),
		loops: map[string]*workLoop{}, cursors: map[string]string{}, running: map[string]bool{},
	}
	defer m.goroutines.Wait()
	m.life, m.fail = context.WithCancel(ctx)
	defer m.fail()
	var abandon context.CancelFunc
	m.requests, abandon = context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()

	listings := make(chan listing)
	if m.Glob == "" {
		m.loops[""] = newWorkLoop(m, "", "")
	} else {
		m.goroutines.Go(func() { c.followSources(m.life, m.Selector, listings) })
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !m.isLeaving() {
		timer.Reset(m.step())
		select {
		case <-m.life.Done():
		case <-timer.C:
		case l := <-listings:
			m.review(l)
		case event := <-m.posted:
			event()
			// One request then reports all the attempts that have ended by now.
			for range len(m.posted) {
				(<-m.posted)()
			}
		}
	}
	m.leave()
	return m.invalid
}

func (m *member) isLeaving() bool { return m.life.Err() != nil }

func (m *member) post(event func()) { send(m.requests, m.posted, event) }

func (m *member) refused(err error) {
	m.invalid = err
	m.fail()
}

// step does what is due, and returns how long it is until more is.
func (m *member) step() time.Duration {
	now := time.Now()
	for _, l := range m.loops {
		l.held.expire(now)
	}
	for len(m.running) < m.Concurrency {
		if !m.startOldest() {
			break
		}
	}
	next := now.Add(time.Minute)
	for _, l := range m.loops {
		if l.isDue(now) {
			l.ask()
		}
	}
	for _, l := range m.loops {
		next = earliest(next, earliest(l.askAt, l.held.deadline))
	}
	return time.Until(next)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// startOldest begins an attempt at the record that has waited longest, if there is one.
func (m *member) startOldest() bool {
	var oldest *assignment
	var from *workLoop
	for _, l := range m.loops {
		i := slices.IndexFunc(l.held.unstarted, func(a *assignment) bool { return !m.running[a.Key] })
		if i >= 0 && (oldest == nil || l.held.unstarted[i].arrivedAt.Before(oldest.arrivedAt)) {
			oldest, from = l.held.unstarted[i], l
		}
	}
	if oldest == nil {
		return false
	}
	m.running[oldest.Key] = true
	ctx := from.held.start(oldest)
	m.goroutines.Go(func() {
		began := time.Now()
		result := m.Attempt(ctx, oldest.Entry)
		// An attempt that returns after its context has ended may have stopped halfway.
		took, isWhole := time.Since(began), ctx.Err() == nil
		m.post(func() {
			delete(m.running, oldest.Key)
			from.held.finish(oldest, result, took, isWhole)
			from.attemptEnded()
		})
	})
	return true
}

// roomFor says how many more records the member may ask of a source. With several, each may give one record more than
// there is room for, so that an idle source has a request waiting. A source whose record had to be given back has the
// next free slot, and of two such the one that has waited longer, so a busy source cannot shut another out.
func (m *member) roomFor(l *workLoop) int {
	free, ahead := m.Concurrency, 0
	for _, other := range m.loops {
		free -= other.held.size()
		if other.isOwed() && (!l.isOwed() || other.held.startedAt.Before(l.held.startedAt)) {
			ahead++
		}
	}
	if ahead > 0 {
		return max(free-ahead, 0)
	}
	least := 0
	if len(m.loops) > 1 && !l.isOwed() && len(l.held.unstarted) == 0 {
		least = 1
	}
	return max(free+l.held.readAhead, least)
}

func (m *member) review(listed listing) {
	if isInvalid(listed.err) {
		m.refused(listed.err)
		return
	}
	for _, source := range listed.sources {
		if m.loops[source] == nil {
			m.loops[source] = newWorkLoop(m, source, m.cursors[source])
		}
	}
	for source, l := range m.loops {
		if listed.err == nil && !slices.Contains(listed.sources, source) && l.status.Phase == Stale && l.held.size() == 0 {
			m.cursors[source] = l.cursor
			l.held.release(context.Canceled)
			delete(m.loops, source)
		}
	}
	m.sourceless = listed.sourceless
	m.report()
}

func (m *member) report() {
	m.Board.Report(statusesOf(m.loops, func(l *workLoop) Status { return l.status }, m.sourceless))
}
