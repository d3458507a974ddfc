package feed

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"contractbus/internal/transport"
)

// A record that a replay did not give again has usually been deleted. This file finds the exceptions.

const (
	lookupsAtOnce = 8
	// scopeQuestionSize is the most workspaces that one request may ask about.
	scopeQuestionSize = 200
)

var objectName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// contractOf is "" for a reference that can name no contract.
func contractOf(reference string) string {
	if name := strings.TrimSpace(reference); len(name) <= 253 && objectName.MatchString(name) {
		return name
	}
	return ""
}

// gonesOfMissing makes a gone for each missing record, which says so if the record has only moved or stopped matching.
// A workspace that the leader has stopped serving keeps its records until it is forgotten.
func (r *reader) gonesOfMissing(ctx context.Context) ([][]byte, error) {
	missing := r.held.allMissing()
	unserved, err := r.askScope(ctx, missing)
	if err != nil {
		return nil, err
	}
	missing = slices.DeleteFunc(missing, func(record *heldRecord) bool { return unserved[record.workspace] })
	filters := r.selector.Filters
	isNarrowed := filters.Contract != nil || filters.Labels != "" || filters.Fields != ""
	gones := make([][]byte, len(missing))
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(lookupsAtOnce)
	for i, record := range missing {
		if _, isUnserved := unserved[record.workspace]; isUnserved || !isNarrowed {
			gones[i] = goneOf(record, departure{})
			continue
		}
		lookups.Go(func() error {
			why, err := r.departureOf(ctx, record)
			gones[i] = goneOf(record, why)
			return err
		})
	}
	return gones, lookups.Wait()
}

// areStillStored reports whether the workspaces of the missing records are all still unserved, and not forgotten.
func (r *reader) areStillStored(ctx context.Context) (bool, error) {
	missing := r.held.allMissing()
	unserved, err := r.askScope(ctx, missing)
	return !slices.ContainsFunc(missing, func(record *heldRecord) bool { return !unserved[record.workspace] }), err
}

// askScope maps each of the records' workspaces that the source does not serve to whether its records are still stored.
func (r *reader) askScope(ctx context.Context, records []*heldRecord) (map[string]bool, error) {
	if r.selector.Glob == "" {
		return nil, nil
	}
	workspaces, unserved := map[string]struct{}{}, map[string]bool{}
	for _, record := range records {
		workspaces[record.workspace] = struct{}{}
	}
	for some := range slices.Chunk(slices.Collect(maps.Keys(workspaces)), scopeQuestionSize) {
		data, err := r.conn.Transport.Do(ctx, transport.Request{
			Route:   r.selector.route("status", r.source),
			Body:    encode(map[string][]string{"workspaces": some}),
			Timeout: transport.AnswerTimeout,
		})
		if err != nil {
			return nil, err
		}
		var scope struct {
			Unserved []string `json:"unserved"`
			Stored   []string `json:"stored"`
		}
		if json.Unmarshal(data, &scope) != nil {
			return nil, errUnreadable
		}
		for _, name := range scope.Unserved {
			unserved[name] = slices.Contains(scope.Stored, name)
		}
	}
	return unserved, nil
}

// departureOf asks for a record by its name alone.
func (r *reader) departureOf(ctx context.Context, record *heldRecord) (departure, error) {
	question := pageQuestion{
		route:   transport.Route{Service: "watch", Workspace: record.workspace, Topic: r.selector.Topic},
		filters: Filters{Name: record.name},
	}
	for question.after == nil || question.after.hasMore() {
		page, err := r.conn.askPage(ctx, question)
		if err != nil {
			return departure{}, err
		}
		entries, err := r.selector.decodeAll(page)
		if err != nil {
			return departure{}, err
		}
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == record.key }); i >= 0 {
			return r.departureTo(entries[i], record), nil
		}
		question.after = page
	}
	if last := question.after; last.State == Stale && last.Reason != notServed {
		return departure{}, errors.New("the source has gone stale")
	}
	return departure{}, nil
}

func (r *reader) departureTo(now Entry, record *heldRecord) departure {
	if now.Gone || now.UID != record.uid {
		return departure{}
	}
	if contract := contractOf(now.Label.ContractName); r.selector.Contract != nil && contract != contractOf(*r.selector.Contract) {
		return departure{movedTo: &contract}
	}
	return departure{unmatched: true}
}
