package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	dialTimeout = 5 * time.Second
	// With two pings unanswered, a silent connection is given up within 15 s.
	pingInterval = 5 * time.Second
	natsURLForm  = "a NATS URL must look like nats://HOST:PORT, or start with tls://, ws:// or wss://"
)

// A /, ? or # in a login ends the host early, and would make a host of the login's first part.
var unescapedLogin = regexp.MustCompile(`://.*[/?#].*@`)

// natsServer is one server that can be dialled. Only url.Host may appear in an error.
type natsServer struct {
	url   url.URL
	login *url.Userinfo
	// tlsName is the name that its certificate must have, if that is not its host.
	tlsName string
}

func (s natsServer) isWebSocket() bool { return strings.HasPrefix(s.url.Scheme, "ws") }
func (s natsServer) isSecure() bool    { return s.url.Scheme == "tls" || s.url.Scheme == "wss" }

// parseNATSServers gives a URL without a login the first login in the list.
func parseNATSServers(urls []string) ([]natsServer, error) {
	if len(urls) == 0 {
		urls = []string{nats.DefaultURL}
	}
	servers := make([]natsServer, len(urls))
	var shared *url.Userinfo
	for i, text := range urls {
		var err error
		if servers[i], err = parseNATSServer(text); err != nil {
			return nil, err
		}
		if servers[i].isWebSocket() != servers[0].isWebSocket() {
			return nil, errors.New("the NATS URLs mix WebSocket (ws://, wss://) and plain (nats://, tls://): give one kind")
		}
		shared = cmp.Or(shared, servers[i].login)
	}
	for i := range servers {
		servers[i].login = cmp.Or(servers[i].login, shared)
	}
	return servers, nil
}

func parseNATSServer(text string) (natsServer, error) {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	// The parser's own error would repeat the URL, and with it a login.
	parsed, err := url.Parse(text)
	if strings.Contains(text, "@") && (err != nil || unescapedLogin.MatchString(text)) {
		return natsServer{}, errors.New(natsURLForm + "; in a user or password, write / ? # % as %2F %3F %23 %25")
	}
	if err != nil || parsed.Hostname() == "" {
		return natsServer{}, errors.New(natsURLForm + "; separate several with commas")
	}
	server := natsServer{url: *parsed, login: parsed.User}
	server.url.User = nil
	switch parsed.Scheme {
	case "ws", "wss":
	case "nats", "tls":
		if len(parsed.Path) > 1 || parsed.RawQuery != "" {
			return natsServer{}, errors.New(natsURLForm + "; only a WebSocket URL has a path or a query")
		}
	default:
		return natsServer{}, errors.New(natsURLForm)
	}
	return server, nil
}

// advertisedBy gives the other servers of a connection's cluster the scheme, path and login of the one that was dialled.
func advertisedBy(by natsServer, conn *nats.Conn, usedTLS bool) (servers []natsServer) {
	for _, text := range conn.DiscoveredServers() {
		server := by
		_, server.url.Host, _ = strings.Cut(text, "://")
		server.tlsName = ""
		if _, err := netip.ParseAddr(server.url.Hostname()); err == nil && usedTLS {
			server.tlsName = cmp.Or(by.tlsName, by.url.Hostname())
		}
		servers = append(servers, server)
	}
	return servers
}

// natsOptions reads the files and the token anew. A setting overrides the same part of the URL's login.
func (c Config) natsOptions(ctx context.Context, server natsServer) ([]nats.Option, error) {
	token, err := c.token(ctx)
	if err != nil {
		return nil, err
	}
	user := c.User
	inURL, _ := server.login.Password()
	password := cmp.Or(c.Password, inURL)
	if password != "" {
		user = cmp.Or(user, server.login.Username())
	} else {
		token = cmp.Or(token, server.login.Username())
	}
	if token != "" && user != "" {
		return nil, errors.New("give NATS a token or a user, not both")
	}
	if password != "" && user == "" {
		return nil, errors.New("a NATS password needs a user")
	}
	key, err := c.keyLogin()
	if err != nil {
		return nil, err
	}
	// nats.go would buffer a write for the next connection, and stop for good at some errors. So it does not reconnect.
	options := []nats.Option{
		nats.Name("contractbus"), nats.NoReconnect(), nats.SkipHostLookup(), nats.Timeout(dialTimeout),
		nats.PingInterval(pingInterval), nats.FlusherTimeout(2 * pingInterval),
		nats.Token(token), nats.UserInfo(user, password), key,
	}
	if c.hasTLS() || server.tlsName != "" {
		config, err := c.tlsConfig()
		if err != nil {
			return nil, err
		}
		config.ServerName = server.tlsName
		options = append(options, nats.Secure(config))
	}
	if c.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	return options, nil
}

// dialNATS connects to one server. It gives up when ctx ends, which nats.Connect cannot do by itself.
func dialNATS(ctx context.Context, server natsServer, options ...nats.Option) (*nats.Conn, error) {
	dialer := &contextDialer{ctx: ctx, keep: func() bool { return true }}
	conn, err := nats.Connect(server.url.String(), append(options, nats.SetCustomDialer(dialer))...)
	dialer.keep()
	if err != nil {
		hint := ""
		if _, isPlain := errors.AsType[tls.RecordHeaderError](err); isPlain {
			hint = "; the server does not begin with TLS, so check the URL's scheme, and leave out WithTLSFirst"
		} else if dialer.err == nil && errors.Is(err, os.ErrDeadlineExceeded) {
			hint = "; a server that expects the TLS handshake first needs WithTLSFirst"
		}
		cause := withoutAddresses(cmp.Or(ctx.Err(), dialer.err, err))
		return nil, fmt.Errorf("cannot connect to NATS at %s: %w%s", server.url.Host, cause, hint)
	}
	return conn, nil
}

type contextDialer struct {
	ctx  context.Context
	keep func() bool
	// err is the cause that nats.go would reduce to "no servers available".
	err error
}

func (d *contextDialer) Dial(network, address string) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(d.ctx, network, address)
	if d.err = err; err == nil {
		d.keep = context.AfterFunc(d.ctx, func() { _ = socket.Close() })
	}
	return socket, err
}

// isNetworkError tells a server that is out of reach from one that turns the client away.
func isNetworkError(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return KindOf(err) != 0 && (isNetwork || errors.Is(err, io.EOF))
}
