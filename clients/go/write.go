package contractbus

import (
	"context"
	"fmt"
	"time"

	"contractbus/internal/backoff"
	"contractbus/internal/transport"
)

const (
	// These are the bus's limits on one write.
	writeBytes    = 256 << 10
	writeDeadline = 10 * time.Second
	// A standby takes a released lease well within handover.
	handover = 500 * time.Millisecond
	resend   = 50 * time.Millisecond
)

func (e Events) write(ctx context.Context, verb string, command any) (*ContractEvent, error) {
	if _, err := e.selector(nil); err != nil {
		return nil, err
	}
	if ref, ok := command.(interface{ check() error }); ok && ref.check() != nil {
		return nil, ref.check()
	}
	release, err := e.scope.client.hold()
	if err != nil {
		return nil, err
	}
	defer release()
	body, err := marshal(command)
	if err != nil {
		return nil, &CommandError{Code: ErrInvalid, Message: "the request cannot be written as JSON: " + err.Error(), cause: err}
	} else if len(body) > writeBytes {
		return nil, &CommandError{Code: ErrTooLarge, Message: fmt.Sprintf("the request has %d bytes, and the limit is %d", len(body), writeBytes)}
	}
	data, err := e.deliver(ctx, transport.Request{
		Route:       transport.Route{Service: "api", Workspace: e.scope.name, Topic: e.name, Verb: verb},
		Body:        body,
		Timeout:     writeDeadline + transport.AnswerTimeout,
		Traceparent: traceparentOf(ctx),
	})
	if err != nil {
		return nil, e.unanswered(err)
	}
	var reply struct {
		Event *ContractEvent `json:"event"`
		Error *struct {
			Code    Code           `json:"code"`
			Message string         `json:"message"`
			Event   *ContractEvent `json:"event"`
		} `json:"error"`
	}
	switch err := unmarshal(data, &reply); {
	case err == nil && reply.Error != nil:
		return nil, &CommandError{Code: reply.Error.Code, Message: reply.Error.Message, Event: reply.Error.Event}
	case err != nil || reply.Event == nil && verb != "delete":
		return nil, e.unanswered(fmt.Errorf("the reply of %d bytes cannot be read", len(data)))
	}
	return reply.Event, nil
}

// deliver sends a write again only while it is certain to have reached no leader.
func (e Events) deliver(ctx context.Context, request transport.Request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, &transport.Failure{Kind: transport.Unsent, Err: err}
	}
	client := e.scope.client
	// A new leader answers for the status while it reads the stream, before it takes writes.
	isTakingOver := func() bool {
		route := transport.Route{Service: "status", Workspace: request.Workspace, Topic: request.Topic}
		_, err := client.conn.Transport.Do(ctx, transport.Request{Route: route, Timeout: transport.AnswerTimeout})
		return err == nil
	}
	for began := time.Now(); ; {
		data, err := client.conn.Transport.Do(ctx, request)
		if transport.KindOf(err) != transport.Unsent || client.life.Err() != nil {
			return data, err
		}
		if waited := time.Since(began); waited >= writeDeadline || waited >= handover && !isTakingOver() {
			return nil, err
		}
		if !backoff.Sleep(ctx, resend) {
			return nil, &transport.Failure{Kind: transport.Unsent, Err: ctx.Err()}
		}
	}
}

func (e Events) unanswered(cause error) *CommandError {
	err := &CommandError{Code: ErrUnavailable, Message: cause.Error(), cause: cause}
	switch kind, code := transport.KindOf(cause), transport.CodeOf(cause); {
	case code != "":
		err.Code = Code(code)
	case kind == transport.Denied:
		err.Code = ErrForbidden
	case kind == transport.Unsent:
		err.Message = fmt.Sprintf("the write to workspace %q was not made: %v", e.scope.name, cause)
	default:
		err.Message = fmt.Sprintf("the write to workspace %q may have been applied: %v", e.scope.name, cause)
	}
	return err
}
