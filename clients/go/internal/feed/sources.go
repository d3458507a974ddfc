package feed

import (
	"context"
	"maps"
	"slices"
	"time"

	"contractbus/internal/backoff"
)

// sourcePolls finds a first source soon, and later ones within Longest.
var sourcePolls = backoff.Policy{First: 50 * time.Millisecond, Longest: 2 * time.Second}

// listing is one answer to which sources a glob reaches. After an error, the known sources go on as they are.
type listing struct {
	sources []string
	err     error
	// sourceless is the status of a subscription that is left with no source.
	sourceless Status
}

// followSources lists the sources of a glob again and again, until ctx ends.
func (c *Conn) followSources(ctx context.Context, selector Selector, listings chan<- listing) {
	requests, empty := newHealth(c.logFor(selector, "")), 0
	for {
		l, delay := listing{sourceless: silence}, sourcePolls.Longest
		switch l.sources, l.err = c.Transport.Sources(ctx, selector.Glob); {
		case ctx.Err() != nil:
			return
		case l.err != nil:
			l.sourceless, delay = requests.failed(l.err, replaying)
		case len(l.sources) == 0:
			empty++
			delay = sourcePolls.After(empty)
		default:
			requests.answered()
		}
		if !send(ctx, listings, l) || !backoff.Sleep(ctx, delay) {
			return
		}
	}
}

// statusesOf gives each source's status under its name, or else the status of having no source.
func statusesOf[Loop any](loops map[string]Loop, statusOf func(Loop) Status, sourceless Status) []Status {
	if len(loops) == 0 {
		return []Status{sourceless}
	}
	var statuses []Status
	for _, source := range slices.Sorted(maps.Keys(loops)) {
		status := statusOf(loops[source])
		status.Source = source
		statuses = append(statuses, status)
	}
	return statuses
}

// send returns false if ctx ends first.
func send[V any](ctx context.Context, to chan<- V, value V) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
