// Package queue runs the latest value of each key, as client-go's workqueue does for keys. It is not that queue because
// it also takes turns among lanes and tells when a first attempt has ended, and so that users need no client-go.
package queue

import (
	"container/list"
	"sync"
	"time"

	"contractbus/internal/backoff"
)

var retries = backoff.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Minute}

// Outcome says when a key runs again. With the zero value, that is when it is next put.
type Outcome struct {
	// Retry runs it after a backoff, which doubles with each Retry in a row.
	Retry bool
	// After runs it after so long.
	After time.Duration
}

// Queue runs up to a number of keys at a time, and one key never twice at once.
type Queue[V any] struct {
	concurrency int
	run         func(V) Outcome
	begin       func() (end func())
	stopped     sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job[V]
	// known has the keys that have run, and whose last value has not been run to its end.
	known map[string]struct{}
	// lanes has those with ready jobs, and turns has them in the order in which they are served.
	lanes   map[string]*lane
	turns   list.List
	workers int
	closed  bool
}

type lane struct {
	ready list.List
	turn  *list.Element
}

// A job is ready if it has a place, delayed if it has a timer, and otherwise running.
type job[V any] struct {
	key, lane string
	value     V
	isLast    bool
	// endAttempt is set while the value has had no attempt.
	endAttempt func()
	failures   int
	place      *list.Element
	timer      *time.Timer
}

// New makes a queue. It calls begin for a value that awaits its first attempt, and what begin returns once that attempt
// has ended or is no longer needed. Neither may use the queue.
func New[V any](concurrency int, run func(V) Outcome, begin func() (end func())) *Queue[V] {
	return &Queue[V]{
		concurrency: concurrency, run: run, begin: begin,
		jobs: map[string]*job[V]{}, known: map[string]struct{}{}, lanes: map[string]*lane{},
	}
}

// Put replaces a key's value and has it run as soon as may be, cutting short any delay. A value that isLast says that
// the key is gone. If the key has never run, it is withdrawn instead.
func (q *Queue[V]) Put(key, lane string, value V, isLast bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, exists := q.jobs[key]
	if _, isKnown := q.known[key]; q.closed || isLast && !isKnown {
		if exists && j.place != nil {
			q.unqueue(j)
			delete(q.jobs, key)
			j.endAttempt()
		}
		return
	}
	if !exists {
		j = &job[V]{key: key, lane: lane}
		q.jobs[key] = j
	}
	j.value, j.isLast = value, isLast
	if j.endAttempt == nil {
		j.endAttempt = q.begin()
	}
	if !exists || j.timer != nil {
		q.enqueue(j)
	}
}

// Close starts nothing more, and waits for the runs under way.
func (q *Queue[V]) Close() {
	q.mu.Lock()
	q.closed = true
	for _, j := range q.jobs {
		if j.timer != nil {
			j.timer.Stop()
		}
	}
	clear(q.jobs)
	q.mu.Unlock()
	q.stopped.Wait()
}

func (q *Queue[V]) enqueue(j *job[V]) {
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
	l := q.lanes[j.lane]
	if l == nil {
		l = &lane{}
		l.turn = q.turns.PushBack(l)
		q.lanes[j.lane] = l
	}
	j.place = l.ready.PushBack(j)
	if q.workers < q.concurrency {
		q.workers++
		q.stopped.Go(q.work)
	}
}

// unqueue also sends the job's lane to the back.
func (q *Queue[V]) unqueue(j *job[V]) {
	l := q.lanes[j.lane]
	l.ready.Remove(j.place)
	j.place = nil
	q.turns.MoveToBack(l.turn)
	if l.ready.Len() == 0 {
		q.turns.Remove(l.turn)
		delete(q.lanes, j.lane)
	}
}

func (q *Queue[V]) work() {
	q.mu.Lock()
	for !q.closed && q.turns.Len() > 0 {
		j := q.turns.Front().Value.(*lane).ready.Front().Value.(*job[V])
		q.unqueue(j)
		q.known[j.key] = struct{}{}
		value, endAttempt := j.value, j.endAttempt
		j.endAttempt = nil
		q.mu.Unlock()
		outcome := q.run(value)
		if endAttempt != nil {
			endAttempt()
		}
		q.mu.Lock()
		q.finish(j, outcome)
	}
	q.workers--
	q.mu.Unlock()
}

func (q *Queue[V]) finish(j *job[V], outcome Outcome) {
	delay := outcome.After
	if outcome.Retry {
		j.failures++
		delay = retries.After(j.failures)
	} else {
		j.failures = 0
	}
	switch {
	case q.closed:
	case j.endAttempt != nil:
		q.enqueue(j)
	case delay > 0:
		var timer *time.Timer
		timer = time.AfterFunc(delay, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			if j.timer == timer && !q.closed {
				q.enqueue(j)
			}
		})
		j.timer = timer
	default:
		delete(q.jobs, j.key)
		if j.isLast {
			delete(q.known, j.key)
		}
	}
}
