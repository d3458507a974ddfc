package feed

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json"

	"contractbus/internal/transport"
)

const (
	// A request waits no longer than this, and no longer than a fifth of the member's timeout: it is the heartbeat too.
	longestWorkWait = 2 * time.Second
	// A slow leader's reply may still renew the lease, so an overdue request stays open beside the next, for up to so long.
	longestPatience = 30 * time.Second
	// A member that has no room waits this long for an attempt to end, so that one request can do for both. It then
	// gives back each record that has not begun.
	linger = 50 * time.Millisecond

	// These are the leader's limits on one request.
	workRequestBytes = 512 << 10
	mostHeld         = 1_000
	// ackIDBytes is about what an ackId takes of a request beside its record's key.
	ackIDBytes = 96

	noWorkSubject = "the leader answers, but not on the work subject: print this user's grants again, with --groups, or upgrade the bus"
)

type workRequest struct {
	Filters
	Group       string       `json:"group"`
	GroupKey    string       `json:"groupKey,omitzero"`
	Member      string       `json:"member"`
	TimeoutMs   int64        `json:"timeoutMs"`
	Cursor      string       `json:"cursor,omitzero"`
	Finished    []workResult `json:"finished,omitzero"`
	Holding     []string     `json:"holding,omitzero"`
	Concurrency int          `json:"concurrency"`
	WaitMs      int64        `json:"waitMs"`
	Sequence    int64        `json:"sequence"`
	Leaving     bool         `json:"leaving,omitzero"`
}

// workLoop repeats the work request for one member and one source. When an attempt ends it asks at once, and the leader
// then answers the request that it was holding. Replies are used in the order of their requests.
type workLoop struct {
	member *member
	source string
	health health
	status Status
	held   holdings
	cursor string
	// askAt is when the next request is due. It is zero while that depends on a reply or an attempt.
	askAt time.Time
	// sent and answered are the sequences of the latest request, and of the latest one whose reply was used.
	sent, answered int64
	// isAsking is set until the latest request is answered or overdue, and open counts all that have not ended.
	isAsking     bool
	open         int
	farewell     farewell
	askedForRoom int
	longestKey   int
	// isReset is set if the group has started over, and has not been synced since.
	isReset bool
	// gaveBack is set if it gave records back for want of a slot, and has not asked for any since.
	gaveBack bool
}

// exchange is a request, with what its reply needs to know of it.
type exchange struct {
	workRequest
	sentAt time.Time
	// collects is set if it asks for the slot that the source is owed.
	collects bool
}

func newWorkLoop(m *member, source, cursor string) *workLoop {
	return &workLoop{
		member: m, source: source, cursor: cursor, status: replaying, askAt: time.Now(),
		health: newHealth(m.conn.logFor(m.Selector, source).With("group", m.Group)),
		held:   holdings{running: map[string]struct{}{}, results: map[string]workResult{}},
	}
}

func (l *workLoop) isOwed() bool { return l.gaveBack && l.health.failures == 0 }

// isDue is also true if the last request asked for nothing, and a slot has become free since.
func (l *workLoop) isDue(now time.Time) bool {
	if !l.askAt.IsZero() && !now.Before(l.askAt) {
		return true
	}
	return l.askedForRoom == 0 && len(l.held.unstarted) == 0 && l.health.failures == 0 && l.cursor != "" && l.member.roomFor(l) > 0
}

func (l *workLoop) askWithin(delay time.Duration) { l.askAt = earliest(l.askAt, time.Now().Add(delay)) }

func (l *workLoop) attemptEnded() {
	switch {
	case l.health.failures > 0:
	case len(l.held.unstarted) > 0:
		l.askWithin(linger)
	default:
		l.askWithin(0)
	}
}

func (l *workLoop) ask() {
	m, x := l.member, l.nextExchange()
	l.sent, l.isAsking, l.askAt = x.Sequence, true, time.Time{}
	l.open++
	if len(l.held.unstarted) > 0 {
		l.askWithin(linger)
	}
	request := transport.Request{
		Route:     m.route("work", l.source),
		Body:      encode(x.workRequest),
		Timeout:   time.Duration(x.WaitMs)*time.Millisecond + transport.AnswerTimeout,
		OnOverdue: func() { m.post(func() { l.failed(x, &transport.Failure{Kind: transport.Lost}) }) },
		Patience:  min(m.Timeout, longestPatience),
	}
	m.goroutines.Go(func() {
		var answer *reply
		var entries []Entry
		data, err := m.conn.Transport.Do(m.requests, request)
		if err == nil {
			answer, err = readReply(data)
		}
		if err == nil {
			entries, err = m.decodeAll(answer)
		}
		m.post(func() {
			l.open--
			if err != nil {
				l.failed(x, err)
			} else {
				l.receive(x, answer, entries)
			}
		})
	})
}

