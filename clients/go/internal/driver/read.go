package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"time"

	"go.opentelemetry.io/otel/trace"

	"contractbus"
)

// scope is what a workspace and a glob have in common.
type scope interface {
	contractbus.Scope
	Contracts() contractbus.Topic[contractbus.ContractRecord]
	Workers() contractbus.Topic[contractbus.WorkerRecord]
	Engines() contractbus.Topic[contractbus.EngineRecord]
	Cache() contractbus.Topic[contractbus.CacheRecord]
	Topics(context.Context) ([]contractbus.TopicInfo, error)
}

func (d *driver) read(ctx context.Context, c call) (any, error) {
	one, many := d.client.Load().Workspace(c.Workspace), d.client.Load().Workspaces(c.Workspaces)
	in, events := scope(one), one.Events().Topic
	if c.Workspaces != "" {
		in, events = many, many.Events()
	}
	if c.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, milliseconds(c.TimeoutMs))
		defer cancel()
	}
	if c.Call == "topics" {
		topics, err := in.Topics(ctx)
		names := []string{}
		for _, topic := range topics {
			names = append(names, topic.Name)
		}
		return names, err
	}
	switch c.Topic {
	case "events":
		return readTopic(ctx, d, c, events)
	case "contracts":
		return readTopic(ctx, d, c, in.Contracts())
	case "workers":
		return readTopic(ctx, d, c, in.Workers())
	case "engines":
		return readTopic(ctx, d, c, in.Engines())
	case "cache":
		return readTopic(ctx, d, c, in.Cache())
	}
	return readTopic(ctx, d, c, contractbus.Declared[object, object](in, c.Topic))
}

func readTopic[T any](ctx context.Context, d *driver, c call, topic contractbus.Topic[T]) (any, error) {
	filters := filtersOf(c)
	switch c.Call {
	case "list":
		changes, err := topic.List(ctx, filters...)
		list := []object{}
		for _, change := range changes {
			list = append(list, onWire(change))
		}
		return list, err
	case "get":
		change, err := topic.Get(ctx, c.Name, filters...)
		if errors.Is(err, contractbus.ErrNotFound) {
			return nil, nil
		}
		return onWire(change), err
	case "waitFor":
		change, err := topic.WaitFor(ctx, func(change contractbus.Change[T]) bool { return change.Name == c.Name && !change.Gone }, filters...)
		return onWire(change), err
	case "watch":
		for item, err := range topic.Watch(ctx, filters...) {
			if err != nil {
				return nil, unlessEnded(err)
			} else if item.Change != nil {
				d.print(c, object{"item": object{"type": "change", "change": onWire(*item.Change)}})
			} else {
				d.printStatus(c, item.Status)
			}
		}
	case "observe":
		return nil, unlessEnded(topic.Observe(ctx, observerOf[T](d, c), d.observeOptions(c, filters)...))
	}
	return nil, fmt.Errorf("unknown call %q", c.Call)
}

func unlessEnded(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, contractbus.ErrClosed) {
		return nil
	}
	return err
}

func filtersOf(c call) []contractbus.Filter {
	filters := []contractbus.Filter{contractbus.MatchingLabels(c.Labels), contractbus.MatchingFields(c.Fields)}
	if c.Contract != nil {
		filters = append(filters, contractbus.OfContract(*c.Contract))
	}
	if c.Shard != "" {
		var index, count int
		// Malformed text leaves a count of 0, which the client refuses.
		_, _ = fmt.Sscanf(c.Shard, "%d/%d", &index, &count)
		filters = append(filters, contractbus.InShard(index, count))
	}
	return filters
}

func (d *driver) observeOptions(c call, filters []contractbus.Filter) []contractbus.ObserveOption {
	options := []contractbus.ObserveOption{
		contractbus.WithMemberName(c.Member), contractbus.WithMemberTimeout(milliseconds(c.MemberTimeoutMs)),
		contractbus.OnStatus(func(status contractbus.Status) { d.printStatus(c, status) }),
		contractbus.OnReady(func() { d.print(c, object{"ready": true}) }),
		contractbus.OnError(func(err *contractbus.RecordError) {
			d.print(c, object{"failed": object{"name": err.Name, "message": err.Error()}})
		}),
	}
	if c.Group != "" {
		options = append(options, contractbus.InGroup(c.Group))
	}
	if c.Concurrency != nil {
		options = append(options, contractbus.WithConcurrency(*c.Concurrency))
	}
	for _, filter := range filters {
		options = append(options, filter)
	}
	return options
}

func observerOf[T any](d *driver, c call) contractbus.Observer[T] {
	return func(ctx context.Context, change contractbus.Change[T]) (result contractbus.Result, err error) {
		attempt, finish := d.lastAttempt.Add(1), make(chan call, 1)
		d.attempts.Store(attempt, finish)
		defer d.attempts.Delete(attempt)
		line := object{"attempt": attempt, "change": onWire(change), "traceId": trace.SpanContextFromContext(ctx).TraceID()}
		d.print(c, withoutZeros(line))
		select {
		case <-ctx.Done():
			d.print(c, object{"cancelled": attempt})
			return result, ctx.Err()
		case told := <-finish:
			switch failure := errors.New("told to fail"); told.Outcome {
			case "requeue":
				result.RequeueAfter = milliseconds(told.AfterMs)
			case "error":
				err = failure
			case "terminal":
				err = contractbus.Terminal(failure)
			case "crash":
				panic(failure)
			}
			return result, err
		}
	}
}

func (d *driver) printStatus(c call, status contractbus.Status) {
	item := object{"type": "stale", "reason": status.Reason, "source": status.Source}
	if status.Synced {
		item["type"] = "synced"
	}
	d.print(c, object{"item": withoutZeros(item)})
}

// onWire puts a change's data beside its other fields, as the protocol has it.
func onWire[T any](change contractbus.Change[T]) object {
	var fields object
	text, err := json.Marshal(change.Data)
	if err = errors.Join(err, json.Unmarshal(text, &fields)); err != nil {
		log.Fatal(err)
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return change.Gone && value == nil })
	maps.Copy(fields, withoutZeros(object{
		"key": change.Key, "workspace": change.Workspace, "name": change.Name, "uid": change.UID, "traceparent": change.Traceparent,
		"truncated": change.Truncated, "unmatched": change.Unmatched, "movedTo": change.MovedTo,
	}))
	fields["gone"] = change.Gone
	return fields
}

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }
