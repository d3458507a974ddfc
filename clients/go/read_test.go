package contractbus

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"contractbus/internal/transport"
)

const unanswered = "stale (unanswered)"

func TestAResetDeliversOnlyWhatDiffers(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		s := watched(c.Workspace("ws").Events().Topic)
		l.next("cursor", nil).page("1", "synced", reset, event("same", "1"), event("edited", "1"), event("deleted", "1"))
		s.expect(t, "+same", "+edited", "+deleted", "synced")

		l.next("cursor", "1", "waitMs", 2000).page("2", "replaying", reset, event("same", "1"))
		l.next("cursor", "2", "waitMs", 0).page("3", "synced", "", event("edited", "2"), gone("unknown"))
		s.expect(t, "stale (repairing)", "+edited", "-deleted", "synced")
	})
}

func TestAfterALostReplyItAsksAgainWithoutAWait(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		s := watched(c.Workspace("ws").Events().Topic)
		l.next().page("1", "synced", reset)
		l.next("waitMs", 2000)
		l.next("cursor", "1", "waitMs", 0).page("1", "synced", "")
		s.expect(t, "synced", unanswered, "synced")
	})
}

func TestAReplayThatAnOutageInterruptsIsSyncedOnlyAfterAFreshPage(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		s := watched(c.Workspace("ws").Events().Topic)
		l.next().page("1", "replaying", reset, event("a", "1"))
		l.next().fail(transport.Lost)
		l.next("cursor", "1").page("2", "synced", "")
		l.next("cursor", "2", "waitMs", 0).page("3", "synced", "", gone("a"))
		s.expect(t, "+a", unanswered, "-a", "synced")
	})
}

func TestAChangeThatDoesNotFitIsAskedForWithMoreRoom(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		s := watched(c.Workspace("ws").Events().Topic)
		l.next().page("1", "replaying", reset+`"nextBytes":900000,`)
		l.next("maxBytes", 900000, "waitMs", 0).page("2", "synced", "", event("large", "1"))
		s.expect(t, "+large", "synced")
	})
}

func TestASlowLoopHoldsTheReadingUp(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		resume := make(chan struct{})
		go func() {
			for range c.Workspace("ws").Events().Watch(context.Background()) {
				<-resume
				return
			}
		}()
		for _, name := range []string{"a", "b", "c"} {
			l.next().page(name, "replaying", "", event(name, "1"))
		}
		time.Sleep(time.Minute)
		equal(t, len(l.asked), 0)
		close(resume)
	})
}

func TestARecordThatLeftAFilterDuringAGapSaysHow(t *testing.T) {
	for lookup, want := range map[string]string{
		event("a", "2"): "-a unmatched",
		strings.Replace(event("a", "2"), "render", "other", 1):  "-a to other",
		strings.Replace(event("a", "2"), "uid-a", "another", 1): "-a",
		event("b", "1"): "-a",
	} {
		withLeader(t, func(t *testing.T, l *leader, c *Client) {
			s := watched(c.Workspace("ws").Events().Topic, OfContract("render"), MatchingLabels("a=b"), MatchingLabels("c"))
			l.next("contract", "render", "labels", "a=b,c").page("1", "synced", reset, event("a", "1"))
			l.next().page("2", "synced", reset)
			l.next("name", "a", "labels", nil).page("x", "synced", reset, lookup)
			s.expect(t, "+a", "synced", want)
		})
	}
}

func TestAForgottenWorkspaceLosesItsRecordsAndItsCursor(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		s := watched(c.Workspace("a.b").Events().Topic)
		l.next().page("1", "synced", reset, event("a.b e", "1"))
		l.next().page("2", "stale", `"reason":"not-served",`)
		l.next("cursor", "2")
		l.forgotten <- "a%2Eb"
		l.next("cursor", nil)
		s.expect(t, "+e", "synced", "stale (not-served)", "-e")
	})
}

