package contractbus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"contractbus/internal/feed"
	"contractbus/internal/transport"
)

// maxWorkspaceToken keeps a subject well inside the line that NATS allows.
const maxWorkspaceToken = 1024

// Scope is a [Workspace] or a [Workspaces].
type Scope interface{ place() scope }

type scope struct {
	client *Client
	name   string
	isGlob bool
}

// Workspace is one workspace, such as "eu-1/team-a" or "root:acme:prod".
type Workspace struct{ scope }

// Workspaces are those that match a glob. They are read together, and each source has a [Status] of its own.
type Workspaces struct{ scope }

// Workspace sends no request, so a wrong name shows only in the calls that follow.
func (c *Client) Workspace(name string) Workspace { return Workspace{scope{c, name, false}} }

// Workspaces reads every workspace that matches a glob, in which * stops at : and /, and ** does not. That includes
// the workspaces and sources that come later. Over NATS it needs an operator's credential.
func (c *Client) Workspaces(glob string) Workspaces { return Workspaces{scope{c, glob, true}} }

// Events gives the ContractEvents, each with its contract, and the calls that write them.
func (w Workspace) Events() Events { return Events{eventsOf(w.scope)} }

// Events gives the ContractEvents, each with its contract.
func (w Workspaces) Events() Topic[EventRecord] { return eventsOf(w.scope) }

func eventsOf(s scope) Topic[EventRecord] {
	return builtIn(s, "events", func(r *EventRecord) feed.Label { return feed.Label{ContractName: r.ContractName} })
}

// Contracts gives the ComputeContracts.
func (s scope) Contracts() Topic[ContractRecord] {
	return builtIn(s, "contracts", func(*ContractRecord) feed.Label { return feed.Label{} })
}

// Workers gives Dynamo's ready workers.
func (s scope) Workers() Topic[WorkerRecord] {
	return builtIn(s, "workers", func(*WorkerRecord) feed.Label { return feed.Label{} })
}

// Engines gives the vLLM engines and Mooncake masters.
func (s scope) Engines() Topic[EngineRecord] {
	return builtIn(s, "engines", func(r *EngineRecord) feed.Label { return feed.Label{Kind: r.Kind} })
}

// Cache gives the objects of the inference cache.
func (s scope) Cache() Topic[CacheRecord] {
	return builtIn(s, "cache", func(r *CacheRecord) feed.Label { return feed.Label{Kind: r.Kind} })
}

func (s scope) place() scope { return s }

func (s scope) selector(topic string) (feed.Selector, error) {
	if s.name == "" || len(transport.EncodeToken(s.name)) > maxWorkspaceToken {
		return feed.Selector{}, usage("a workspace's name must be 1 to %d characters long, once encoded", maxWorkspaceToken)
	}
	if s.isGlob {
		return feed.Selector{Topic: topic, Filters: feed.Filters{Glob: s.name}}, nil
	}
	return feed.Selector{Topic: topic, Workspace: s.name}, nil
}

// TopicInfo describes a topic that the bus serves.
type TopicInfo struct {
	Name string `json:"name"`
	// State is "synced", or else a [Reason]. Of several sources, it is the worst among those that serve the topic.
	State string `json:"state"`
	// Kinds are what its objects are, such as apps/v1/Deployment.
	Kinds []string `json:"kinds"`
	// Joins has the kinds of each join, by the join's name.
	Joins map[string][]string `json:"joins"`
	// ClusterScoped is set once its objects are known to be in no namespace.
	ClusterScoped bool `json:"clusterScoped"`
}

// Topics lists the topics that the bus serves, by name. It fails with a [StaleError] unless each leader answers.
func (s scope) Topics(parent context.Context) ([]TopicInfo, error) {
	selector, err := s.selector("")
	if err != nil {
		return nil, err
	}
	ctx, cancel := s.client.untilClosed(parent)
	defer cancel()
	topics, err := askTopics(ctx, s.client.conn.Transport, selector)
	switch {
	case err == nil:
		return slices.SortedFunc(maps.Values(topics), func(a, b TopicInfo) int { return strings.Compare(a.Name, b.Name) }), nil
	case ctx.Err() != nil:
		return nil, whyEnded(parent)
	}
	return nil, &StaleError{Status: statusOf(feed.StatusAfter(err)), reading: fmt.Sprintf("the topics of %q", s.name)}
}

func askTopics(ctx context.Context, way transport.Transport, selector feed.Selector) (map[string]TopicInfo, error) {
	sources := []string{""}
	if selector.Glob != "" {
		var err error
		if sources, err = way.Sources(ctx, selector.Glob); err != nil {
			return nil, err
		} else if len(sources) == 0 {
			return nil, errors.New("the glob reaches no source")
		}
	}
	topics := map[string]TopicInfo{}
	for _, source := range sources {
		route := transport.Route{Service: "topics", Workspace: selector.Workspace, Glob: selector.Glob, Source: source}
		data, err := way.Do(ctx, transport.Request{Route: route, Timeout: 2 * transport.AnswerTimeout})
		if err != nil {
			return nil, err
		}
		var reply struct {
			Topics []TopicInfo `json:"topics"`
			Error  string      `json:"error"`
		}
		if err := unmarshal(data, &reply); err != nil {
			return nil, err
		} else if reply.Error != "" {
			return nil, errors.New(reply.Error)
		}
		for _, topic := range reply.Topics {
			before, ok := topics[topic.Name]
			if !ok || before.State == string(NotServed) || before.State == "synced" && topic.State != string(NotServed) {
				topics[topic.Name] = topic
			}
		}
	}
	return topics, nil
}

// Names lists the matching workspaces that hold a record of any topic, in order. It fails as [Topic.List] does.
func (w Workspaces) Names(ctx context.Context) ([]string, error) {
	topics, err := w.Topics(ctx)
	if err != nil {
		return nil, err
	}
	onePerWorkspace := Filter{func(selector *feed.Selector) error {
		selector.OnePerWorkspace = true
		return nil
	}}
	var names []string
	for _, info := range topics {
		headers := builtIn(w.scope, info.Name, func(*struct{}) feed.Label { return feed.Label{} })
		records, err := headers.List(ctx, onePerWorkspace)
		if stale, ok := errors.AsType[*StaleError](err); err != nil && (!ok || stale.Status.Reason != NotServed) {
			return nil, err
		}
		for _, record := range records {
			names = append(names, record.Workspace)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
