package feed

import (
	"context"
	"time"
)

// leaveTimeout is how long a member whose attempts have ended waits for the leaders to confirm that it has left.
const leaveTimeout = 3 * time.Second

// farewell is what a loop has told its leader since the member began to leave.
type farewell struct {
	isBegun bool
	// holding is how many records its latest request named.
	holding int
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

// sayLeaving sends a request if there is news: at once when no record is left, and until then at a tick.
func (l *workLoop) sayLeaving(isTick bool) {
	news := farewell{isBegun: true, holding: l.held.size()}
	// The cursor is all that identifies a member.
	if news != l.farewell && (isTick || news.holding == 0) && l.cursor != "" {
		l.farewell = news
		l.ask()
	}
}
