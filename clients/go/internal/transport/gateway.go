package transport

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// getTimeout allows for a gateway that has to review the token, and to ask JetStream.
	getTimeout     = 10 * time.Second
	gatewayURLForm = "a gateway's URL must look like https://HOST[:PORT][/PATH], or start with http://"
)

// gatewayTransport stays with one gateway for as long as that answers, and then takes the next.
type gatewayTransport struct {
	config   Config
	gateways []*url.URL
	current  atomic.Int64
	http     *http.Transport
	life     context.Context
	stop     context.CancelFunc
}

func openGateway(ctx context.Context, urls []string, config Config) (Transport, error) {
	gateways, err := parseGateways(urls)
	if err != nil {
		return nil, err
	}
	if config.hasTLS() && gateways[0].Scheme == "http" {
		return nil, errors.New("a TLS option needs a gateway's URL that starts with https://")
	}
	tlsConfig, err := config.tlsConfig()
	if err != nil {
		return nil, err
	}
	if config.CertFile != "" {
		tlsConfig.GetClientCertificate = config.renewedCertificate
	}
	t := &gatewayTransport{config: config, gateways: gateways, http: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingInterval, PingTimeout: 2 * pingInterval},
		// Each subscription has a request open, and sends the next at once.
		MaxIdleConnsPerHost: 256,
		// Shorter than a gateway or its proxy keeps a connection, or a write could meet one that is being closed.
		IdleConnTimeout: 30 * time.Second,
	}}
	t.life, t.stop = context.WithCancel(context.Background())
	// A proxy in front may want the token for every path.
	if _, err := t.get(ctx, healthPath); err != nil && KindOf(err) != Denied {
		t.Close()
		return nil, &Failure{Kind: Unsent, Err: err}
	}
	return t, nil
}

// parseGateways repeats no URL in its errors, since one may hold a secret.
func parseGateways(urls []string) ([]*url.URL, error) {
	gateways := make([]*url.URL, len(urls))
	for i, text := range urls {
		parsed, err := url.Parse(strings.TrimRight(text, "/"))
		switch {
		case !isHTTP(text):
			return nil, errors.New("the URLs mix a gateway's (http://, https://) with others: give one kind")
		case strings.Contains(text, "@"):
			return nil, errors.New("a gateway's URL takes no user or password: give a token instead; in a path, write @ as %40")
		case err != nil || parsed.Hostname() == "" || strings.ContainsAny(text, "?# "):
			return nil, errors.New(gatewayURLForm + ", and have no space, ? or #")
		case i > 0 && parsed.Scheme != gateways[0].Scheme:
			return nil, errors.New("the gateway's URLs mix http:// and https://: give one kind")
		}
		gateways[i] = parsed
	}
	return gateways, nil
}

func (t *gatewayTransport) Do(ctx context.Context, request Request) ([]byte, error) {
	// Servers and proxies resolve these, however they are encoded.
	if request.Workspace == "." || request.Workspace == ".." {
		return nil, failure(Unsent, "no workspace can be named %q", request.Workspace)
	}
	if request.OnOverdue != nil {
		// Each gateway that is tried can be slow.
		request.OnOverdue = sync.OnceFunc(request.OnOverdue)
	}
	return t.call(ctx, http.MethodPost, request.path(), request)
}

func (t *gatewayTransport) get(ctx context.Context, path string) ([]byte, error) {
	return t.call(ctx, http.MethodGet, path, Request{Timeout: getTimeout})
}

// call tries each gateway once, for as long as the request is safe to send again.
func (t *gatewayTransport) call(ctx context.Context, method, path string, request Request) ([]byte, error) {
	count, first := int64(len(t.gateways)), t.current.Load()
	failures, hasNoLeader := make([]error, count), false
	for step := range count {
		index := (first + step) % count
		passOver := func() { t.current.CompareAndSwap(index, (index+1)%count) }
		reply, err := t.exchange(ctx, t.gateways[index], method, path, request, passOver)
		failed, ok := errors.AsType[*Failure](err)
		if !ok || failed.Kind == Denied {
			return reply, err
		}
		passOver()
		if failed.Kind != Unsent && method != http.MethodGet {
			return nil, err
		}
		failures[index], hasNoLeader = failed.Err, hasNoLeader || failed.Err == nil
	}
	if hasNoLeader {
		return nil, &Failure{Kind: Unsent}
	}
	return nil, &Failure{Kind: Unsent, Err: errors.Join(failures...)}
}

func (t *gatewayTransport) Sources(ctx context.Context, glob string) ([]string, error) {
	reply, err := t.get(ctx, "/v1/sources"+globQuery(glob))
	if err != nil {
		return nil, err
	}
	var names struct {
		Items []string `json:"items"`
	}
	if json.Unmarshal(reply, &names) != nil || names.Items == nil {
		return nil, failure(Lost, "the list of sources cannot be read: check the gateway's URL")
	}
	return names.Items, nil
}

func (*gatewayTransport) IsForgotten(context.Context, string) (bool, error) { return false, nil }

func (*gatewayTransport) HearForgotten(context.Context, Route, chan<- string) {}

func (*gatewayTransport) MaxPayload() int { return defaultMaxPayload }

func (t *gatewayTransport) Close() {
	t.stop()
	t.http.CloseIdleConnections()
}
