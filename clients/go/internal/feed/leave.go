package feed

import (
	"context"
	"time"
)

// A leader forgets a member that has left. So a request that arrived after the last one would join the member again,
// and hold its records for the whole timeout. Requests can overtake each other, and this file keeps that from lasting.

// leaveTimeout is how long a member whose attempts have ended waits for the leaders to confirm that it has left.
const leaveTimeout = 3 * time.Second

// farewell is what a loop has told its leader since the member began to leave.
type farewell struct {
	isBegun bool
	// holding is how many records its latest request named.
	holding int
	// isFinal is set if that request named none, and overlapped no other.
	isFinal bool
}

// leave gives each record back once no attempt at it runs.
func (m *member) leave() {
	for _, l := range m.loops {
		l.held.release(context.Canceled)
	}
	ticks := time.Tick(linger)
	var patience <-chan time.Time
	for isTick := false; ; {
		isAsking := false
		for _, l := range m.loops {
			l.sayLeaving(isTick)
			isAsking = isAsking || l.open > 0
		}
		if len(m.running) == 0 && !isAsking {
			return
		} else if len(m.running) == 0 && patience == nil {
			patience = time.After(leaveTimeout)
		}
		select {
		case event := <-m.posted:
			event()
			isTick = false
		case <-ticks:
			isTick = true
		case <-patience:
			return
		}
	}
}

// sayLeaving sends a request if one is due. Those that overlap each other are a tick apart.
func (l *workLoop) sayLeaving(isTick bool) {
	holding, told := l.held.size(), l.farewell
	isDue := isTick && (!told.isBegun || holding != told.holding)
	if holding == 0 {
		// A leader answers a request that it holds as soon as another comes.
		isDue = isDue || !told.isBegun || l.open == 0 || isTick && !l.isAsking
	}
	// The cursor is all that identifies a member.
	if isDue && !told.isFinal && l.cursor != "" {
		l.farewell = farewell{isBegun: true, holding: holding, isFinal: holding == 0 && l.open == 0}
		l.ask()
	}
}
