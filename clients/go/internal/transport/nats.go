package transport

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"contractbus/internal/backoff"
)

// defaultMaxPayload is that of nats-server.
const defaultMaxPayload = 1 << 20

var (
	busName     = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)
	inboxPrefix = regexp.MustCompile(`^_INBOX(\.[^\s.*>]+)*$`)
	domainName  = regexp.MustCompile(`^[^\s\p{Cc}.*>]*$`)
	redials     = backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}
)

// natsTransport keeps one session open, and opens another whenever that ends.
type natsTransport struct {
	config  Config
	servers []natsServer
	stop    context.CancelFunc
	stopped chan struct{}

	mu sync.Mutex
	// session is nil during an outage, and refused then says why NATS turns the client away, if it does.
	session *session
	refused error
	// replaced is closed, and made anew, when session changes.
	replaced chan struct{}
}

func openNATS(ctx context.Context, urls []string, config Config) (Transport, error) {
	config.Bus, config.InboxPrefix = cmp.Or(config.Bus, "contractbus"), cmp.Or(config.InboxPrefix, "_INBOX")
	if !busName.MatchString(config.Bus) {
		return nil, errors.New("a bus's name is a lower-case letter, then up to 31 lower-case letters, digits or hyphens")
	}
	if !inboxPrefix.MatchString(config.InboxPrefix) {
		return nil, errors.New("an inbox prefix is _INBOX or a subject under it, with no wildcard: the bus answers no other")
	}
	if !domainName.MatchString(config.Domain) {
		return nil, errors.New("a JetStream domain's name has no space, dot, * or >")
	}
	servers, err := parseNATSServers(urls)
	if err != nil {
		return nil, err
	}
	config.TLS = config.TLS || slices.ContainsFunc(servers, natsServer.isSecure)
	if servers[0].login != nil && (config.Token != nil || config.User != "") {
		config.Log.Warn("an option overrides the login in the NATS URL")
	}
	t := &natsTransport{config: config, servers: servers, stopped: make(chan struct{}), replaced: make(chan struct{})}
	first, server, err := t.dialAny(ctx, nil)
	if err != nil {
		return nil, err
	}
	t.setSession(first, nil)
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	t.stop = stop
	go t.stayConnected(life, first, server)
	return t, nil
}

// dialAny tries each server once, in random order.
func (t *natsTransport) dialAny(ctx context.Context, advertised []natsServer) (*session, natsServer, error) {
	servers := slices.Concat(t.servers, advertised)
	failures := make([]error, len(servers))
	for _, i := range rand.Perm(len(servers)) {
		options, err := t.config.natsOptions(ctx, servers[i])
		if err != nil {
			return nil, natsServer{}, err
		}
		s := &session{log: t.config.Log, inboxPrefix: t.config.InboxPrefix, ended: make(chan struct{}), pending: map[string]pendingRequest{}}
		options = append(options, nats.ErrorHandler(s.complained), nats.ClosedHandler(func(*nats.Conn) { close(s.ended) }))
		if s.conn, failures[i] = dialNATS(ctx, servers[i], options...); failures[i] == nil {
			return s, servers[i], nil
		}
	}
	return nil, natsServer{}, &Failure{Kind: Unsent, Err: errors.Join(failures...)}
}

func (t *natsTransport) stayConnected(ctx context.Context, current *session, server natsServer) {
	defer close(t.stopped)
	var advertised []natsServer
	for current != nil {
		_, plain := current.conn.TLSConnectionState()
		select {
		case <-ctx.Done():
			current.conn.Close()
			<-current.ended
			return
		case <-current.ended:
		}
		t.setSession(nil, nil)
		t.config.Log.Warn("the connection to NATS was lost", "server", server.url.Host, "error", current.conn.LastError())
		if others := advertisedBy(server, current.conn, plain == nil); len(others) > 0 {
			advertised = others
		}
		current, server = t.redial(ctx, advertised)
	}
}

// redial returns no session once ctx has ended.
func (t *natsTransport) redial(ctx context.Context, advertised []natsServer) (*session, natsServer) {
	logged := ""
	for failures := 1; backoff.Sleep(ctx, redials.After(failures)); failures++ {
		next, server, err := t.dialAny(ctx, advertised)
		if err == nil {
			t.setSession(next, nil)
			t.config.Log.Info("connected to NATS again", "server", server.url.Host)
			return next, server
		}
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			t.config.Log.Warn("cannot connect to NATS again", "error", err)
		}
		if isNetworkError(err) {
			err = nil
		}
		t.setSession(nil, err)
	}
	return nil, natsServer{}
}

func (t *natsTransport) setSession(s *session, refused error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.session, t.refused = s, refused
	close(t.replaced)
	t.replaced = make(chan struct{})
}

func (t *natsTransport) current() (s *session, replaced <-chan struct{}, refused error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.session, t.replaced, t.refused
}

func (t *natsTransport) Do(ctx context.Context, request Request) ([]byte, error) {
	return t.request(ctx, request.subject(t.config.Bus), request)
}

func (t *natsTransport) request(ctx context.Context, subject string, request Request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, _, refused := t.current()
	if s == nil {
		return nil, &Failure{Kind: Unsent, Err: refused}
	}
	return s.request(ctx, subject, request)
}

func (t *natsTransport) HearForgotten(ctx context.Context, route Route, tokens chan<- string) {
	subject := strings.Join([]string{t.config.Bus, "forgotten", cmp.Or(EncodeToken(route.Workspace), "*"), route.Topic}, ".")
	heard := func(message *nats.Msg) {
		select {
		case tokens <- strings.Split(message.Subject, ".")[2]:
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		s, replaced, _ := t.current()
		var subscription *nats.Subscription
		if s != nil {
			// It fails only on a closed connection, which is about to be replaced.
			subscription, _ = s.conn.Subscribe(subject, heard)
		}
		select {
		case <-replaced:
		case <-ctx.Done():
		}
		if subscription != nil {
			_ = subscription.Unsubscribe()
		}
	}
}

func (t *natsTransport) MaxPayload() int {
	if s, _, _ := t.current(); s != nil {
		return int(s.conn.MaxPayload())
	}
	return defaultMaxPayload
}

func (t *natsTransport) Close() {
	t.stop()
	<-t.stopped
}
