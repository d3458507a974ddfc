// Package ctrlsource drives a controller-runtime controller from a topic of the bus. It is a module of its own, so that
// package contractbus needs no Kubernetes code.
//
// The controller keeps its queue, its retries and its leader election. Its reconciler may read objects as it always
// has, or take the joined records from [Source.Records] and need no access to the cluster.
package ctrlsource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"contractbus"
)

// Source is a source.TypedSyncingSource for one controller. Like an informer, it holds each record in memory.
type Source[T any, Request comparable] struct {
	topic      contractbus.Topic[T]
	filters    []contractbus.Filter
	requestsOf func(context.Context, contractbus.Change[T]) []Request
	started    atomic.Bool
	// ready is closed after the replay, and ended once err says why the reading has ended.
	ready, ended chan struct{}
	err          error

	mu sync.RWMutex
	// requests has each record's, by its key, and records has each request's, by their keys.
	requests map[string][]Request
	records  map[Request]map[string]contractbus.Change[T]
	stale    contractbus.Status
}

// New makes a source that requests the namespace and the name of each record that changes or goes. The namespace is
// what follows the last slash of the workspace, so records of several clusters can share a request.
// For the events of one workspace, give it workspace.Events().Topic.
func New[T any](topic contractbus.Topic[T], filters ...contractbus.Filter) *Source[T, reconcile.Request] {
	return NewMapped(topic, func(_ context.Context, change contractbus.Change[T]) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: Namespace(change.Workspace), Name: change.Name}}}
	}, filters...)
}

// NewMapped makes a source whose requests come from a function, which is never given a gone. A change enqueues the
// requests of the record's former state too, and a gone those alone.
func NewMapped[T any, Request comparable](
	topic contractbus.Topic[T], requestsOf func(context.Context, contractbus.Change[T]) []Request, filters ...contractbus.Filter,
) *Source[T, Request] {
	return &Source[T, Request]{
		topic: topic, filters: filters, requestsOf: requestsOf, ready: make(chan struct{}), ended: make(chan struct{}),
		requests: map[string][]Request{}, records: map[Request]map[string]contractbus.Change[T]{},
		stale: contractbus.Status{Reason: contractbus.Starting},
	}
}

// Namespace gives "team-a" for the workspace "eu-1/team-a", and "" for one that is a whole cluster.
func Namespace(workspace string) string {
	if slash := strings.LastIndexByte(workspace, '/'); slash >= 0 {
		return workspace[slash+1:]
	}
	return ""
}

// Records gives the records that exist and map to a request, in the order of their keys. During an outage they are the
// last that were known. Their maps and slices are shared, so do not modify them.
func (s *Source[T, Request]) Records(request Request) []contractbus.Change[T] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.records[request]), func(a, b contractbus.Change[T]) int { return strings.Compare(a.Key, b.Key) })
}

// Start is called by the controller. It logs each status to the logger of ctx.
func (s *Source[T, Request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[Request]) error {
	if s.started.Swap(true) {
		return errors.New("ctrlsource: a source can be started only once: make one for each controller")
	}
	logger := log.FromContext(ctx).WithValues("source", s.String())
	options := []contractbus.ObserveOption{
		contractbus.WithConcurrency(1),
		contractbus.OnReady(func() { close(s.ready) }),
		contractbus.OnError(func(err *contractbus.RecordError) { logger.Error(err, "Cannot enqueue a record") }),
		contractbus.OnStatus(func(status contractbus.Status) {
			logger.Info("The bus's status has changed", "status", status.String())
			if !status.Synced {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.stale = status
			}
		}),
	}
	for _, filter := range s.filters {
		options = append(options, filter)
	}
	go func() {
		defer close(s.ended)
		s.err = s.topic.Observe(ctx, func(ctx context.Context, change contractbus.Change[T]) (contractbus.Result, error) {
			for _, request := range s.store(ctx, change) {
				queue.Add(request)
			}
			return contractbus.Result{}, nil
		}, options...)
		if s.err != nil {
			logger.Error(s.err, "The source has stopped")
		}
	}()
	return nil
}

// store returns the requests that a change concerns.
func (s *Source[T, Request]) store(ctx context.Context, change contractbus.Change[T]) []Request {
	var now []Request
	if !change.Gone {
		now = slices.Clone(s.requestsOf(ctx, change))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.requests[change.Key]
	for _, request := range before {
		if delete(s.records[request], change.Key); len(s.records[request]) == 0 {
			delete(s.records, request)
		}
	}
	for _, request := range now {
		if s.records[request] == nil {
			s.records[request] = map[string]contractbus.Change[T]{}
		}
		s.records[request][change.Key] = change
	}
	if s.requests[change.Key] = now; len(now) == 0 {
		delete(s.requests, change.Key)
	}
	// A request that is added twice could be reconciled twice.
	return append(slices.DeleteFunc(slices.Clone(before), func(request Request) bool { return slices.Contains(now, request) }), now...)
}

// WaitForSync is called by the controller, whose workers start once the replay is in the queue.
func (s *Source[T, Request]) WaitForSync(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-s.ended:
		return s.err
	case <-ctx.Done():
	}
	// As with controller-runtime's own sources, a controller that is stopped has not failed.
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return fmt.Errorf("%s is %s: %w", s, s.stale, ctx.Err())
}

func (s *Source[T, Request]) String() string { return "contractbus source: " + s.topic.String() }
