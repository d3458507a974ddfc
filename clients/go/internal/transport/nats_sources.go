package transport

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Over NATS, the list of sources is the bucket of leases. An operator may make only the two calls below on it, and
// they go through the session so that a denial is known at once.

// JetStream's codes for a stream and a message that do not exist.
const noStream, noMessage = 10059, 10037

type lease struct {
	Source string `json:"source"`
	Claim  claim  `json:"claim"`
}

// claim describes the workspaces that a source owns.
type claim struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Alias string `json:"alias"`
}

type jetStreamReply struct {
	Error *struct {
		Code        int    `json:"err_code"`
		Description string `json:"description"`
	} `json:"error"`
	State struct {
		Subjects map[string]int `json:"subjects"`
	} `json:"state"`
	Message *struct {
		Data []byte `json:"data"`
	} `json:"message"`
}

func (t *natsTransport) Sources(ctx context.Context, glob string) ([]string, error) {
	info, err := t.askLeases(ctx, "INFO", "subjects_filter", t.leaseSubject("*"))
	if err != nil {
		return nil, err
	}
	var sources []string
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		stored, err := t.askLeases(ctx, "MSG.GET", "last_by_subj", subject)
		if err != nil {
			return nil, err
		}
		var held lease
		if stored.Message != nil && json.Unmarshal(stored.Message.Data, &held) == nil && held.Claim.isReachedBy(glob) {
			sources = append(sources, held.Source)
		}
	}
	return sources, nil
}

// IsForgotten looks for the empty message that marks a deleted key.
func (t *natsTransport) IsForgotten(ctx context.Context, source string) (bool, error) {
	key := strings.NewReplacer(":", "=3A", "%", "=").Replace(EncodeToken(source))
	stored, err := t.askLeases(ctx, "MSG.GET", "last_by_subj", t.leaseSubject(key))
	return stored.Message != nil && len(stored.Message.Data) == 0, err
}

func (t *natsTransport) bucket() string { return strings.ToUpper(t.config.Bus) + "_LEASES" }

func (t *natsTransport) leaseSubject(key string) string {
	return "$KV." + t.bucket() + ".source." + key
}

func (t *natsTransport) askLeases(ctx context.Context, call, field, subject string) (jetStreamReply, error) {
	var reply jetStreamReply
	body, err := json.Marshal(map[string]string{field: subject})
	if err != nil {
		return reply, err
	}
	api := "$JS.API"
	if t.config.Domain != "" {
		api = "$JS." + t.config.Domain + ".API"
	}
	data, err := t.request(ctx, api+".STREAM."+call+".KV_"+t.bucket(), Request{Body: body, Timeout: dialTimeout})
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, failure(Lost, "cannot read JetStream's answer about the sources: %w", err)
	}
	if refusal := reply.Error; refusal != nil && refusal.Code != noStream && refusal.Code != noMessage {
		return reply, failure(Lost, "JetStream refuses to list the sources: %s", refusal.Description)
	}
	return reply, nil
}

// stems gives the names that a claim covers. One that ends in : or / is a prefix, and any other is an exact name.
func (c claim) stems() []string {
	switch {
	case c.Kind == "kubernetes":
		return []string{c.Name, c.Name + "/"}
	case c.Alias != "":
		return []string{c.Alias + ":"}
	}
	return []string{"root", "root/", "root:", "user:", "home:", "system:"}
}

var globPart = regexp.MustCompile(`(?s)\*+|.`)

// isReachedBy reports whether some workspace of the claim could match. In a glob, * stops at : and /, and ** does not.
func (c claim) isReachedBy(glob string) bool {
	parts := globPart.FindAllString(glob, -1)
	return slices.ContainsFunc(c.stems(), func(stem string) bool {
		positions := positionsAfter(parts, stem)
		if strings.HasSuffix(stem, ":") || strings.HasSuffix(stem, "/") {
			return slices.Contains(positions, true)
		}
		return positions[len(parts)]
	})
}

// positionsAfter marks each place in a glob where matching can stand once it has read the text.
func positionsAfter(parts []string, text string) []bool {
	skipStars := func(positions []bool) []bool {
		for i, part := range parts {
			positions[i+1] = positions[i+1] || positions[i] && part[0] == '*'
		}
		return positions
	}
	positions := skipStars(append([]bool{true}, make([]bool, len(parts))...))
	for _, character := range text {
		next := make([]bool, len(positions))
		for i, part := range parts {
			switch {
			case !positions[i]:
			case strings.HasPrefix(part, "**") || part == "*" && character != ':' && character != '/':
				next[i] = true
			case part == string(character):
				next[i+1] = true
			}
		}
		positions = skipStars(next)
	}
	return positions
}
