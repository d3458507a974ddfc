package feed

import (
	"maps"
	"slices"
	"sync"
)

// Board decides what a subscriber is told of each source: stale at once, and synced after the records before it.
// It calls nothing, so a slow subscriber holds up no feed.
type Board struct {
	mu    sync.Mutex
	slots map[string]*slot
	// begun numbers the records that have awaited a first attempt, and open counts those that still do.
	begun, open int
	news        []Status
	isReady     bool
	wake        chan struct{}
}

type slot struct {
	wanted, told Status
	// Before synced is told, so many of the records up to the number lastBegun must have had their attempt.
	remaining, lastBegun int
}

// NewBoard returns a board with no source.
func NewBoard() *Board { return &Board{slots: map[string]*slot{}, wake: make(chan struct{}, 1)} }

// Begin holds back each later synced until end is called.
func (b *Board) Begin() (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.begun++
	b.open++
	number := b.begun
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.open--
		for _, s := range b.slots {
			if s.remaining > 0 && number <= s.lastBegun {
				if s.remaining--; s.remaining == 0 {
					b.tell(s, s.wanted)
					b.reviewReady()
				}
			}
		}
	}
}

// Report takes the status of every source. A source that is left out is no longer served.
func (b *Board) Report(statuses []Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.slots
	b.slots = make(map[string]*slot, len(statuses))
	for _, status := range statuses {
		s := before[status.Source]
		if s == nil {
			s = &slot{}
		}
		delete(before, status.Source)
		b.slots[status.Source] = s
		b.want(s, status)
	}
	// A status that names no source speaks for all of them.
	if b.slots[""] == nil {
		for source, s := range before {
			if source != "" {
				b.tell(s, Status{Phase: Stale, Reason: notServed, Source: source})
			}
		}
	}
	b.reviewReady()
}

func (b *Board) want(s *slot, status Status) {
	if s.wanted == status {
		return
	}
	s.wanted, s.remaining = status, 0
	switch {
	case status.Phase == Synced && b.open > 0:
		s.remaining, s.lastBegun = b.open, b.begun
	case status.Phase != Replaying:
		b.tell(s, status)
	case s.told.Phase == Synced:
		b.tell(s, Status{Phase: Stale, Reason: repairing, Source: status.Source})
	}
}

func (b *Board) tell(s *slot, status Status) {
	if s.told != status {
		s.told = status
		b.news = append(b.news, status)
		b.signal()
	}
}

// reviewReady looks for one source that is synced, while every other is synced or has failed.
func (b *Board) reviewReady() {
	isAnySynced := false
	for _, s := range b.slots {
		if b.isReady || s.told != s.wanted || s.told.Reason == starting {
			return
		}
		isAnySynced = isAnySynced || s.told.Phase == Synced
	}
	if isAnySynced {
		b.isReady = true
		b.signal()
	}
}

func (b *Board) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Wake has a value when Take may have something new.
func (b *Board) Wake() <-chan struct{} { return b.wake }

// Take returns what the subscriber has yet to be told, and whether it has ever been ready.
func (b *Board) Take() (news []Status, isReady bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	news, b.news = b.news, nil
	return news, b.isReady
}

// Overall is synced if every source is, and has no Phase while one has yet to say. Sources that do not serve the topic
// count only if no source does.
func (b *Board) Overall() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	var told []Status
	for _, source := range slices.Sorted(maps.Keys(b.slots)) {
		told = append(told, b.slots[source].told)
	}
	if len(told) == 0 {
		return Status{}
	}
	return slices.MinFunc(told, func(a, b Status) int { return urgency(b) - urgency(a) })
}

func urgency(status Status) int {
	switch {
	case status.Reason == notServed:
		return 0
	case status.Phase == Synced:
		return 1
	case status.Phase != Stale:
		return 2
	case !status.Permanent:
		return 3
	}
	return 4
}
