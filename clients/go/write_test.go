package contractbus

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"contractbus/internal/transport"
)

func TestAWriteThatMayHaveBeenAppliedIsNotSentAgain(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		err := c.Workspace("ws").Events().Delete(t.Context(), EventRef{Name: "a"})
		equal(t, errors.Is(err, ErrUnavailable) && strings.Contains(err.Error(), "may have been applied"), true)
		equal(t, len(l.asked), 1)
	})
}

func TestAWriteThatReachesNobodyWaitsOnlyForALeaderThatIsTakingOver(t *testing.T) {
	for _, isTakingOver := range []bool{false, true} {
		withLeader(t, func(t *testing.T, l *leader, c *Client) {
			began, outcome := time.Now(), make(chan error, 1)
			go func() { outcome <- c.Workspace("ws").Events().Delete(t.Context(), EventRef{Name: "a"}) }()
			for len(outcome) == 0 {
				switch q := l.next(); {
				case q.Service == "status" && isTakingOver:
					q.answer(`{"synced":false,"reason":"starting"}`)
				case time.Since(began) > 5*time.Second:
					q.answer("{}")
				default:
					q.fail(transport.Unsent)
				}
			}
			err := <-outcome
			equal(t, err == nil, isTakingOver)
			equal(t, err == nil || strings.Contains(err.Error(), "was not made"), true)
		})
	}
}

func TestAConditionOnAnEventWithoutAVersionIsRefused(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		events, truncated := c.Workspace("ws").Events(), ContractEvent{Metadata: ObjectMeta{Name: "a", UID: "u"}}
		_, err := events.SetStatus(t.Context(), truncated.RefIfUnchanged(), truncated.Status)
		equal(t, errors.Is(err, ErrUsage), true)
		equal(t, errors.Is(events.Delete(t.Context(), truncated.RefIfUnchanged()), ErrUsage), true)
		equal(t, len(l.asked), 0)
	})
}

func TestUnknownFieldsSurviveAReadAChangeAndAWrite(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		const status = `{"phase":"Pending","submit":{"attempts":1,"via":["relay"]},"later":{"n":9007199254740991}}`
		go func() {
			l.next().page("1", "synced", reset, line("a", `"novel":1,"event":{"metadata":{"name":"a","resourceVersion":"7"},"status":`+status+`}`))
			write := l.next()
			if want := `{"name":"a","ifVersion":"7","status":` + strings.Replace(status, "Pending", "Received", 1) + `}`; string(write.Body) != want {
				t.Errorf("got %s, want %s", write.Body, want)
			}
			write.answer(`{"event":{}}`)
		}()
		events := c.Workspace("ws").Events()
		record, err := events.Get(t.Context(), "a")
		equal(t, err, nil)
		record.Data.Event.Status.Phase = "Received"
		_, err = events.SetStatus(t.Context(), record.Data.Event.RefIfUnchanged(), record.Data.Event.Status)
		equal(t, err, nil)
	})
}

func TestUnknownFieldsSurviveEncodingJSON(t *testing.T) {
	const text = `{"contractRef":{"name":"a","x":1},"tag":"ssh","later":true}`
	var spec ContractEventSpec
	equal(t, json.Unmarshal([]byte(text), &spec), nil)
	again, err := json.Marshal(spec)
	equal(t, err, nil)
	equal(t, string(again), text)
}
