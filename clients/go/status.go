package contractbus

import (
	"fmt"

	"contractbus/internal/feed"
)

// Reason says why a subscriber is stale. A later bus may give others.
type Reason string

// The reasons for being stale.
const (
	Starting     Reason = "starting"      // The bus is still listing the topic, or its leader is stopping.
	SourceDown   Reason = "source-down"   // The bus cannot reach the API server.
	Forbidden    Reason = "forbidden"     // The API server refuses the bus, or NATS or the gateway this client.
	NotInstalled Reason = "not-installed" // The topic's CRD is not on the cluster.
	Repairing    Reason = "repairing"     // The subscriber is replaying after a gap. A group may have missed deletions.
	NotServed    Reason = "not-served"    // The workspace is out of scope, or the topic is off.
	Unanswered   Reason = "unanswered"    // No bus has answered.
)

var advice = map[Reason]string{
	Starting:     "the state was not known in time",
	SourceDown:   "the bus cannot reach its API server, or is turned away by it; `contractbus status` gives the cause",
	Forbidden:    "the API server refuses the bus; check the bus's RBAC",
	NotInstalled: "its CRD is not installed on the cluster, or does not serve the version that the bus reads",
	Repairing:    "a replay is under way",
	NotServed:    "the bus does not serve it; check the workspace's name, --topics and --workspaces",
	Unanswered:   "no bus answered; check that NATS and `contractbus serve` run, and the names of the workspace and the bus",
}

// Status says whether what a subscriber holds is up to date. While it is not synced it is stale: keep what you hold.
type Status struct {
	Synced bool
	// Source is set on a subscription to [Workspaces], where each source has a status of its own.
	Source string
	// Reason is set unless Synced is.
	Reason Reason
	// Detail gives a refusal's cause and remedy, for people to read.
	Detail string
	// Permanent says that waiting cannot help, since the credential does not permit the reading.
	Permanent bool
}

func (s Status) String() string {
	text := "synced"
	if !s.Synced {
		text = fmt.Sprintf("stale (%s)", s.Reason)
	}
	if s.Source != "" {
		text += fmt.Sprintf(" on source %q", s.Source)
	}
	if s.Detail != "" {
		text += ": " + s.Detail
	}
	return text
}

func statusOf(s feed.Status) Status {
	status := Status{Synced: s.Phase == feed.Synced, Source: s.Source, Reason: Reason(s.Reason), Detail: s.Detail, Permanent: s.Permanent}
	if !status.Synced && status.Reason == "" {
		status.Reason = Starting
	}
	return status
}
