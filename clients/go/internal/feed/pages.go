package feed

import (
	"context"
	"time"

	"contractbus/internal/transport"
)

// One connection's requests keep within a budget of bytes. Without it, many replays at once would queue more than a
// slow link carries in time, or than NATS keeps for a client.
const (
	pageBytes = 256 << 10
	// The requests that may be answered at any moment share these bytes, however many subscriptions there are.
	sharedBytes     = 2 * pageBytes
	leastShareBytes = 4 << 10
	// Beside those, this many whole pages may be on their way.
	wholePages = 4
)

type watchRequest struct {
	Filters
	Cursor   string `json:"cursor,omitzero"`
	WaitMs   int64  `json:"waitMs"`
	MaxBytes int    `json:"maxBytes"`
}

// pageQuestion asks for the page after a cursor.
type pageQuestion struct {
	route   transport.Route
	filters Filters
	cursor  string
	wait    time.Duration
	// after is the page before, if there is one.
	after     *reply
	onOverdue func()
}

func (c *Conn) askPage(ctx context.Context, q pageQuestion) (*reply, error) {
	maxBytes := max(leastShareBytes, sharedBytes/int(max(c.readers.Load(), 1)))
	if q.after != nil {
		q.cursor = q.after.Cursor
	}
	if q.after != nil && q.after.hasMore() {
		if !send(ctx, c.wholePages, struct{}{}) {
			return nil, ctx.Err()
		}
		defer func() { <-c.wholePages }()
		maxBytes, q.wait = max(pageBytes, q.after.NextBytes), 0
	}
	data, err := c.Transport.Do(ctx, transport.Request{
		Route:     q.route,
		Body:      encode(watchRequest{q.filters, q.cursor, q.wait.Milliseconds(), maxBytes}),
		Timeout:   q.wait + transport.AnswerTimeout,
		OnOverdue: q.onOverdue,
	})
	if err != nil {
		return nil, err
	}
	return readReply(data)
}
