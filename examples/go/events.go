package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	stream    = "CONTRACTBUS"
	batchSize = 50
	poll      = 2 * time.Second
	safeBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_:/-"
)

var errLost = errors.New("a message was lost")

// Item is a "change", "synced" or "stale".
type Item struct {
	Type   string  `json:"type"`
	Change *Change `json:"change,omitempty"`
	Reason string  `json:"reason,omitempty"`
}

// Change is an event's latest state, joined with its contract.
type Change struct {
	Workspace    string          `json:"workspace"`
	Name         string          `json:"name"`
	UID          string          `json:"uid"`
	Gone         bool            `json:"gone"`
	Truncated    bool            `json:"truncated,omitempty"`
	ContractName string          `json:"contractName"`
	MovedTo      *string         `json:"movedTo,omitempty"`
	Event        json.RawMessage `json:"event,omitempty"`
	Contract     json.RawMessage `json:"contract,omitempty"`
}

type message struct {
	Term, Digest string
	Data         Change
}

type leader struct {
	epoch, term    string
	sequence, last uint64
}

// Events are the events of one workspace.
type Events struct {
	conn  *nats.Conn
	token string
}

func NewEvents(conn *nats.Conn, workspace string) Events {
	return Events{conn, EncodeToken(workspace)}
}

// EncodeToken writes text as one token of a subject.
func EncodeToken(text string) string {
	var token strings.Builder
	for _, b := range []byte(text) {
		if strings.IndexByte(safeBytes, b) >= 0 {
			token.WriteByte(b)
		} else {
			fmt.Fprintf(&token, "%%%02X", b)
		}
	}
	return token.String()
}

// Command returns the reply, which holds an "error" if the bus refused.
func (e Events) Command(ctx context.Context, verb string, body any) (json.RawMessage, error) {
	payload, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	reply, err := e.conn.RequestWithContext(ctx, "contractbus.api."+e.token+".events."+verb, payload)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", verb, err)
	}
	return reply.Data, nil
}

// Watch emits a change for each event, "synced", and then each change, until ctx ends.
// After a "stale", the next "synced" follows whatever was missed.
func (e Events) Watch(ctx context.Context, emit func(Item)) {
	held, reason := records{}, ""
	for {
		err := e.follow(ctx, held, func(item Item) {
			reason = ""
			emit(item)
		})
		if ctx.Err() != nil {
			return
		}
		if err.Error() != reason {
			reason = err.Error()
			emit(Item{Type: "stale", Reason: reason})
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// follow replays, and then passes on live changes. It returns the first cause for doubt.
func (e Events) follow(ctx context.Context, held records, emit func(Item)) error {
	first, err := e.askStatus()
	if err != nil {
		return err
	}
	consumer, err := e.newConsumer(ctx)
	if err != nil {
		return err
	}
	r := reader{consumer: consumer, leader: first}

	replay := records{}
	for {
		pending, err := r.pending(ctx)
		if err != nil {
			return err
		}
		if pending == 0 {
			break
		}
		if err := r.pull(pending, func(m message) { replay[m.Data.Name] = m }); err != nil {
			return err
		}
	}
	if r.reached < first.last {
		return errors.New("the replica is behind")
	}
	if err := e.confirm(first); err != nil {
		return err
	}
	held.replace(replay, emit)
	emit(Item{Type: "synced"})

	for {
		for confirmAt := time.Now().Add(poll); time.Now().Before(confirmAt); {
			pending, err := r.pending(ctx)
			if err != nil {
				return err
			}
			if err := r.pull(pending, func(m message) { held.apply(m, emit) }); err != nil {
				return err
			}
		}
		if err := e.confirm(first); err != nil {
			return err
		}
	}
}

func (e Events) newConsumer(ctx context.Context) (jetstream.Consumer, error) {
	js, err := jetstream.New(e.conn)
	if err != nil {
		return nil, err
	}
	return js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Name:              rand.Text(),
		FilterSubject:     e.filter(),
		DeliverPolicy:     jetstream.DeliverAllPolicy,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 30 * time.Second,
	})
}

func (e Events) filter() string {
	return "contractbus.state." + e.token + ".events.>"
}

func (e Events) askStatus() (leader, error) {
	request := nats.NewMsg("contractbus.status." + e.token + ".events")
	request.Header.Set("Contractbus-Filter", e.filter())
	reply, err := e.conn.RequestMsg(request, poll)
	if err != nil {
		return leader{}, errors.New("unanswered")
	}
	var status struct {
		Synced        bool
		Epoch, Reason string
	}
	if err := json.Unmarshal(reply.Data, &status); err != nil {
		return leader{}, err
	}
	if !status.Synced {
		return leader{}, errors.New(status.Reason)
	}
	sequence, sequenceErr := strconv.ParseUint(reply.Header.Get("Contractbus-Sequence"), 10, 64)
	last, lastErr := strconv.ParseUint(reply.Header.Get("Contractbus-Last"), 10, 64)
	return leader{status.Epoch, reply.Header.Get("Contractbus-Term"), sequence, last}, errors.Join(sequenceErr, lastErr)
}

func (e Events) confirm(first leader) error {
	now, err := e.askStatus()
	if err == nil && (now.epoch != first.epoch || now.term != first.term) {
		return errors.New("the leader or the stream changed")
	}
	return err
}

// reader reads a consumer, and fails if a message was lost or is not the leader's.
type reader struct {
	consumer jetstream.Consumer
	leader   leader
	received uint64
	reached  uint64
}

func (r *reader) pending(ctx context.Context) (uint64, error) {
	info, err := r.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	if info.Delivered.Consumer != r.received {
		return 0, errLost
	}
	return info.NumPending, nil
}

func (r *reader) pull(pending uint64, receive func(message)) error {
	batch, err := r.consumer.Fetch(int(max(1, min(pending, batchSize))), jetstream.FetchMaxWait(poll))
	if err != nil {
		return err
	}
	for delivery := range batch.Messages() {
		r.received++
		meta, err := delivery.Metadata()
		if err != nil || meta.Sequence.Consumer != r.received {
			return errLost
		}
		r.reached = meta.Sequence.Stream
		var m message
		readable := json.Unmarshal(delivery.Data(), &m) == nil && m.Data.Name != ""
		if meta.Sequence.Stream > r.leader.sequence && (!readable || m.Term != r.leader.term) {
			return errors.New("another writer wrote")
		}
		if readable && m.Data.MovedTo == nil {
			receive(m)
		}
	}
	return batch.Error()
}

// records holds the last message of each event, by name.
type records map[string]message

func (held records) apply(m message, emit func(Item)) {
	before, isHeld := held[m.Data.Name]
	switch {
	case m.Data.Gone && isHeld:
		delete(held, m.Data.Name)
	case !m.Data.Gone && m.Digest != before.Digest:
		held[m.Data.Name] = m
	default:
		return
	}
	emit(Item{Type: "change", Change: &m.Data})
}

// replace emits the difference from a replay, with a gone for each event that the replay lacks.
func (held records) replace(replay records, emit func(Item)) {
	for _, m := range replay {
		held.apply(m, emit)
	}
	for name, m := range held {
		if _, exists := replay[name]; !exists {
			m.Data.Gone, m.Data.Truncated, m.Data.Event, m.Data.Contract = true, false, nil, nil
			held.apply(m, emit)
		}
	}
}
