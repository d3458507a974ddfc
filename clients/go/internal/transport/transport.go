// Package transport carries requests to the bus's leaders, over NATS or through a gateway.
package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// AnswerTimeout is how long a healthy leader takes at most, beyond any wait that it was asked for.
const AnswerTimeout = 2 * time.Second

// Transport is a way to the bus. Its errors are a *Failure, a *Refusal or the context's.
type Transport interface {
	// Do sends a request, and returns the reply's body. It never sends again what a leader may have had.
	Do(ctx context.Context, request Request) ([]byte, error)
	// Sources lists the sources that a glob reaches.
	Sources(ctx context.Context, glob string) ([]string, error)
	// IsForgotten reports whether a source that is not listed was forgotten, rather than lost. A gateway cannot tell.
	IsForgotten(ctx context.Context, source string) (bool, error)
	// HearForgotten sends the token of each workspace that `forget` announces, until ctx ends. A gateway tells of none.
	HearForgotten(ctx context.Context, route Route, tokens chan<- string)
	// MaxPayload is the size of the largest body that can be sent.
	MaxPayload() int
	// Close fails the requests under way.
	Close()
}

// Request is one request to a leader.
type Request struct {
	Route
	Body    []byte
	Timeout time.Duration
	// Traceparent is a W3C trace context, or empty.
	Traceparent string
	// OnOverdue, if set, is called once, after Timeout. The reply is then awaited while it could be behind other data, and
	// for Patience more.
	OnOverdue func()
	Patience  time.Duration
}

// Config has the settings of either transport. An empty field is not set.
type Config struct {
	Bus, InboxPrefix, Domain  string
	Token                     func(context.Context) (string, error)
	User, Password            string
	Creds, NKey               string
	CAFile, CertFile, KeyFile string
	TLS, TLSFirst             bool
	Log                       *slog.Logger
}

// Open connects to the servers of a comma-separated list. Its error is a *Failure, or else blames the settings.
func Open(ctx context.Context, servers string, config Config) (Transport, error) {
	urls := splitURLs(servers)
	if NamesGateway(servers) {
		return openGateway(ctx, urls, config)
	}
	return openNATS(ctx, urls, config)
}

// NamesGateway reports whether a list of servers has a gateway's URL.
func NamesGateway(servers string) bool {
	for _, text := range splitURLs(servers) {
		if isHTTP(text) {
			return true
		}
	}
	return false
}

func isHTTP(text string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(text), ":")
	return scheme == "http" || scheme == "https"
}

func splitURLs(servers string) (urls []string) {
	for text := range strings.SplitSeq(servers, ",") {
		if text = strings.TrimSpace(text); text != "" {
			urls = append(urls, text)
		}
	}
	return urls
}

// FailureKind says what may have become of a request that got no reply.
type FailureKind int

const (
	// Lost means that a leader may have acted on the request.
	Lost FailureKind = iota + 1
	// Unsent means that it is certain to have reached no leader.
	Unsent
	// Denied means that the credential may not make it.
	Denied
)

// Failure says that a request got no reply from a leader.
type Failure struct {
	Kind FailureKind
	// Err is nil if all that is known is that no leader answered.
	Err error
}

func failure(kind FailureKind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Err: fmt.Errorf(format, args...)}
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return "no bus answered"
	}
	return f.Err.Error()
}

func (f *Failure) Unwrap() error { return f.Err }

// withoutAddresses drops the local port, which would make each failure look like a new one.
func withoutAddresses(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}

// KindOf returns 0 unless err is a *Failure.
func KindOf(err error) FailureKind {
	if failed, ok := errors.AsType[*Failure](err); ok {
		return failed.Kind
	}
	return 0
}

// Refusal is the error that a leader or a gateway replies with.
type Refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Reason  string `json:"reason"`
}

func (r *Refusal) Error() string { return r.Message }

// RefusalIn returns nil unless a reply is a refusal.
func RefusalIn(reply []byte) *Refusal {
	var body struct {
		Error *Refusal `json:"error"`
	}
	if json.Unmarshal(reply, &body) != nil || body.Error == nil || body.Error.Code == "" {
		return nil
	}
	return body.Error
}

// CodeOf returns "" unless err is a *Refusal.
func CodeOf(err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Code
	}
	return ""
}
