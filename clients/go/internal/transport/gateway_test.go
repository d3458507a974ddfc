package transport

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var write = Request{Route: Route{Service: "api", Workspace: "a@b/c", Topic: "events", Verb: "delete"}, Body: []byte("{}"), Timeout: time.Minute}

func gateways(t *testing.T, config Config, handlers ...http.HandlerFunc) Transport {
	var urls []string
	for _, handler := range handlers {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/bus/healthz" {
				handler(w, r)
			}
		}))
		t.Cleanup(server.Close)
		urls = append(urls, server.URL+"/bus/")
	}
	way := must(Open(t.Context(), strings.Join(urls, ", "), config))
	t.Cleanup(way.Close)
	return way
}

func TestAWriteGoesToTheNextGatewayOnlyIfNoLeaderHadIt(t *testing.T) {
	const unanswered = `{"error":{"code":"unavailable","message":"no leader","reason":"unanswered"}}`
	for name, c := range map[string]struct {
		first http.HandlerFunc
		want  FailureKind
	}{
		"503":           {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, unanswered, http.StatusServiceUnavailable) }, 0},
		"504":           {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, unanswered, http.StatusGatewayTimeout) }, Lost},
		"a proxy's 503": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, Lost},
		"a proxy's 401": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, Denied},
		"a cut":         {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, Lost},
		"a redirect":    {func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusTemporaryRedirect) }, Lost},
	} {
		t.Run(name, func(t *testing.T) {
			var first, second atomic.Int64
			way := gateways(t, Config{},
				func(w http.ResponseWriter, r *http.Request) { first.Add(1); c.first(w, r) },
				func(http.ResponseWriter, *http.Request) { second.Add(1) })
			_, err := way.Do(t.Context(), write)
			if KindOf(err) != c.want || first.Load() != 1 || (second.Load() == 1) != (c.want == 0) {
				t.Errorf("got %v, after %d and %d requests", err, first.Load(), second.Load())
			}
		})
	}
}

func TestEachRequestHasAFreshTokenAndAnEncodedPath(t *testing.T) {
	calls := 0
	token := func(context.Context) (string, error) { calls++; return fmt.Sprintf("token-%d\n", calls), nil }
	way := gateways(t, Config{Token: token}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"), " ", r.RequestURI)
	})
	for _, want := range []string{"Bearer token-1", "Bearer token-2"} {
		if got := string(must(way.Do(t.Context(), write))); got != want+" /bus/v1/api/a%40b%2Fc/events/delete" {
			t.Error("got", got)
		}
	}
}

func TestARequestIsOverdueOnceHoweverManyGatewaysAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowToken := func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }
		way := &gatewayTransport{config: Config{Token: slowToken}, life: t.Context()}
		way.gateways = must(parseGateways([]string{"http://127.0.0.1:1", "http://127.0.0.1:2"}))
		var overdue atomic.Int64
		_, err := way.Do(t.Context(), Request{Timeout: time.Second, OnOverdue: func() { overdue.Add(1) }})
		if KindOf(err) != Unsent || overdue.Load() != 1 {
			t.Errorf("got %v, after it was overdue %d times", err, overdue.Load())
		}
	})
}

func TestNoWorkspaceLeadsOutOfItsPath(t *testing.T) {
	way := gateways(t, Config{}, func(_ http.ResponseWriter, r *http.Request) { t.Error("it asked for", r.RequestURI) })
	for _, name := range []string{".", ".."} {
		request := write
		request.Workspace = name
		if _, err := way.Do(t.Context(), request); KindOf(err) != Unsent {
			t.Error("got", err)
		}
	}
}
