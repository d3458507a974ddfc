package feed

import (
	"errors"
	"log/slog"
	"time"

	"contractbus/internal/backoff"
	"contractbus/internal/transport"
)

// Phase is how far a source's records have come.
type Phase string

// The phases are the states of a page.
const (
	Replaying Phase = "replaying"
	Synced    Phase = "synced"
	Stale     Phase = "stale"
)

// The reasons for being stale that this package gives or acts on.
const (
	starting   = "starting"
	forbidden  = "forbidden"
	repairing  = "repairing"
	notServed  = "not-served"
	unanswered = "unanswered"
)

// Status is that of one source. Source is empty unless the subscription has a glob.
type Status struct {
	Phase                  Phase
	Source, Reason, Detail string
	Permanent              bool
}

var (
	replaying = Status{Phase: Replaying}
	silence   = Status{Phase: Stale, Reason: unanswered}
)

// StatusAfter says what a failed request means to a subscriber. It has a Detail unless the bus was merely silent.
func StatusAfter(err error) Status {
	switch failed, _ := errors.AsType[*transport.Failure](err); {
	case failed != nil && failed.Kind == transport.Denied:
		return Status{Phase: Stale, Reason: forbidden, Detail: err.Error(), Permanent: true}
	case failed != nil && failed.Err == nil:
		return silence
	}
	return Status{Phase: Stale, Reason: unanswered, Detail: err.Error()}
}

var (
	retries = backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}
	// A request that reaches no leader costs little, so for about as long as a takeover lasts it is soon repeated.
	leaderlessRetries = backoff.Policy{First: 50 * time.Millisecond, Longest: 500 * time.Millisecond}
	// NATS logs each request that it denies.
	deniedRetries = backoff.Policy{First: time.Second, Longest: 10 * time.Second}
)

// leaderlessFailures is how many failures in a row get leaderlessRetries.
const leaderlessFailures = 20

// rateGrace is how long requests may be refused for their rate before the subscriber is told.
const rateGrace = 4 * time.Second

// health follows the failures of one loop's requests, and logs each new cause once.
type health struct {
	log        *slog.Logger
	failures   int
	answeredAt time.Time
	logged     string
}

func newHealth(log *slog.Logger) health { return health{log: log, answeredAt: time.Now()} }

func (h *health) answered() { h.failures, h.answeredAt, h.logged = 0, time.Now(), "" }

// failed returns the subscriber's status from now on, given the present one, and how long to wait before asking again.
func (h *health) failed(err error, present Status) (Status, time.Duration) {
	h.failures++
	if transport.CodeOf(err) == "rate-limited" && time.Since(h.answeredAt) < rateGrace {
		return present, retries.After(h.failures)
	}
	status := StatusAfter(err)
	if status.Detail != "" && status.Detail != h.logged {
		h.logged = status.Detail
		h.log.Warn("a request to the bus failed", "error", err)
	}
	if status.Permanent {
		return status, deniedRetries.After(h.failures)
	}
	if failed, ok := errors.AsType[*transport.Failure](err); ok && failed.Kind == transport.Unsent && h.failures <= leaderlessFailures {
		return status, leaderlessRetries.After(h.failures)
	}
	return status, retries.After(h.failures)
}
