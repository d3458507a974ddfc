// Package feed repeats the two requests that give a subscriber its records: the watch, and a group's work request.
package feed

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"contractbus/internal/transport"
)

// Conn is what the subscriptions of one connection share.
type Conn struct {
	Transport transport.Transport
	Log       *slog.Logger

	readers    atomic.Int64
	wholePages chan struct{}
	// sequence numbers the work requests of all members, since a loop may go on from the cursor of an earlier one.
	sequence atomic.Int64
}

// NewConn returns a Conn that does not own its transport.
func NewConn(t transport.Transport, log *slog.Logger) *Conn {
	return &Conn{Transport: t, Log: log, wholePages: make(chan struct{}, wholePages)}
}

// Filters are the fields of a request that select records.
type Filters struct {
	Contract        *string `json:"contract,omitzero"`
	Name            string  `json:"name,omitzero"`
	Labels          string  `json:"labels,omitzero"`
	Fields          string  `json:"fields,omitzero"`
	Shard           string  `json:"shard,omitzero"`
	Glob            string  `json:"workspaces,omitzero"`
	OnePerWorkspace bool    `json:"onePerWorkspace,omitzero"`
}

// Selector says what to read: a topic of Workspace, or of the workspaces of Glob.
type Selector struct {
	Filters
	Workspace, Topic string
	// Decode reads one change. It fails only if the change has no readable Header.
	Decode func(line []byte) (Entry, error)
}

func (s Selector) route(service, source string) transport.Route {
	return transport.Route{Service: service, Workspace: s.Workspace, Glob: s.Glob, Source: source, Topic: s.Topic}
}

func (c *Conn) logFor(s Selector, source string) *slog.Logger {
	log := c.Log.With("workspace", cmp.Or(s.Workspace, s.Glob), "topic", s.Topic)
	if source != "" {
		return log.With("source", source)
	}
	return log
}

// Header has the fields of a change that every topic has.
type Header struct {
	Key         string  `json:"key"`
	Workspace   string  `json:"workspace"`
	Name        string  `json:"name"`
	UID         string  `json:"uid"`
	Gone        bool    `json:"gone"`
	Truncated   bool    `json:"truncated,omitzero"`
	Unmatched   bool    `json:"unmatched,omitzero"`
	MovedTo     *string `json:"movedTo,omitzero"`
	Digest      string  `json:"digest,omitzero"`
	AckID       string  `json:"ackId,omitzero"`
	Traceparent string  `json:"traceparent,omitzero"`
}

// Label has the fields that a topic's gones keep, beside the Header.
type Label struct {
	ContractName string `json:"contractName,omitzero"`
	Kind         string `json:"kind,omitzero"`
}

// Entry is one change.
type Entry struct {
	Header
	Label Label
	// Line is its JSON, and a part of the page that brought it.
	Line []byte
	// Data is what Decode made of the topic's own fields, unless Err says why it could not.
	Data any
	Err  error
}

// reply is a page of the watch, or the reply to a work request. Its changes have yet to be decoded.
type reply struct {
	Cursor    string `json:"cursor"`
	Reset     bool   `json:"reset"`
	State     Phase  `json:"state"`
	Reason    string `json:"reason"`
	Detail    string `json:"detail"`
	NextBytes int    `json:"nextBytes"`
	lines     [][]byte
}

func (r *reply) hasMore() bool { return r.State == Replaying || r.NextBytes > 0 }

func (r *reply) status() Status {
	if r.State == Stale {
		return Status{Phase: Stale, Reason: cmp.Or(r.Reason, starting), Detail: r.Detail}
	}
	return Status{Phase: r.State}
}

var errUnreadable = errors.New("the bus sent a reply that this client cannot read: upgrade the client")

// readReply relies on the layout on the wire: a line for each change, and the other fields in the first and the last.
func readReply(data []byte) (*reply, error) {
	lines := bytes.Split(bytes.TrimSpace(data), []byte("\n"))
	last := len(lines) - 1
	if last == 0 {
		if refusal := transport.RefusalIn(data); refusal != nil {
			return nil, refusal
		}
		return nil, errUnreadable
	}
	r := &reply{lines: lines[1:last]}
	err := json.Unmarshal(slices.Concat(lines[0], lines[last]), r)
	if err != nil || r.Cursor == "" || !slices.Contains([]Phase{Replaying, Synced, Stale}, r.State) {
		return nil, errUnreadable
	}
	return r, nil
}

func (s Selector) decodeAll(r *reply) ([]Entry, error) {
	entries := make([]Entry, len(r.lines))
	for i, line := range r.lines {
		var err error
		if entries[i], err = s.Decode(bytes.TrimSuffix(line, []byte(","))); err != nil || entries[i].Key == "" {
			return nil, errUnreadable
		}
	}
	return entries, nil
}

// encode is for this package's own structs, which cannot fail once invalid UTF-8 is replaced.
func encode(request any) []byte {
	body, _ := json.Marshal(request, jsontext.AllowInvalidUTF8(true))
	return body
}

// isInvalid reports whether the bus has refused a request for what it says, so that repeating it cannot help.
func isInvalid(err error) bool {
	code := transport.CodeOf(err)
	return code == "invalid" || code == "too-large"
}
