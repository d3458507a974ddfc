package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	healthPath = "/healthz"
	// maxReplyBytes is more than any NATS server carries.
	maxReplyBytes = 64 << 20
	// overdueGrace is how much longer an overdue reply may take to begin.
	overdueGrace = 3 * time.Second
	// stalledAfter is how long a reply that has begun may pause.
	stalledAfter = 10 * time.Second
)

var errSlow = errors.New("it did not answer in time")

// exchange sends one request to one gateway. It uses no http.Client, and so follows no redirect.
func (t *gatewayTransport) exchange(parent context.Context, gateway *url.URL, method, path string, request Request, onSlow func()) ([]byte, error) {
	if t.life.Err() != nil {
		return nil, failure(Unsent, "the client is closed")
	}
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	defer context.AfterFunc(t.life, func() { cancel(errors.New("the client is closed")) })()

	limit := request.Timeout
	if request.OnOverdue != nil {
		limit += overdueGrace + request.Patience
		defer time.AfterFunc(request.Timeout, func() { onSlow(); request.OnOverdue() }).Stop()
	}
	timer := time.AfterFunc(limit, func() { cancel(errSlow) })
	defer timer.Stop()

	// net/http asks for another connection only if it has written nothing of a POST to the one before.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	sent, err := http.NewRequestWithContext(ctx, method, gateway.String()+path, bytes.NewReader(request.Body))
	if err != nil {
		return nil, failure(Unsent, gatewayURLForm)
	}
	if len(request.Body) > 0 {
		sent.Header.Set("Content-Type", "application/json")
	}
	if request.Traceparent != "" {
		sent.Header.Set("Traceparent", request.Traceparent)
	}
	if path != healthPath {
		if err := t.authorize(sent); err != nil {
			return nil, err
		}
	}
	response, err := t.http.RoundTrip(sent)
	var reply []byte
	if err == nil {
		defer response.Body.Close()
		reply, err = readBody(response, timer)
	}
	switch {
	case err == nil:
		return checkStatus(gateway.Host, response.StatusCode, reply, request.Verb != "")
	case parent.Err() != nil:
		return nil, parent.Err()
	case !connected.Load():
		return nil, failure(Unsent, "the gateway at %s cannot be reached: %w", gateway.Host, withoutAddresses(err))
	}
	return nil, failure(Lost, "the gateway at %s gave no reply: %w", gateway.Host, withoutAddresses(err))
}

func (t *gatewayTransport) authorize(request *http.Request) error {
	token, err := t.config.token(request.Context())
	if err != nil {
		return &Failure{Kind: Unsent, Err: err}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return failure(Denied, "a gateway's token must be text in ASCII, with no space or control character")
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return nil
}

func (c Config) renewedCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	return &config.Certificates[0], nil
}

// readBody puts the timer off whenever more of the body arrives.
func readBody(response *http.Response, timer *time.Timer) ([]byte, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), maxReplyBytes)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(progress{response.Body, timer}, maxReplyBytes+1))
	if body.Len() > maxReplyBytes {
		return nil, errors.New("its reply is larger than any that the bus sends")
	}
	return body.Bytes(), err
}

type progress struct {
	body  io.Reader
	timer *time.Timer
}

func (p progress) Read(buffer []byte) (int, error) {
	p.timer.Reset(stalledAfter)
	return p.body.Read(buffer)
}

// checkStatus passes a write's refusal on as a reply, since it may hold an event.
func checkStatus(host string, status int, reply []byte, isWrite bool) ([]byte, error) {
	if status >= 200 && status < 300 {
		return reply, nil
	}
	refusal := RefusalIn(reply)
	isDenied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case status < 400:
		return nil, failure(Lost, "the gateway at %s redirects, which is not followed: give the URL that it leads to", host)
	case refusal == nil && isDenied:
		return nil, failure(Denied, "the gateway at %s answered %d: check the token", host, status)
	case refusal == nil:
	case refusal.Reason == "unanswered" && status == http.StatusServiceUnavailable:
		return nil, &Failure{Kind: Unsent}
	case refusal.Reason == "unanswered":
		return nil, &Failure{Kind: Lost}
	case isWrite:
		return reply, nil
	case isDenied:
		return nil, failure(Denied, "the gateway at %s refuses this caller: %s", host, refusal.Message)
	case status != http.StatusNotFound:
		return nil, refusal
	}
	return nil, failure(Lost, "the gateway at %s answered %d: check its URL, and any proxy in front of it", host, status)
}