func (l *workLoop) nextExchange() exchange {
	m := l.member
	x := exchange{sentAt: time.Now(), workRequest: workRequest{
		Filters: m.Filters, Group: m.Group, GroupKey: m.GroupKey, Member: m.Name, TimeoutMs: m.Timeout.Milliseconds(),
		Cursor: l.cursor, Sequence: m.conn.sequence.Add(1), Leaving: m.isLeaving(),
	}}
	l.gaveBack = l.held.giveBack(x.sentAt.Add(-linger)) || l.gaveBack
	// A request names each record that the member holds, and must fit into one message.
	bytes := min(workRequestBytes, m.conn.Transport.MaxPayload()) / 3
	x.Finished, x.Holding = l.held.report(bytes)
	l.askedForRoom = m.roomFor(l)
	x.Concurrency = min(len(x.Holding)+l.askedForRoom, mostHeld, 1+bytes/(l.longestKey+ackIDBytes))
	x.collects = l.gaveBack && l.askedForRoom > 0
	if hasMoreResults := len(x.Holding) > l.held.size(); l.health.failures == 0 && !x.collects && !hasMoreResults {
		x.WaitMs = min(longestWorkWait, m.Timeout/5).Milliseconds()
	}
	return x
}

func (l *workLoop) receive(x exchange, answer *reply, entries []Entry) {
	m, isLatest := l.member, x.Sequence == l.sent
	if x.Sequence < l.answered || m.loops[l.source] != l {
		return
	}
	l.answered, l.cursor, l.isAsking = x.Sequence, answer.Cursor, !isLatest
	if m.isLeaving() {
		return
	}
	l.health.answered()
	if answer.Reset {
		l.health.log.Warn("a group lost its place and is replayed; it may have missed deletions")
		l.isReset = true
		l.setStatus(Status{Phase: Stale, Reason: repairing})
	}
	// The leader had the request no earlier than it was sent. The last fifth of the timeout is for attempts to stop in.
	if l.held.confirm(m.life, x.Finished, x.sentAt.Add(m.Timeout*4/5)) {
		l.take(entries)
	}
	l.gaveBack = l.gaveBack && !x.collects
	l.follow(answer.status())
	switch isFull := len(entries) > 0 && (m.roomFor(l) == 0 || l.held.size() > m.Concurrency); {
	case isLatest && !isFull:
		l.askWithin(0)
	case len(entries) > 0:
		l.askWithin(linger)
	}
}

func (l *workLoop) take(entries []Entry) {
	for i := range entries {
		if e := &entries[i]; !l.held.has(e.AckID) {
			l.longestKey = max(l.longestKey, len(e.Key))
			l.held.unstarted = append(l.held.unstarted, &assignment{e, time.Now(), l.member.Board.Begin()})
		}
	}
}

func (l *workLoop) follow(status Status) {
	l.isReset = l.isReset && status.Phase != Synced
	switch {
	case status.Phase != Replaying:
		l.setStatus(status)
	case l.status.Phase == Synced:
		// A new leader's first replies are no reason to doubt a member that is synced.
	case l.isReset:
		l.setStatus(Status{Phase: Stale, Reason: repairing})
	default:
		l.setStatus(status)
	}
}

func (l *workLoop) failed(x exchange, err error) {
	m := l.member
	if x.Sequence != l.sent || !l.isAsking || m.loops[l.source] != l {
		return
	}
	if l.isAsking = false; m.isLeaving() {
		return
	}
	if isInvalid(err) && l.cursor == "" {
		m.refused(err)
		return
	}
	// A leader that stops says unavailable, which is routine.
	isStopping := transport.CodeOf(err) == "unavailable"
	if isStopping {
		err = &transport.Failure{Kind: transport.Lost}
	}
	status, delay := l.health.failed(err, l.status)
	l.askAt = time.Now().Add(delay)
	switch {
	case isStopping:
		l.setStatus(Status{Phase: Stale, Reason: starting})
	case status == silence:
		l.askWhy()
	default:
		l.setStatus(status)
	}
}

// askWhy tells a source with no leader from one whose leader cannot hand out work.
func (l *workLoop) askWhy() {
	m, answered := l.member, l.answered
	// In an account of its own, a tenant reaches only the subjects that are imported.
	isUnreachable := answered == 0 && l.health.failures > 3 && m.Glob == ""
	m.goroutines.Go(func() {
		var leader struct {
			Synced *bool  `json:"synced"`
			Reason string `json:"reason"`
			Detail string `json:"detail"`
		}
		status := silence
		data, err := m.conn.Transport.Do(m.requests, transport.Request{Route: m.route("status", l.source), Timeout: transport.AnswerTimeout})
		switch {
		case err != nil || json.Unmarshal(data, &leader) != nil || leader.Synced == nil:
		case !*leader.Synced:
			status.Reason, status.Detail = cmp.Or(leader.Reason, starting), leader.Detail
		case isUnreachable:
			status.Detail = noWorkSubject
		}
		m.post(func() {
			if l.answered == answered {
				l.setStatus(status)
			}
		})
	})
}

func (l *workLoop) setStatus(status Status) {
	if status != l.status {
		l.status = status
		l.member.report()
	}
}
