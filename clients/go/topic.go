package contractbus

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"contractbus/internal/feed"
)

// Topic reads the records of one topic, whose own fields are a T.
type Topic[T any] struct {
	scope  scope
	name   string
	decode func(line []byte) (feed.Entry, error)
	// invalid is returned by every call.
	invalid error
}

// Change is the whole state of a record, or the news that it is gone. Its receiver owns it, and may modify it.
type Change[T any] struct {
	// Key identifies the record within its topic, across workspaces too.
	Key       string
	Workspace string
	Name      string
	// UID differs from the one before if the object was deleted and made again.
	UID string
	// Gone says that the record was deleted or has left a filter. Data then has no objects.
	Gone bool
	// Unmatched is set on a gone if the record still exists, but no longer matches the labels or the fields.
	Unmatched bool
	// MovedTo is set on a gone if the event has left the contract of [OfContract]. It is the new one, or "" for none.
	MovedTo *string
	// Truncated says that the record was too large for NATS, so that its objects have only their identity.
	Truncated bool
	// Traceparent is the W3C trace context of the write that caused the change, if that is known.
	Traceparent string
	Data        T
}

// DeclaredRecord is a record of a declared topic.
type DeclaredRecord[Object, Joined any] struct {
	Object Object `json:"object"`
	// Joined has a field for each join: an object, null, or for a path with [] a list of those that exist.
	Joined Joined `json:"joined"`
}

var topicName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Declared gives a topic that the bus's settings declare. Its object and what is joined to it are decoded by
// [encoding/json], into a type of k8s.io/api, a struct of your own or a map[string]any. Joined is struct{} to ignore that.
// A record that does not fit gives a [RecordError].
func Declared[Object, Joined any](in Scope, topic string) Topic[DeclaredRecord[Object, Joined]] {
	t := Topic[DeclaredRecord[Object, Joined]]{scope: in.place(), name: topic, decode: decodeDeclared[Object, Joined]}
	if !topicName.MatchString(topic) {
		t.invalid = usage("a topic's name is up to 63 lower-case letters, digits and hyphens, and begins with a letter")
	} else if slices.Contains([]string{"events", "contracts", "workers", "engines", "cache"}, topic) {
		t.invalid = usage("the topic %s is built in: a workspace has a method for it", topic)
	}
	return t
}

func decodeDeclared[Object, Joined any](line []byte) (feed.Entry, error) {
	var change struct {
		feed.Header
		DeclaredRecord[Object, Joined]
	}
	if err := json.Unmarshal(line, &change); err != nil {
		return misfit(line, err)
	}
	return feed.Entry{Header: change.Header, Line: line, Data: &change.DeclaredRecord}, nil
}

func builtIn[T any](s scope, name string, labelOf func(*T) feed.Label) Topic[T] {
	return Topic[T]{scope: s, name: name, decode: func(line []byte) (feed.Entry, error) {
		var change struct {
			feed.Header
			Data T `json:",embed"` //nolint:staticcheck // It knows only the options of encoding/json.
		}
		if err := unmarshal(line, &change); err != nil {
			return misfit(line, err)
		}
		return feed.Entry{Header: change.Header, Label: labelOf(&change.Data), Line: line, Data: &change.Data}, nil
	}}
}

// misfit keeps one record that does not fit its type from holding up the others.
func misfit(line []byte, cause error) (feed.Entry, error) {
	var change struct {
		feed.Header
		feed.Label
	}
	err := unmarshal(line, &change)
	return feed.Entry{Header: change.Header, Label: change.Label, Line: line, Err: fmt.Errorf("it does not fit its Go type: %w", cause)}, err
}

// take gives an entry's change away. Taking it again decodes another copy.
func (t Topic[T]) take(e *feed.Entry) Change[T] {
	if e.Data == nil && e.Err == nil {
		*e, _ = t.decode(e.Line)
	}
	change := Change[T]{
		Key: e.Key, Workspace: e.Workspace, Name: e.Name, UID: e.UID,
		Gone: e.Gone, Unmatched: e.Unmatched, MovedTo: e.MovedTo, Truncated: e.Truncated, Traceparent: e.Traceparent,
	}
	if data, ok := e.Data.(*T); ok {
		change.Data = *data
	}
	e.Data = nil
	return change
}

func (t Topic[T]) selector(filters []Filter) (feed.Selector, error) {
	if t.invalid != nil {
		return feed.Selector{}, t.invalid
	}
	selector, err := t.scope.selector(t.name)
	selector.Decode = t.decode
	for _, filter := range filters {
		if err == nil && filter.narrow != nil {
			err = filter.narrow(&selector)
		}
	}
	return selector, err
}

func (t Topic[T]) String() string { return fmt.Sprintf("%s of %q", t.name, t.scope.name) }
