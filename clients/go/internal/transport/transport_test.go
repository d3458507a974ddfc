package transport

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

const secret = "s3cr3t"

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEncodeTokenMatchesTheSharedVectors(t *testing.T) {
	var vectors []struct{ Text, Token string }
	if err := json.Unmarshal(must(os.ReadFile("../../../../docs/token-vectors.json")), &vectors); err != nil || len(vectors) == 0 {
		t.Fatal("no vectors:", err)
	}
	for _, vector := range vectors {
		if got := EncodeToken(vector.Text); got != vector.Token {
			t.Errorf("%q gives %q, not %q", vector.Text, got, vector.Token)
		}
	}
}

func TestAGlobReachesTheSourcesThatCouldMatch(t *testing.T) {
	cluster, kcp, aliased := claim{Kind: "kubernetes", Name: "eu-1"}, claim{Kind: "kcp"}, claim{Kind: "kcp", Alias: "lab"}
	for glob, want := range map[string][3]bool{
		"**": {true, true, true}, "*": {true, true, false}, "*/team-a": {true, true, false}, "eu-*/a": {true, false, false},
		"eu-2/*": {}, "root:acme:**": {false, true, false}, "lab:*": {false, false, true}, "*:acme": {false, true, true},
	} {
		if got := [3]bool{cluster.isReachedBy(glob), kcp.isReachedBy(glob), aliased.isReachedBy(glob)}; got != want {
			t.Errorf("%s reaches %v, not %v", glob, got, want)
		}
	}
}

func TestWrongSettingsAreNamedWithoutASecret(t *testing.T) {
	const closed = "nats://127.0.0.1:1"
	for _, c := range []struct {
		servers string
		config  Config
		want    string
	}{
		{"nats://u:" + secret + "/x@127.0.0.1:1", Config{}, "%2F"},
		{"nats://u:" + secret + "%@127.0.0.1:1", Config{}, "%25"},
		{"mqtt://u:" + secret + "@127.0.0.1:1", Config{}, "must look like"},
		{closed + ",ws://127.0.0.1:1", Config{}, "mix WebSocket"},
		{closed + ",http://127.0.0.1:1", Config{}, "mix a gateway's"},
		{"http://u:" + secret + "@127.0.0.1:1", Config{}, "no user or password"},
		{"http://127.0.0.1:1?token=" + secret, Config{}, "no space, ? or #"},
		{"http://127.0.0.1:1", Config{TLS: true}, "https://"},
		{"nats://" + secret + "@127.0.0.1:1", Config{User: "u"}, "token or a user"},
		{closed, Config{Password: secret}, "needs a user"},
		{closed, Config{Bus: "a.b"}, "bus's name"},
		{closed, Config{Domain: "a.b"}, "domain's name"},
		{closed, Config{InboxPrefix: "replies"}, "_INBOX"},
		{closed, Config{Creds: "line\n" + secret}, "cannot read that file"},
		{closed, Config{Creds: "LS0tLS1CRUdJTi" + secret}, "cannot read that file"},
		{closed, Config{CAFile: `-----BEGIN PRIVATE KEY-----\n` + secret}, "cannot read that file"},
		{closed, Config{Creds: file(t, secret)}, "no whole JWT"},
		{closed, Config{NKey: file(t, secret)}, "user seed"},
		{closed, Config{CertFile: "cert.pem"}, "given together"},
		{closed, Config{CAFile: file(t, "-----BEGIN CERTIFICATE-----\n"+secret)}, "cut short"},
	} {
		c.config.Log = quiet
		_, err := Open(t.Context(), c.servers, c.config)
		if err == nil || KindOf(err) != 0 || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want a wrong setting with %q", err, c.want)
		}
	}
}
