package contractbus

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"time"
)

const (
	defaultConcurrency   = 2
	defaultMemberTimeout = 10 * time.Second
)

// ObserveOption is a setting of [Topic.Observe]. Every [Filter] is one.
type ObserveOption interface{ applyTo(*observation) }

type observation struct {
	filters       []Filter
	concurrency   int
	isInGroup     bool
	group, member string
	memberTimeout time.Duration
	onStatus      func(Status)
	onReady       func()
	onError       func(*RecordError)
}

type observeOption func(*observation)

func (o observeOption) applyTo(to *observation) { o(to) }

func (f Filter) applyTo(to *observation) { to.filters = append(to.filters, f) }

// WithConcurrency sets how many records are handled at a time, 2 by default. Workspaces take turns at those slots.
func WithConcurrency(records int) ObserveOption {
	return observeOption(func(o *observation) { o.concurrency = records })
}

// OnStatus is told of each new status: stale at once, and synced after a first attempt at the records before it.
// It is called in order, on one goroutine. Without it, a status that is stale is logged.
func OnStatus(tell func(Status)) ObserveOption {
	return observeOption(func(o *observation) { o.onStatus = tell })
}

// OnReady is called once, after a first attempt at each replayed record. On [Workspaces], that is when one source is
// synced and every other is synced or has failed, so a dead cluster blocks nothing.
func OnReady(tell func()) ObserveOption {
	return observeOption(func(o *observation) { o.onReady = tell })
}

// OnError is told of each failed attempt, on that attempt's goroutine. Without it, failures are logged.
func OnError(tell func(*RecordError)) ObserveOption {
	return observeOption(func(o *observation) { o.onError = tell })
}

// InGroup shares the records among all observers that give the same name, filters and [WithGroupKey], in any process
// and language. One member holds a record at a time, and the bus keeps the group's place while no member runs.
//
// An attempt's context is cancelled before its record can go to another member. Pass it on, since nothing else stops
// the observer. A member may get a gone for a record that it has never seen.
func InGroup(name string) ObserveOption {
	return observeOption(func(o *observation) { o.group, o.isInGroup = name, true })
}

// WithMemberName sets what `contractbus groups` calls this member. By default it has the host's name and the process id.
func WithMemberName(name string) ObserveOption {
	return observeOption(func(o *observation) { o.member = name })
}

// WithMemberTimeout sets how long this member may be silent before its records go to others: 1 s to 10 min, and 10 s
// by default. Its attempts are cancelled after four fifths of that time, with the cause [ErrLeaseEnded].
func WithMemberTimeout(timeout time.Duration) ObserveOption {
	return observeOption(func(o *observation) { o.memberTimeout = timeout })
}

var (
	groupOrMemberName = regexp.MustCompile(`^\P{Cc}{1,128}$`)
	members           atomic.Int64
)

func observationOf(options []ObserveOption) (observation, error) {
	o := observation{concurrency: defaultConcurrency}
	for _, option := range options {
		option.applyTo(&o)
	}
	if o.concurrency < 1 {
		return o, usage("the concurrency must be at least 1, not %d", o.concurrency)
	}
	if !o.isInGroup {
		if o.member != "" || o.memberTimeout != 0 {
			return o, usage("WithMemberName and WithMemberTimeout go with InGroup")
		}
		return o, nil
	}
	if o.member == "" {
		host, _ := os.Hostname()
		o.member = fmt.Sprintf("%.100s/%d/%d", host, os.Getpid(), members.Add(1))
	}
	o.memberTimeout = cmp.Or(o.memberTimeout, defaultMemberTimeout)
	if !groupOrMemberName.MatchString(o.group) || !groupOrMemberName.MatchString(o.member) {
		return o, usage("the name of a group or a member is 1 to 128 characters, with no control character")
	}
	if o.memberTimeout < time.Second || o.memberTimeout > 10*time.Minute {
		return o, usage("a member's timeout must be from 1 s to 10 min, not %s", o.memberTimeout)
	}
	return o, nil
}
