package contractbus

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"contractbus/internal/feed"
	"contractbus/internal/transport"
)

// closeGrace bounds the wait in Close, since an observer may hang, or may itself be calling Close.
const closeGrace = 5 * time.Second

// Client is a connection to a bus. It is safe for concurrent use, as is all that it gives.
type Client struct {
	conn     *feed.Conn
	groupKey string
	// life ends when Close begins.
	life  context.Context
	end   context.CancelFunc
	close func()

	mu sync.Mutex
	// awaited counts the calls that Close waits for.
	awaited int
	// idle is closed once Close has begun and those calls have returned.
	idle chan struct{}
}

// Connect connects to NATS, or to a gateway if the URLs start with https:// or http://. Commas separate several servers.
// With none it is nats://127.0.0.1:4222. A URL of NATS starts with nats://, tls://, ws:// or wss://, and may hold a login.
//
// It fails with [ErrConnection] if no server accepts a first attempt, and with [ErrUsage] for an option that does not
// fit. From then on the client reconnects by itself, and ctx plays no part. A gateway's token is not tried here.
func Connect(ctx context.Context, servers string, options ...Option) (*Client, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	s.Log = cmp.Or(s.Log, slog.Default())
	if len(s.forNATS) > 0 && transport.NamesGateway(servers) {
		return nil, usage("a gateway does not take %s", strings.Join(s.forNATS, " or "))
	}
	way, err := transport.Open(ctx, servers, s.Config)
	if transport.KindOf(err) != 0 {
		return nil, fmt.Errorf("%w: %w", ErrConnection, err)
	} else if err != nil {
		return nil, usage("%w", err)
	}
	return newClient(way, s), nil
}

func newClient(way transport.Transport, s settings) *Client {
	c := &Client{conn: feed.NewConn(way, s.Log), groupKey: s.groupKey, idle: make(chan struct{})}
	c.life, c.end = context.WithCancel(context.Background())
	c.close = sync.OnceFunc(way.Close)
	return c
}

// Close ends every subscription with [ErrClosed]. It waits up to 5 s for observers and writes under way, and for the
// members of groups to leave. It may be called again, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	if c.life.Err() == nil && c.awaited == 0 {
		close(c.idle)
	}
	c.end()
	c.mu.Unlock()
	select {
	case <-c.idle:
	case <-time.After(closeGrace):
	}
	c.close()
	return nil
}

// hold makes Close wait until release is called.
func (c *Client) hold() (release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	c.awaited++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.awaited--; c.awaited == 0 && c.life.Err() != nil {
			close(c.idle)
		}
	}, nil
}

// untilClosed gives a context that also ends when Close begins, with the cause ErrClosed.
func (c *Client) untilClosed(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	if c.life.Err() != nil {
		cancel(ErrClosed)
	}
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
