package feed

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// Attempts this quick take less time than a request, so a member that keeps making them asks for records ahead.
	quickAttempt  = 2 * time.Millisecond
	mostReadAhead = 64
	// errorLength is as much of an error as a leader keeps.
	errorLength = 200
)

// ErrLeaseEnded is why an attempt is cancelled while its member goes on.
var ErrLeaseEnded = errors.New("contractbus: no leader has answered in time, so the record may go to another member")

// assignment is a record that a leader has handed out.
type assignment struct {
	*Entry
	arrivedAt time.Time
	// settled is called once the record has had its attempt, or is given back.
	settled func()
}

type workResult struct {
	AckID          string `json:"ackId"`
	RequeueAfterMs int64  `json:"requeueAfterMs,omitzero"`
	Error          string `json:"error,omitzero"`
	Terminal       bool   `json:"terminal,omitzero"`
}

// holdings are what a member has from one leader: its records, the results that it has yet to hand in, and its lease.
type holdings struct {
	unstarted []*assignment
	// running and results go by ackId.
	running map[string]struct{}
	results map[string]workResult
	// readAhead grows by one with each quick attempt, and halves with any other.
	readAhead int
	startedAt time.Time

	// At deadline the leader may be about to give the records to others, and lease ends. It is zero without a lease.
	deadline time.Time
	lease    context.Context
	endLease context.CancelCauseFunc
	// timer ends the lease even while the member's goroutine is held up, as by a log that nobody reads.
	timer *time.Timer
}

func (h *holdings) size() int { return len(h.unstarted) + len(h.running) }

// report names each record that is held. A result for which there is no room is named as held, and follows later.
func (h *holdings) report(bytes int) (finished []workResult, holding []string) {
	holding = slices.Collect(maps.Keys(h.running))
	for _, a := range h.unstarted {
		holding = append(holding, a.AckID)
	}
	for ackID, result := range h.results {
		if bytes <= 0 {
			holding = append(holding, ackID)
			continue
		}
		finished = append(finished, result)
		bytes -= len(encode(result.Error))
	}
	return finished, holding
}

// confirm takes note that a leader has had these results, and keeps the records until deadline at the least. It
// reports whether there is a lease.
func (h *holdings) confirm(life context.Context, finished []workResult, deadline time.Time) bool {
	for _, result := range finished {
		delete(h.results, result.AckID)
	}
	now := time.Now()
	h.expire(now)
	if deadline.After(now) && deadline.After(h.deadline) {
		if h.deadline.IsZero() || !h.timer.Stop() {
			h.release(ErrLeaseEnded)
			lease, end := context.WithCancelCause(life)
			h.lease, h.endLease, h.timer = lease, end, time.AfterFunc(time.Until(deadline), func() { end(ErrLeaseEnded) })
		}
		h.timer.Reset(time.Until(deadline))
		h.deadline = deadline
	}
	return !h.deadline.IsZero()
}

func (h *holdings) expire(now time.Time) {
	if !now.Before(h.deadline) {
		h.release(ErrLeaseEnded)
	}
}

// release cancels the attempts under way, and lets go of the other records.
func (h *holdings) release(cause error) {
	if !h.deadline.IsZero() {
		h.timer.Stop()
		h.endLease(cause)
		h.deadline = time.Time{}
		h.giveBack(time.Now().Add(time.Hour))
	}
}

// giveBack lets go of each record that has waited for a free slot since before a time. It reports whether there was any.
func (h *holdings) giveBack(before time.Time) bool {
	count := 0
	for ; count < len(h.unstarted) && h.unstarted[count].arrivedAt.Before(before); count++ {
		h.unstarted[count].settled()
		h.readAhead = 0
	}
	h.unstarted = slices.Delete(h.unstarted, 0, count)
	return count > 0
}

// has reports whether an attempt has been handed out before, as in a reply that another has overtaken.
func (h *holdings) has(ackID string) bool {
	_, isRunning := h.running[ackID]
	_, hasEnded := h.results[ackID]
	return isRunning || hasEnded || slices.ContainsFunc(h.unstarted, func(a *assignment) bool { return a.AckID == ackID })
}

// start returns the attempt's context.
func (h *holdings) start(a *assignment) context.Context {
	h.unstarted = slices.DeleteFunc(h.unstarted, func(other *assignment) bool { return other == a })
	h.running[a.AckID] = struct{}{}
	h.startedAt = time.Now()
	return h.lease
}

func (h *holdings) finish(a *assignment, result Result, took time.Duration, isWhole bool) {
	delete(h.running, a.AckID)
	a.settled()
	if took < quickAttempt {
		h.readAhead = min(h.readAhead+1, mostReadAhead)
	} else {
		h.readAhead /= 2
	}
	if isWhole {
		h.results[a.AckID] = result.onWire(a.AckID)
	}
}

func (r Result) onWire(ackID string) workResult {
	if r.Err != nil {
		text := []rune(r.Err.Error())
		if len(text) == 0 {
			text = []rune("the observer failed")
		}
		return workResult{AckID: ackID, Error: string(text[:min(len(text), errorLength)]), Terminal: r.Terminal}
	}
	// It rounds up, since 0 would say that the record is done. A leader's timers hold 31 bits.
	milliseconds := math.Ceil(float64(r.RequeueAfter) / float64(time.Millisecond))
	return workResult{AckID: ackID, RequeueAfterMs: int64(min(max(milliseconds, 0), math.MaxInt32))}
}