func TestAGlobKeepsAnUnservedWorkspaceUntilItIsForgotten(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		l.list(false, "eu")
		s := watched(c.Workspaces("eu/*").Events())
		l.next().page("1", "synced", reset, event("eu/old kept", "1"), event("eu/a deleted", "1"))
		l.next().page("2", "synced", reset)
		l.next().answer(`{"unserved":["eu/old"],"stored":["eu/old"]}`)
		s.expect(t, "+kept", "+deleted", `synced on source "eu"`, "-deleted")
		l.forgotten <- "eu/old"
		s.expect(t, "-kept")
	})
}

func TestAGlobKeepsASourceWhoseLeaseIsLostAndDropsOneThatIsForgotten(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		l.list(false, "eu")
		s := watched(c.Workspaces("**").Events())
		l.next().page("1", "synced", reset, event("eu/a e", "1"))
		l.list(false)
		time.Sleep(time.Minute)
		s.expect(t, "+e", `synced on source "eu"`, unanswered+` on source "eu"`)
		l.list(true)
		time.Sleep(time.Minute)
		s.expect(t, "-e", unanswered)
	})
}

func TestListGivesNoPartOfTheState(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		go func() { l.next().page("1", "stale", reset+`"reason":"source-down",`, event("a", "1")) }()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.Workspace("ws").Events().List(ctx)
		stale, _ := errors.AsType[*StaleError](err)
		equal(t, stale.Status.Reason, SourceDown)
		equal(t, errors.Is(err, context.DeadlineExceeded), true)
	})
}

func TestARecordThatDoesNotFitItsTypeHoldsUpNoOther(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		type deployment struct{ Replicas int }
		s := watched(Declared[deployment, struct{}](c.Workspace("ws"), "deployments"))
		l.next().page("1", "synced", reset, line("odd", `"object":{"replicas":"two"}`), line("fine", `"object":{"replicas":2}`))
		equal(t, strings.HasPrefix(s.words[0], `contractbus: record "odd" of "ws": it does not fit its Go type`), true)
		equal(t, s.words[1:], []string{"+fine", "synced"})
	})
}

func TestNamesListsEachWorkspaceOnce(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		l.list(false, "eu")
		go func() {
			l.next().answer(`{"topics":[{"name":"events"},{"name":"pods"},{"name":"workers"}]}`)
			l.next("onePerWorkspace", true).page("1", "synced", reset, event("eu/b e", "1"))
			l.next().page("1", "synced", reset, line("eu/b p", `"object":{}`), line("eu/a p", `"object":{}`))
			l.next().page("1", "stale", `"reason":"not-served",`)
		}()
		names, err := c.Workspaces("eu/*").Names(t.Context())
		equal(t, err, nil)
		equal(t, names, []string{"eu/a", "eu/b"})
	})
}

func TestWrongArgumentsAreRefusedBeforeAnyRequest(t *testing.T) {
	withLeader(t, func(t *testing.T, l *leader, c *Client) {
		ws := c.Workspace("ws")
		list := func(_ any, err error) error { return err }
		observe := func(options ...ObserveOption) error {
			return ws.Events().Observe(t.Context(), func(context.Context, Change[EventRecord]) (Result, error) { return Result{}, nil }, options...)
		}
		for want, err := range map[string]error{
			"workspace's name":   list(c.Workspace("").Events().List(t.Context())),
			"only events":        list(ws.Contracts().List(t.Context(), OfContract("a"))),
			"given twice":        list(ws.Events().List(t.Context(), InShard(0, 2), InShard(1, 2))),
			"not be empty":       list(ws.Events().Get(t.Context(), "")),
			"topic's name":       list(Declared[any, any](ws, "a.>").List(t.Context())),
			"built in":           list(Declared[any, any](ws, "events").List(t.Context())),
			"concurrency":        observe(WithConcurrency(0)),
			"go with InGroup":    observe(WithMemberName("m")),
			"name of a group":    observe(InGroup("")),
			"control character":  observe(InGroup("a\n")),
			"from 1 s to 10 min": observe(InGroup("g"), WithMemberTimeout(5000)),
		} {
			if !errors.Is(err, ErrUsage) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a usage error with %q", err, want)
			}
		}
		equal(t, len(l.asked), 0)
	})
}
