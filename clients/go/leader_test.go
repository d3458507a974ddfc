package contractbus

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"contractbus/internal/transport"
)

// leader is a transport whose requests a test answers by hand, on synctest's clock.
type leader struct {
	t         *testing.T
	asked     chan *question
	forgotten chan string

	mu      sync.Mutex
	sources []string
	// forgottenSource is what IsForgotten says of any source.
	forgottenSource bool
}

type question struct {
	transport.Request
	body    map[string]any
	replies chan func() ([]byte, error)
}

// withLeader also fails the test if a goroutine outlives Close, as synctest does for any that is left blocked.
func withLeader(t *testing.T, test func(*testing.T, *leader, *Client)) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{t: t, asked: make(chan *question, 1000), forgotten: make(chan string)}
		client := newClient(l, settings{Config: transport.Config{Log: slog.New(slog.DiscardHandler)}})
		defer client.Close()
		test(t, l, client)
	})
}

func (l *leader) Do(ctx context.Context, request transport.Request) ([]byte, error) {
	q := &question{Request: request, replies: make(chan func() ([]byte, error), 1)}
	_ = json.Unmarshal(request.Body, &q.body)
	l.asked <- q
	select {
	case reply := <-q.replies:
		return reply()
	case <-time.After(request.Timeout):
		return nil, &transport.Failure{Kind: transport.Lost}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *leader) list(isForgotten bool, sources ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sources, l.forgottenSource = sources, isForgotten
}

func (l *leader) Sources(context.Context, string) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sources, nil
}

func (l *leader) IsForgotten(context.Context, string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.forgottenSource, nil
}

func (l *leader) HearForgotten(ctx context.Context, _ transport.Route, tokens chan<- string) {
	for {
		select {
		case token := <-l.forgotten:
			tokens <- token
		case <-ctx.Done():
			return
		}
	}
}

func (*leader) MaxPayload() int { return 1 << 20 }
func (*leader) Close()          {}

// next waits for a request, and checks some fields of its body. A field that must be absent is nil.
func (l *leader) next(fields ...any) *question {
	l.t.Helper()
	select {
	case q := <-l.asked:
		for i := 0; i < len(fields); i += 2 {
			if got := q.body[fields[i].(string)]; fmt.Sprint(got) != fmt.Sprint(fields[i+1]) {
				l.t.Fatalf("%s is %v, not %v, in %s %s", fields[i], got, fields[i+1], q.Service, q.Body)
			}
		}
		return q
	case <-time.After(time.Minute):
		l.t.Fatal("no request came")
		return nil
	}
}

func (q *question) answer(reply string) {
	q.replies <- func() ([]byte, error) { return []byte(reply), nil }
	synctest.Wait()
}

func (q *question) fail(kind transport.FailureKind) {
	q.replies <- func() ([]byte, error) { return nil, &transport.Failure{Kind: kind} }
	synctest.Wait()
}

// page takes the fields of a head, and changes from event or gone.
func (q *question) page(cursor, state, more string, changes ...string) {
	lines := strings.Join(changes, ",\n")
	if lines != "" {
		lines += "\n"
	}
	q.answer(fmt.Sprintf("{\"cursor\":%q,\"state\":%q,%s\"changes\":[\n%s]}", cursor, state, more, lines))
}

const reset = `"reset":true,`

// event makes the line of "name" or "workspace name". Its digest and its ackId follow from the tag.
func event(key, tag string) string {
	return line(key, fmt.Sprintf(`"contractName":"render","digest":%q,"ackId":%q,"event":{"spec":{"tag":%[1]q}}`, tag, key+"@"+tag))
}

func gone(key string) string { return line(key, `"gone":true`) }

func line(key, fields string) string {
	if !strings.Contains(key, " ") {
		key = "ws " + key
	}
	workspace, name, _ := strings.Cut(key, " ")
	return fmt.Sprintf(`{"key":%q,"workspace":%q,"name":%q,"uid":"uid-%[3]s",%s}`, key, workspace, name, fields)
}

// story collects words such as "+a", "-a" and "stale (unanswered)".
type story struct {
	mu    sync.Mutex
	words []string
}

func (s *story) add(word string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.words = append(s.words, word)
}

// expect checks what was added since the last time.
func (s *story) expect(t *testing.T, words ...string) {
	t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	equal(t, s.words, words)
	s.words = nil
}

func wordOf[T any](change Change[T]) string {
	switch {
	case change.MovedTo != nil:
		return "-" + change.Name + " to " + *change.MovedTo
	case change.Unmatched:
		return "-" + change.Name + " unmatched"
	case change.Gone:
		return "-" + change.Name
	}
	return "+" + change.Name
}

func watched[T any](topic Topic[T], filters ...Filter) *story {
	s := &story{}
	go func() {
		for item, err := range topic.Watch(context.Background(), filters...) {
			switch {
			case err != nil:
				s.add(err.Error())
			case item.Change != nil:
				s.add(wordOf(*item.Change))
			default:
				s.add(item.Status.String())
			}
		}
	}()
	return s
}

func equal[V any](t *testing.T, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
