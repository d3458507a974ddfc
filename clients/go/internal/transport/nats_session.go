package transport

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
)

const (
	// longestFlush bounds the wait for a reply that is behind other data on a very slow link.
	longestFlush = 2 * time.Minute
	// dispatchGrace lets a reply that came just before a pong reach its request.
	dispatchGrace = 100 * time.Millisecond
)

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) to "([^"]+)"`)

// session is one connection to NATS. It matches replies to requests by itself, because nats.go lets a request that
// the server has denied run into its timeout, and sends one whose reply the server would withhold.
type session struct {
	conn        *nats.Conn
	log         *slog.Logger
	inboxPrefix string
	// ended is closed when the connection is.
	ended chan struct{}

	subscribing sync.Mutex
	mu          sync.Mutex
	// inbox is empty until the server has accepted a subscription to it.
	inbox   string
	sent    uint64
	pending map[string]pendingRequest
}

type pendingRequest struct {
	subject string
	outcome chan outcome
}

type outcome struct {
	reply []byte
	err   error
}

func (p pendingRequest) settle(reply []byte, err error) {
	select {
	case p.outcome <- outcome{reply, err}:
	default:
	}
}

func (s *session) request(ctx context.Context, subject string, request Request) ([]byte, error) {
	inbox, err := s.ensureInbox(ctx)
	if err != nil {
		return nil, err
	}
	pending := pendingRequest{subject, make(chan outcome, 1)}
	s.mu.Lock()
	s.sent++
	replyTo := inbox + "." + strconv.FormatUint(s.sent, 36)
	s.pending[replyTo] = pending
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pending, replyTo)
	}()

	message := &nats.Msg{Subject: subject, Reply: replyTo, Data: request.Body}
	if request.Traceparent != "" {
		message.Header = nats.Header{"traceparent": {request.Traceparent}}
	}
	switch err := s.conn.PublishMsg(message); {
	case errors.Is(err, nats.ErrMaxPayload):
		return nil, &Refusal{Code: "too-large", Message: "the request is larger than NATS's max_payload"}
	case errors.Is(err, nats.ErrConnectionClosed):
		return nil, &Failure{Kind: Unsent}
	case err != nil:
		return nil, &Failure{Kind: Lost, Err: err}
	}

	timer := time.NewTimer(request.Timeout)
	defer timer.Stop()
	var flushed <-chan struct{}
	for onOverdue := request.OnOverdue; ; {
		select {
		case outcome := <-pending.outcome:
			return outcome.reply, outcome.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.ended:
			return nil, &Failure{Kind: Lost}
		case <-flushed:
			flushed = nil
			timer.Reset(dispatchGrace + request.Patience)
		case <-timer.C:
			if onOverdue == nil {
				return nil, &Failure{Kind: Lost}
			}
			onOverdue()
			onOverdue, flushed = nil, s.flush(ctx)
		}
	}
}

// flush gives a channel that is closed once all that the server had sent has arrived, or cannot arrive.
func (s *session) flush(ctx context.Context) <-chan struct{} {
	ctx, cancel := context.WithTimeout(ctx, longestFlush)
	go func() {
		defer cancel()
		_ = s.conn.FlushWithContext(ctx)
	}()
	return ctx.Done()
}

// ensureInbox subscribes to the replies, and makes sure that the server has accepted that.
func (s *session) ensureInbox(ctx context.Context) (string, error) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	if inbox := s.currentInbox(); inbox != "" {
		return inbox, nil
	}
	inbox := s.inboxPrefix + "." + nuid.Next()
	subscription, err := s.conn.Subscribe(inbox+".*", s.deliver)
	if err != nil {
		return "", &Failure{Kind: Unsent}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// The server's refusal comes before its pong.
	flushErr, refusal := s.conn.FlushWithContext(ctx), s.conn.LastError()
	switch {
	case flushErr != nil:
		err = &Failure{Kind: Unsent}
	case errors.Is(refusal, nats.ErrMaxSubscriptionsExceeded):
		// Only a new connection forgets this error.
		s.conn.Close()
		err = failure(Unsent, "NATS refuses the subscription to replies: %w", refusal)
	case refusal != nil && strings.Contains(refusal.Error(), inbox):
		err = failure(Denied, "NATS does not permit this subscription on %s.*: give the inbox prefix that `contractbus permissions` printed for this user", s.inboxPrefix)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inbox = inbox
		return inbox, nil
	}
	_ = subscription.Unsubscribe()
	return "", err
}

func (s *session) currentInbox() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inbox
}

func (s *session) deliver(message *nats.Msg) {
	s.mu.Lock()
	pending, ok := s.pending[message.Subject]
	s.mu.Unlock()
	switch {
	case !ok:
	case len(message.Data) == 0 && message.Header.Get("Status") == "503":
		pending.settle(nil, &Failure{Kind: Unsent})
	default:
		pending.settle(message.Data, nil)
	}
}

// complained handles an error that does not end the connection.
func (s *session) complained(conn *nats.Conn, _ *nats.Subscription, err error) {
	match := violation.FindStringSubmatch(err.Error())
	switch {
	case match != nil && match[1] == "Publish":
		s.deny(match[2])
	case match != nil && match[2] == s.currentInbox()+".*":
		// The server has taken the right away, and with it the replies that were due.
		conn.Close()
	case match == nil || !strings.HasPrefix(match[2], s.inboxPrefix+"."):
		s.log.Warn("NATS reports an error", "error", err)
	}
}

func (s *session) deny(subject string) {
	remedy := "see `contractbus permissions`"
	switch tokens := strings.Split(subject, "."); {
	case len(tokens) < 4:
	case tokens[1] == "api":
		remedy = "writing needs the grants of `contractbus permissions --writes`"
	case tokens[1] == "work" || tokens[1] == "sources" && tokens[3] == "work":
		remedy = "a group needs the grants of `contractbus permissions --groups`"
	case tokens[1] == "sources" || tokens[0] == "$JS":
		remedy = "a glob needs the grants of `contractbus permissions --operator`"
	}
	err := failure(Denied, "NATS does not permit this publish on %s: %s", subject, remedy)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pending := range s.pending {
		if pending.subject == subject {
			pending.settle(nil, err)
		}
	}
}
