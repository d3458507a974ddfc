package contractbus

import (
	"fmt"

	"contractbus/internal/feed"
)

// Filter narrows a subscription, at the leader. A record must match every filter, and the zero Filter matches all.
// A malformed one ends the call with [ErrUsage] once a leader has seen it.
type Filter struct{ narrow func(*feed.Selector) error }

// OfContract selects the events of one contract. "" selects those that name none.
func OfContract(name string) Filter {
	return Filter{func(s *feed.Selector) error {
		if s.Topic != "events" {
			return usage("only events can be filtered by contract, not %s", s.Topic)
		} else if s.Contract != nil {
			return usage("OfContract is given twice")
		}
		s.Contract = &name
		return nil
	}}
}

// Named selects the records of one name.
func Named(name string) Filter {
	return Filter{func(s *feed.Selector) error {
		if name == "" || s.Name != "" {
			return usage("a record's name must be given once, and not be empty")
		}
		s.Name = name
		return nil
	}}
}

// MatchingLabels selects by a Kubernetes label selector on the record's main object: "tier=gold,env in (prod,stage)".
func MatchingLabels(selector string) Filter {
	return Filter{func(s *feed.Selector) error {
		s.Labels = both(s.Labels, selector)
		return nil
	}}
}

// MatchingFields selects by a Kubernetes field selector on any path of the record's JSON: "contract.status.phase=Held".
func MatchingFields(selector string) Filter {
	return Filter{func(s *feed.Selector) error {
		s.Fields = both(s.Fields, selector)
		return nil
	}}
}

func both(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}

// InShard selects one of count disjoint shares of the records, by a hash of their keys. The first has the index 0.
func InShard(index, count int) Filter {
	return Filter{func(s *feed.Selector) error {
		if index < 0 || index >= count {
			return usage("a shard's index must be from 0 to one less than the count, not %d of %d", index, count)
		} else if s.Shard != "" {
			return usage("InShard is given twice")
		}
		s.Shard = fmt.Sprintf("%d/%d", index, count)
		return nil
	}}
}
