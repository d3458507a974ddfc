package contractbus

import (
	"context"
	"log/slog"

	"contractbus/internal/transport"
)

// Option is a setting of [Connect]. An empty value sets nothing, so one may come straight from the environment.
// Files are read again for each attempt to connect to NATS, so a renewed one needs no restart.
type Option func(*settings)

type settings struct {
	transport.Config
	groupKey string
	// forNATS names the options that are set and do not fit a gateway.
	forNATS []string
}

func natsOption(name string, isSet bool, set func(*settings)) Option {
	return func(s *settings) {
		if isSet {
			s.forNATS = append(s.forNATS, name)
			set(s)
		}
	}
}

// WithToken logs in to NATS or the gateway with a token.
func WithToken(token string) Option {
	if token == "" {
		return func(*settings) {}
	}
	return WithTokenFunc(func(context.Context) (string, error) { return token, nil })
}

// WithTokenFunc is like [WithToken], for a token that is renewed. The function is called before each request to a
// gateway, perhaps by several goroutines at once, and before each attempt to connect to NATS.
func WithTokenFunc(token func(context.Context) (string, error)) Option {
	return func(s *settings) { s.Token = token }
}

// WithUser logs in to NATS with a user and a password.
func WithUser(user, password string) Option {
	return natsOption("WithUser", user != "" || password != "", func(s *settings) { s.User, s.Password = user, password })
}

// WithCredentials logs in to NATS with a credentials file. A JWT alone will do if it is a bearer JWT, or with [WithNKey].
func WithCredentials(file string) Option {
	return natsOption("WithCredentials", file != "", func(s *settings) { s.Creds = file })
}

// WithNKey logs in to NATS with a user's seed, or the file that holds one.
func WithNKey(seedOrFile string) Option {
	return natsOption("WithNKey", seedOrFile != "", func(s *settings) { s.NKey = seedOrFile })
}

// WithTLS requires TLS of every server, as any other option of TLS does too.
func WithTLS() Option { return func(s *settings) { s.TLS = true } }

// WithRootCAs trusts the authorities in a PEM file, in place of the system's.
func WithRootCAs(file string) Option { return func(s *settings) { s.CAFile = file } }

// WithClientCertificate shows the server a certificate. Both files are PEM, and the key must not be encrypted.
func WithClientCertificate(certFile, keyFile string) Option {
	return func(s *settings) { s.CertFile, s.KeyFile = certFile, keyFile }
}

// WithTLSFirst is for a NATS server that expects the TLS handshake before its greeting.
func WithTLSFirst() Option {
	return natsOption("WithTLSFirst", true, func(s *settings) { s.TLSFirst = true })
}

// WithBus gives the bus's name on NATS, if it is served with --bus.
func WithBus(name string) Option {
	return natsOption("WithBus", name != "", func(s *settings) { s.Bus = name })
}

// WithJetStreamDomain gives the bus's JetStream domain, behind a leaf node. Only [Client.Workspaces] needs it.
func WithJetStreamDomain(name string) Option {
	return natsOption("WithJetStreamDomain", name != "", func(s *settings) { s.Domain = name })
}

// WithInboxPrefix gives the prefix that `contractbus permissions` prints for a NATS user.
func WithInboxPrefix(prefix string) Option {
	return natsOption("WithInboxPrefix", prefix != "", func(s *settings) { s.InboxPrefix = prefix })
}

// WithGroupKey gives the tenant's secret, which is part of each group's identity.
func WithGroupKey(key string) Option { return func(s *settings) { s.groupKey = key } }

// WithLogger replaces [slog.Default]. The client logs each new cause of an outage, and failures that no [OnError] takes.
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.Log = log } }
