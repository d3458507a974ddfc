package transport

import (
	"fmt"
	"strings"
)

// Route says what a request asks for, and of which leader: that of Workspace, or with a Glob that of Source.
type Route struct {
	// Service is watch, work, status, topics or api.
	Service      string
	Workspace    string
	Glob, Source string
	Topic        string
	// Verb is set for a write.
	Verb string
}

// EncodeToken writes each byte outside A-Za-z0-9_:/- as %XX, so that no text can act as a separator or a wildcard.
func EncodeToken(text string) string {
	var token strings.Builder
	for _, b := range []byte(text) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("_:/-", b) >= 0 {
			token.WriteByte(b)
		} else {
			fmt.Fprintf(&token, "%%%02X", b)
		}
	}
	return token.String()
}

// parts has the same order in a subject and in a gateway's path.
func (r Route) parts(encode func(string) string) []string {
	parts := []string{r.Service, encode(r.Workspace)}
	if r.Glob != "" {
		parts = []string{"sources", encode(r.Source), r.Service}
	}
	for _, part := range []string{r.Topic, r.Verb} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

func (r Route) subject(bus string) string {
	return bus + "." + strings.Join(r.parts(EncodeToken), ".")
}

func (r Route) path() string {
	path := "/v1/" + strings.Join(r.parts(encodeSegment), "/")
	// The watch and the work request have the glob in their bodies.
	if r.Glob != "" && r.Service != "watch" && r.Service != "work" {
		path += globQuery(r.Glob)
	}
	return path
}

func encodeSegment(text string) string { return strings.ReplaceAll(EncodeToken(text), "/", "%2F") }

func globQuery(glob string) string { return "?workspaces=" + EncodeToken(glob) }
